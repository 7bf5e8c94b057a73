"""How a learner fares in self-play: its record against each opponent and in each seat, and its rating."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ghost.lineup import LIVE, PARTNER, SCRIPTED
from trainer.evaluation.estimate import Z_95
from trainer.evaluation.strengths import Meeting, Strengths
from trainer.evaluation.table import Table, Tally

Player = tuple[str, str]  # behaviour and policy

# In points: how far frozen weights may lie from the learner's mean strength just before or after them, how far an
# opponent that is not its own past, and how much a seat may be worth.
_DRIFT, _STRANGER, _SEAT = 100.0, 500.0, 200.0
_ANCHOR = 0.01
# Episodes outlast the pool, so this many opponents stay rated after they have left.
_LINGERING = 8


class Ratings:
    """Of one behaviour. Its first frozen weights fix the scale."""

    def __init__(self, behavior: str, initial: float) -> None:
        self.behavior, self.initial = behavior, float(initial)
        self.by_opponent, self.by_seat = Table(), Table()
        self.lately = Table()  # by opponent, with older games counting less
        self._prior = Strengths()
        self._unfitted = Table()  # by teams, policy and opponent: games that are not yet part of the prior
        self._fitted: Strengths | None = None

    def rating(self, policy: str = LIVE) -> tuple[float, float]:
        """Returns the rating, and half the width of its 95% interval. A policy without games has the learner's."""
        fit, player = self._fit(), (self.behavior, policy)
        value, error = fit.difference(player if player in fit.players else (self.behavior, LIVE))
        return value, Z_95 * error

    def freeze(self, name: str, in_play: Collection[Player]) -> None:
        """The learner's present weights get a name and a rating of their own. Those long out of play lose theirs."""
        live, frozen = (self.behavior, LIVE), (self.behavior, name)
        if frozen in self._prior.players:
            return
        prior = self._prior = self._fit()
        self._unfitted, self._fitted = Table(), None
        if live in prior.players:
            prior.place(frozen, live, _DRIFT)
        else:
            prior.place(frozen, self.initial, _ANCHOR)
        prior.place(live, frozen, _DRIFT)
        named = [player for player in prior.players if isinstance(player, tuple) and player[1] not in (LIVE, SCRIPTED)]
        for player in [player for player in named if player not in in_play][:-_LINGERING]:
            prior.drop(player)
            self.by_opponent.pop(player, None)
            self.lately.pop(player, None)
        for tally in self.lately.values():
            tally.merge(tally, -0.5)

    def record(self, team: int, policy: str, rival_team: int | None, opponent: Player, tally: Tally) -> None:
        """`rival_team` is None where the opponent is the scene itself."""
        player, live = (self.behavior, policy), (self.behavior, LIVE)
        if player == live:
            for own in (self.by_opponent[opponent], self.lately[opponent], self.by_seat[team,]):
                own.merge(tally, 0.5 if opponent == live else 1.0)  # A game against itself is told by both sides.
        # Partners, and another behaviour's learner, keep changing, so they are no yardstick.
        if PARTNER in (policy, opponent[1]) or (opponent[1] == LIVE and opponent != live):
            return
        seats = (team,) if rival_team is None else (team, rival_team)
        for each in (player, opponent):
            if each not in self._prior.players:
                self._prior.place(each, live, _STRANGER)
        for seat in seats:
            if seat not in self._prior.players:
                self._prior.place(seat, 0.0, _SEAT)
        is_told_twice = opponent[0] == self.behavior and opponent[1] != SCRIPTED
        self._unfitted[seats, policy, opponent].merge(tally, 0.5 if is_told_twice else 1.0)
        self._fitted = None

    def _fit(self) -> Strengths:
        """Each team has a term of its own, so that moving first is not taken for strength."""
        if self._fitted is None:
            meetings = [
                Meeting(((self.behavior, policy), seats[0]), (opponent, *seats[1:]), tally.score, tally.games)
                for (seats, policy, opponent), tally in self._unfitted.items()
            ]
            self._fitted = self._prior.after(meetings)
        return self._fitted

    def state(self) -> dict[str, Any]:
        fit = self._fit()
        tables = {"by_opponent": self.by_opponent, "by_seat": self.by_seat, "lately": self.lately}
        strengths = {"players": list(fit.players), "mean": fit.mean.tolist(), "covariance": fit.covariance.tolist()}
        return strengths | {name: table.state() for name, table in tables.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        players = [player if isinstance(player, int) else tuple(player) for player in state["players"]]
        self._prior, self._fitted = Strengths([*players], np.array(state["mean"]), np.array(state["covariance"])), None
        self.by_opponent, self.by_seat = Table.restored(state["by_opponent"]), Table.restored(state["by_seat"])
        self.lately = Table.restored(state["lately"])

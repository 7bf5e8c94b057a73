"""Judges a run's games as they end, says how it does so, and keeps the self-play ratings."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from ghost.lineup import PARTNER, SCRIPTED, Lineup, Seat
from trainer.config.settings import Settings
from trainer.evaluation.convention import NO_REWARD, SAME_REWARD
from trainer.evaluation.judge import Contest, Judge, Outcome
from trainer.evaluation.pay import Override
from trainer.evaluation.ratings import Player, Ratings
from trainer.evaluation.table import Tally
from trainer.evaluation.wording import how_judged
from trainer.observer import Observer
from trainer.store.archive import label_of

# An untrained agent may take a while to earn its first reward, so a fault is named only after this many episodes.
_EPISODES_BEFORE_WARNING = 100


class Games(NamedTuple):
    seat: Seat
    policy: str
    rival_team: int | None
    opponent: Player
    tally: Tally


def override_for(settings: Settings, behavior: str) -> Override:
    block, run = settings.for_behavior(behavior), settings.evaluation
    league = block.self_play if block else None
    own = Override(league.result, league.draw_margin, league.relative_margin) if league else Override()
    if run.draw_margin is not None:
        own = own._replace(draw_margin=run.draw_margin, relative_margin=False)
    return own._replace(result=run.result or own.result)


def new_judge(settings: Settings, stored: Mapping[str, Any] | None = None) -> Judge:
    return Judge(partial(override_for, settings), stored)


def games_of(outcomes: Collection[Outcome], lineups: Mapping[int, Lineup]) -> Iterator[Games]:
    """Yields those that had a winner, as each behaviour in them saw them."""
    for contest, serial, team, rival, tally in outcomes:
        if serial not in lineups or not (contest.convention and contest.convention.has_winner):
            continue
        lineup, faced = lineups[serial], next((seat for seat in contest.seats if seat.team == rival), None)
        for seat in (seat for seat in contest.seats if seat.team == team):
            opponent = (faced.behavior, _player(lineup, faced)) if faced else (seat.behavior, SCRIPTED)
            yield Games(seat, _player(lineup, seat), rival, opponent, tally)


def _player(lineup: Lineup, seat: Seat) -> str:
    policy = lineup.role(seat).policy
    return PARTNER if label_of(policy) == PARTNER else policy


class Scoring:
    def __init__(self, settings: Settings, stored: Mapping[str, Any], observer: Observer) -> None:
        """`stored` is an earlier `state`, or empty."""
        self.judge, self.observer = new_judge(settings, stored.get("conventions")), observer
        self.ratings: dict[str, Ratings] = {}  # by behaviour, for those with self-play
        self.broken_off: float = stored.get("broken_off", 0.0)  # games
        self._stored: Mapping[str, Any] = stored.get("ratings", {})
        self._told: set[tuple[object, ...]] = set()

    def add(self, behavior: str, initial_rating: float) -> None:
        self.ratings[behavior] = Ratings(behavior, initial_rating)
        if behavior in self._stored:
            self.ratings[behavior].restore(self._stored[behavior])

    def record(self, games: Collection[Games]) -> None:
        for seat, policy, rival_team, opponent, tally in games:
            if seat.behavior in self.ratings:
                self.ratings[seat.behavior].record(seat.team, policy, rival_team, opponent, tally)
        for contest in self.judge.contests:
            found = contest.convention
            if not (found and contest.is_settled) or (found.fault and not self._may_blame(contest)):
                continue
            kind = (
                contest.key,
                found.fault or (found.ending, found.has_winner, *(p.result for p in found.pays.values())),
            )
            if kind not in self._told:
                self._told.add(kind)
                tell = self.observer.warn if found.fault else self.observer.notice
                tell(f"{', '.join(contest.overrides)}: {how_judged(found)}")

    def _may_blame(self, contest: Contest) -> bool:
        """Whether to name a fault in the rewards. A game that has been mastered may end in nothing but draws."""
        is_all_draws = contest.fault in (NO_REWARD, SAME_REWARD)
        records = (self.ratings[behavior].by_seat for behavior in contest.overrides if behavior in self.ratings)
        had_winners = any(tally.wins + tally.losses for record in records for tally in record.values())
        return contest.episodes >= _EPISODES_BEFORE_WARNING and not (is_all_draws and had_winners)

    def win_rate(self, behavior: str, snapshot: str) -> float:
        """Returns the learners' recent score against a snapshot, drawn toward even while there are few games."""
        tally = Tally.of(ratings.lately.get((behavior, snapshot), Tally()) for ratings in self.ratings.values())
        return (tally.score * tally.games + 1) / (tally.games + 2)

    def state(self) -> dict[str, Any]:
        ratings = {**self._stored, **{behavior: own.state() for behavior, own in self.ratings.items()}}
        return {"conventions": self.judge.state(), "ratings": ratings, "broken_off": self.broken_off}

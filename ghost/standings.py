"""How each learner fares: counts per opponent and per seat, and the fitted ratings."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import astuple
from typing import Any

from ghost.lineup import LIVE
from ghost.ratings import Player, Rating, Ratings
from ghost.records import Record
from ghost.results import Pairing, Results

# How far, in rating points, a snapshot may lie from the learner's mean strength just before or after it.
_DRIFT = 100.0
_STRANGER = 500.0
# Episodes outlast the pool, so those who have left stay rated for a while.
_LINGERING = 8

Table = dict[tuple[str, Player], Record]  # (learning behaviour, opponent) -> record


def learner_views(results: Results) -> Iterator[tuple[Pairing, float]]:
    """Each game as each live policy in it saw it. One against itself is a single game, seen half from each side."""
    for (side, rival, outcome), games in results.games.items():
        mirror = (side.behavior, side.policy) == (rival.behavior, rival.policy)
        for view in (Pairing(side, rival, outcome), Pairing(rival, side, -outcome)):
            if view.side.policy == LIVE:
                yield view, games / 2 if mirror else games


class Standings:
    def __init__(self) -> None:
        self.ratings = Ratings()
        self.totals: Table = defaultdict(Record)
        self.since_snapshot: Table = defaultdict(Record)
        self.by_seat: dict[tuple[str, int], Record] = defaultdict(Record)
        self.unrated = 0.0
        self._fading: Table = defaultdict(Record)

    def rating(self, behavior: str, policy: str = LIVE) -> Rating:
        return self.ratings.rating((behavior, policy))

    def add_snapshot(self, behavior: str, name: str, initial_rating: float) -> None:
        """The first snapshot of a behaviour is the anchor of its scale."""
        live, snapshot = (behavior, LIVE), (behavior, name)
        if live in self.ratings:
            self.ratings.place(snapshot, live, _DRIFT)
        else:
            self.ratings.place(snapshot, initial_rating, 0.0)
        self.ratings.place(live, snapshot, _DRIFT)
        for key in [key for key in self._fading if key[0] == behavior]:
            self._fading[key] = self._fading[key].scaled(0.5)
            self.since_snapshot.pop(key, None)

    def add_stranger(self, behavior: str, name: str) -> None:
        if (behavior, name) not in self.ratings:
            self.ratings.place((behavior, name), (behavior, LIVE), _STRANGER)

    def keep(self, behavior: str, names: Collection[str]) -> None:
        gone = [name for name in self.ratings.players_of(behavior) if name not in names]
        for name in gone[:-_LINGERING]:
            self.ratings.drop((behavior, name))
            for table in (self.totals, self.since_snapshot, self._fading):
                for key in [key for key in table if key[1] == (behavior, name)]:
                    del table[key]

    def record(self, results: Results) -> None:
        self.unrated += results.unrated
        for (side, rival, outcome), games in results.games.items():
            players = (side.behavior, side.policy), (rival.behavior, rival.policy)
            if all(player in self.ratings for player in players):
                self.ratings.record(players[0], side.team, players[1], rival.team, (outcome + 1) / 2, games)
            elif LIVE in (side.policy, rival.policy):
                self.unrated += games
        for (side, rival, outcome), games in learner_views(results):
            opponent = rival.behavior, rival.policy
            if opponent in self.ratings:
                self.by_seat[side.behavior, side.team].add(outcome, games)
                for table in (self.totals, self.since_snapshot, self._fading):
                    table[side.behavior, opponent].add(outcome, games)

    def win_rate(self, opponent: Player) -> float:
        """The learners' recent score against one opponent, drawn toward even while there are few games."""
        records = [record for (_, rival), record in self._fading.items() if rival == opponent]
        return (sum(record.points for record in records) + 1) / (sum(record.games for record in records) + 2)

    def state(self) -> dict[str, Any]:
        tables = {name: [[*key, *astuple(record)] for key, record in table.items()] for name, table in self._tables()}
        return {"ratings": self.ratings.state(), "unrated": self.unrated, **tables}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.ratings.restore(state["ratings"])
        self.unrated = state["unrated"]
        for name, table in self._tables():
            for behavior, other, *counts in state[name]:
                table[behavior, other if isinstance(other, int) else tuple(other)] = Record(*counts)

    def _tables(self) -> list[tuple[str, dict[Any, Record]]]:
        return [
            ("totals", self.totals),
            ("since_snapshot", self.since_snapshot),
            ("by_seat", self.by_seat),
            ("fading", self._fading),
        ]

"""Players that training never meets: earlier models with a habit, and what games against them show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ghost.snapshot import Ghost
from trainer.evaluation.estimate import Estimate, estimate
from trainer.evaluation.schedule import Comparer, Matchup
from trainer.evaluation.table import Tally

STRANGER = "stranger"
_GROWTH = 1.3  # of the run, from one stranger to the next. Models can be compared only on strangers that last.


@dataclass
class Stranger:
    """All behaviours at one moment, each with a habit. The dictionaries are by behaviour."""

    ghosts: dict[str, str]
    steps: dict[str, int]
    habits: dict[str, str]  # words that complete "a player that ..."

    @property
    def age(self) -> int:
        return sum(self.steps.values())


class Strangers(dict[str, Stranger]):
    """By name, oldest first."""

    def __init__(self) -> None:
        self.kept: dict[str, dict[str, Ghost]] = {}  # their weights, by name and behaviour
        self.made = 0

    def ghosts(self) -> Iterator[tuple[str, Ghost]]:
        return (pair for ghosts in self.kept.values() for pair in ghosts.items())

    def is_due(self, age: int) -> bool:
        return all(age >= _GROWTH * stranger.age for stranger in self.values())

    def enter(self, ghosts: Mapping[str, Ghost], habits: Mapping[str, str]) -> None:
        self.made += 1
        name = f"{STRANGER}-{self.made}"
        names = {behavior: ghost.name for behavior, ghost in ghosts.items()}
        self[name] = Stranger(names, {behavior: ghost.step for behavior, ghost in ghosts.items()}, dict(habits))
        self.kept[name] = dict(ghosts)


class Panel(NamedTuple):
    """The strangers that one behaviour meets."""

    comparer: Comparer
    made: Mapping[str, Stranger]
    pinned: Sequence[str]  # the user's own rivals that have no share of training
    decides: bool  # whether they count toward the verdict and the champion

    @property
    def names(self) -> list[str]:
        return [*self.made, *self.pinned]

    def scores(self, players: Sequence[str]) -> dict[str, Estimate]:
        """Returns the players' score against each made stranger that they have met in every seat."""
        seats = self.comparer.own
        met = [name for name in self.made if all(self._tally(players, name, team).games for team in seats)]
        return {name: found for name in met if (found := self.comparer.against(players, name))}

    def lead(self, later: Sequence[str], earlier: str) -> Estimate | None:
        """Returns 0.5, and half of how much more `later` score than `earlier` against the same strangers.

        Each stranger and seat counts for as many games as the side with fewer has there, so both face the same mix.
        """
        own, theirs = Tally(), Tally()
        for name in self.names if self.decides else ():
            for team in self.comparer.own:
                first, second = self._tally(later, name, team), self._tally([earlier], name, team)
                if games := min(first.games, second.games):
                    own.merge(first, games / first.games)
                    theirs.merge(second, games / second.games)
        return estimate([own, theirs.mirrored()], self.comparer.measure) if own.games else None

    def _tally(self, players: Sequence[str], name: str, team: int) -> Tally:
        return Tally.of(self.comparer.tally(Matchup(player, name, team)) for player in players)

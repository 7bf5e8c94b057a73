"""The frozen policies that the referee measures. All stay on record; a few, spread over the run, keep their weights."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt

from ghost.snapshot import Ghost
from ghost.strengths import Link

_RUNGS = 12
_NEWEST_KEPT = 3
# The prior, in points, for the share of the run that lies between two entrants. It matters only where games are few.
_GAIN, _SPREAD, _LEAST_SPREAD = 150.0, 220.0, 30.0


@dataclass
class Entrant:
    """All self-play behaviours at one moment."""

    ghosts: dict[str, str]  # by behaviour: the ghost's name
    steps: dict[str, int]
    is_average: bool = False

    @property
    def age(self) -> int:
        return sum(self.steps.values())


class Ladder:
    def __init__(self) -> None:
        self.entrants: dict[str, Entrant] = {}  # oldest first
        self.rungs: dict[str, dict[str, Ghost]] = {}  # by entrant and behaviour

    def ghosts(self) -> Iterator[tuple[str, Ghost]]:
        return (pair for rung in self.rungs.values() for pair in rung.items())

    @property
    def playable(self) -> list[str]:
        """The rungs that are the learner's own past, oldest first."""
        return [key for key, entrant in self.entrants.items() if key in self.rungs and not entrant.is_average]

    def enter(self, ghosts: Mapping[str, Ghost], is_average: bool, protected: Collection[str]) -> str:
        key = str(len(self.entrants))
        names, steps = ({behavior: getattr(g, part) for behavior, g in ghosts.items()} for part in ("name", "step"))
        self.entrants[key], self.rungs[key] = Entrant(names, steps, is_average), dict(ghosts)
        for spent in [k for k in self.rungs if self.entrants[k].is_average and k not in (key, *protected)]:
            del self.rungs[spent]
        while len(self.rungs) > _RUNGS and (least := self._least_needed(protected)):
            del self.rungs[least]
        return key

    def join(self, behavior: str, ghost: Ghost) -> None:
        """A behaviour that is new to the run plays its first weights in all earlier entrants."""
        for entrant in self.entrants.values():
            entrant.ghosts[behavior], entrant.steps[behavior] = ghost.name, ghost.step
        for rung in self.rungs.values():
            rung[behavior] = ghost

    def near(self, share: float) -> str:
        """The earlier rung that is closest to this share of the newest one's steps."""
        *earlier, newest = self.playable
        return min(earlier, key=lambda key: abs(self.entrants[key].age - share * self.entrants[newest].age))

    def links(self) -> dict[str, Link]:
        links = {}
        for (earlier, before), (key, entrant) in pairwise(self.entrants.items()):
            growth = max(0.0, 1 - before.age / max(1, entrant.age))
            links[key] = Link(earlier, _GAIN * growth, max(_LEAST_SPREAD, _SPREAD * sqrt(growth)))
        return links

    def _least_needed(self, protected: Collection[str]) -> str | None:
        """Rungs stay closer together in the run's second half, where each will be "half the run ago" in its turn."""
        keys = self.playable
        ages = [self.entrants[key].age for key in keys]
        gaps = {
            keys[k]: (ages[k + 1] - ages[k - 1]) * (1 if ages[k] > 0.45 * ages[-1] else 0.5)
            for k in range(1, len(keys) - _NEWEST_KEPT)
            if keys[k] not in protected
        }
        return min(gaps, key=gaps.__getitem__, default=None)

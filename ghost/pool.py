"""One behaviour's past selves and sparring partners, in bounded memory."""

from collections.abc import Iterator, Mapping

import numpy as np

from ghost.lineup import PARTNER
from ghost.snapshot import Ghost, Kind, Shapes

_PARTNERS = 3  # They all play at once, and each costs a network pass.


class Pool:
    """Holds `window` recent snapshots, `keep_old` older ones, at most `window` finished exploiters, and partners."""

    def __init__(self, shapes: Shapes, window: int, keep_old: int) -> None:
        self.shapes, self.window, self.keep_old = shapes, window, keep_old
        self._ghosts: dict[str, Ghost] = {}

    def __iter__(self) -> Iterator[Ghost]:
        return iter(self._ghosts.values())

    def __contains__(self, name: str) -> bool:
        return name in self._ghosts

    def of_kind(self, kind: Kind) -> list[Ghost]:
        return [ghost for ghost in self if ghost.kind == kind]

    def snapshots(self) -> list[Ghost]:
        """Returns all but the partners."""
        return [ghost for ghost in self if ghost.kind != PARTNER]

    def push(self, name: str, kind: Kind, step: int, weights: Mapping[str, np.ndarray]) -> None:
        ghost = Ghost(name, kind, step, self.shapes)
        ghost.push(weights)
        self._ghosts[name] = ghost
        for aged in self.of_kind("recent")[: -self.window]:
            aged.kind = "old"
        for spent in (*self.of_kind("exploiter")[: -self.window], *self.of_kind(PARTNER)[:-_PARTNERS]):
            del self._ghosts[spent.name]
        while len(self.of_kind("old")) > self.keep_old:
            del self._ghosts[self._most_crowded().name]

    def _most_crowded(self) -> Ghost:
        """Returns the old snapshot whose neighbours are closest in steps. The first stays: it anchors the ratings."""
        old = self.of_kind("old")
        if len(old) == 1:
            return old[0]
        steps = np.array([ghost.step for ghost in [*old, *(self.of_kind("recent") or old[-1:])[:1]]])
        return old[1 + int(np.argmin(steps[2:] - steps[:-2]))]

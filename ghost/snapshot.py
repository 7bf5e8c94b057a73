"""A ghost is weights and nothing else, and the one way in is `push`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal

import numpy as np

Kind = Literal["recent", "old", "exploiter", "partner", "candidate"]
Shapes = Mapping[str, tuple[int, ...]]


class BadPush(ValueError):
    pass


class Ghost:
    def __init__(self, name: str, kind: Kind, step: int, shapes: Shapes) -> None:
        self.name, self.kind, self.step, self.shapes = name, kind, step, shapes
        self._weights: Mapping[str, np.ndarray] = MappingProxyType({})

    @property
    def weights(self) -> Mapping[str, np.ndarray]:
        """Read-only arrays, by tensor name."""
        return self._weights

    def push(self, weights: Mapping[str, np.ndarray]) -> None:
        """Keeps a copy. Raises `BadPush` unless every tensor has its expected shape and finite values."""
        for name in sorted(self.shapes.keys() | weights.keys()):
            given = weights[name].shape if name in weights else None
            if given != self.shapes.get(name):
                raise BadPush(f"{name} has shape {given}, where {self.shapes.get(name)} is expected")
            if not np.isfinite(weights[name]).all():
                raise BadPush(f"{name} holds NaN or infinite values")
        copies = {name: np.array(values) for name, values in weights.items()}
        for values in copies.values():
            values.flags.writeable = False
        self._weights = MappingProxyType(copies)

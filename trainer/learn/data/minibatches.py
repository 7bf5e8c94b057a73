"""Cuts rows into minibatches. Indices are shuffled; the data stays where it is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trainer.experience import NO_ROW
from trainer.nets.actor import float_tensor
from trainer.nets.encoders import ConcatenatedObs
from trainer.nets.layers import Sequences
from trainer.nets.normalizer import Normalizer


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    kind = np.dtype(np.float32) if values.dtype.kind == "f" else values.dtype
    return torch.from_numpy(np.require(values, kind, ("C", "W"))).to(device)


def normalized(observations: list[Tensor], normalizer: Normalizer) -> list[Tensor]:
    """Returns them normalised. Vectors are laid side by side, a part at a time so that no third copy is made."""
    if len(observations) < 2 or any(obs.dim() != 2 for obs in observations):
        return list(normalizer(observations))
    widths = [obs.shape[1] for obs in observations]
    whole = observations[0].new_empty(len(observations[0]), sum(widths))
    for target, *parts in zip(*(rows.split(1024) for rows in (whole, *observations)), strict=True):
        torch.cat(normalizer(parts), 1, out=target)
    return ConcatenatedObs(whole, widths)


def gather(observations: Sequence[Tensor], rows: Tensor) -> list[Tensor]:
    if isinstance(observations, ConcatenatedObs):
        return ConcatenatedObs(observations.whole.index_select(0, rows), observations.widths)
    return [float_tensor(obs.index_select(0, rows)) for obs in observations]


def sequences_from(starts: np.ndarray, following: Callable[[np.ndarray], np.ndarray], length: int) -> np.ndarray:
    """[starts, length]: the rows met by going on from each start. NO_ROW pads."""
    rows = np.full((len(starts), length), NO_ROW)
    rows[:, 0] = starts
    for k in range(1, length):
        rows[:, k] = np.where(rows[:, k - 1] == NO_ROW, NO_ROW, following(rows[:, k - 1]))
    return rows


@dataclass(frozen=True)
class Batch:
    """Some sequences of rows, laid end to end. Without memory each sequence is one row."""

    rows: np.ndarray
    index: Tensor  # the same, on the device
    starts: Tensor  # each sequence's first row
    filled: Tensor | None  # [sequences, length]: where a sequence has a row; None without memory

    @classmethod
    def of(cls, sequence_rows: np.ndarray, device: torch.device, recurrent: bool) -> "Batch":
        filled = sequence_rows != NO_ROW
        rows = sequence_rows[filled]
        index = to_device(rows, device)
        if not recurrent:
            return cls(rows, index, index, None)
        return cls(rows, index, to_device(sequence_rows[:, 0], device), to_device(filled[:, filled.any(0)], device))

    @property
    def size(self) -> int:
        return len(self.rows)

    def varying(self) -> list[Tensor]:
        return [self.index]

    def split(self, count: int) -> list["Batch"]:
        """Splits the batch into at most `count` parts of whole sequences."""
        count = min(len(self.starts), count)
        if count == 1:
            return [self]
        if self.filled is None:
            laid_out = self.rows[:, None]
        else:
            laid_out = np.full(self.filled.shape, NO_ROW)
            laid_out[self.filled.cpu().numpy()] = self.rows
        return [Batch.of(part, self.index.device, self.filled is not None) for part in np.array_split(laid_out, count)]

    def sequences(self, memory: Tensor | None) -> Sequences | None:
        """Returns where the sequences lie and the memory that each starts with, or None without memory.

        memory: [all rows, size], or [streams, all rows, size] for a network that runs several streams.
        """
        if self.filled is None or memory is None:
            return None
        streams = len(memory) if memory.dim() == 3 else 1
        return Sequences(memory.index_select(-2, self.starts).flatten(0, -2), self.filled.repeat(streams, 1))


def minibatches(rows: np.ndarray, together: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yields one epoch of `rows` [sequences, length], as arrays [size, length].

    Sequences with equal `together` stay neighbours. A remainder is skipped, unless it is all there is.
    """
    order = np.argsort(rng.permutation(int(together.max()) + 1)[together], kind="stable")
    for k in range(max(1, len(rows) // size)):
        yield rows[order[k * size : (k + 1) * size]]

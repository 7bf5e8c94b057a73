"""A reward for observations that are unlike the others of late, for a game whose own reward is almost never found.

A step's share of the entropy of the visited states is estimated from the distance to its nearest neighbours (Liu and
Abbeel 2021). That needs no network and no state, so it can be switched on or off at any update.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trainer.learn.data.minibatches import gather, to_device
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer

_SAMPLE, _NEIGHBOURS = 256, 4  # neighbours are sought within a sample of the buffer
_IMAGE_SIDE = 8


def novelty_rewards(buffer: OnPolicyBuffer, rng: np.random.Generator) -> np.ndarray:
    """Returns [steps]: the novelty of each step's outcome among those of the buffer."""

    def seen_in(rows: np.ndarray) -> list[Tensor]:
        return gather(buffer.normalized, to_device(rows, buffer.device))

    outcomes = buffer.rollout.next[buffer.steps]
    sample = _points(seen_in(rng.permutation(outcomes)[:_SAMPLE]))
    parts = (outcomes[start : start + _SAMPLE] for start in range(0, len(outcomes), _SAMPLE))
    return _pay(torch.cat([_distances(_points(seen_in(part)), sample) for part in parts])).cpu().numpy()


def novelty_within(normalized: Sequence[Tensor]) -> Tensor:
    """Returns [rows]: the novelty of each row among the others, for a batch that was drawn at random."""
    points = _points(normalized)
    return _pay(_distances(points, points[:_SAMPLE]))


def _pay(distances: Tensor) -> Tensor:
    """Returns log(1 + d), standardised. With a mean of zero, neither staying alive nor ending an episode pays."""
    rewards = distances.log1p()
    return (rewards - rewards.mean()) / (rewards.std(correction=0) + 1e-2)


def _distances(points: Tensor, sample: Tensor) -> Tensor:
    """Returns [points]: the mean distance from each to its nearest neighbours in the sample."""
    return torch.cdist(points, sample).topk(min(_NEIGHBOURS, len(sample)), largest=False).values.mean(1)


def _points(normalized: Sequence[Tensor]) -> Tensor:
    """Returns [rows, values]: the observations side by side, with each image shrunk to a few pixels."""
    shrunk = (functional.adaptive_avg_pool2d(obs, _IMAGE_SIDE) if obs.dim() == 4 else obs for obs in normalized)
    return torch.cat([obs.flatten(1) for obs in shrunk], 1)

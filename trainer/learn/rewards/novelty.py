"""A reward for observations that are unlike the others of late, for a game whose own reward is almost never found.

A step's share of the entropy of the visited states is estimated from the distance to its nearest neighbours (Liu and
Abbeel 2021). That needs no network and no state, so it can be switched on or off at any update.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trainer.learn.data.minibatches import gather, to_device
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer

_SAMPLE, _NEIGHBOURS = 256, 4  # neighbours are sought within a sample of the buffer
_IMAGE_SIDE = 8


@torch.no_grad()
def novelty_rewards(buffer: OnPolicyBuffer, rng: np.random.Generator) -> np.ndarray:
    """Returns [steps]: log(1 + d), where d is the mean distance from a step's outcome to its nearest neighbours.

    They are standardised. With a mean of zero, neither staying alive nor ending an episode pays.
    """
    outcomes = buffer.rollout.next[buffer.steps]
    sample = _points(buffer, rng.permutation(outcomes)[:_SAMPLE])
    distances = []
    for start in range(0, len(outcomes), _SAMPLE):
        to_all = torch.cdist(_points(buffer, outcomes[start : start + _SAMPLE]), sample)
        distances.append(to_all.topk(min(_NEIGHBOURS, len(sample)), largest=False).values.mean(1))
    rewards = torch.cat(distances).log1p().cpu().numpy()
    return (rewards - rewards.mean()) / (rewards.std() + 1e-2)


def _points(buffer: OnPolicyBuffer, rows: np.ndarray) -> Tensor:
    """Returns [rows, values]: the normalised observations side by side, with each image shrunk to a few pixels."""
    observations = gather(buffer.normalized, to_device(rows, buffer.device))
    shrunk = (functional.adaptive_avg_pool2d(obs, _IMAGE_SIDE) if obs.dim() == 4 else obs for obs in observations)
    return torch.cat([obs.flatten(1) for obs in shrunk], 1)

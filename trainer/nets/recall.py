"""Lets a policy take its own last actions into account.

With a reaction time, those are the actions whose effects it has yet to see. With steadiness, it must know what to keep.
"""

from math import log

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainer.nets.layers import Dense, Segments
from trainer.spec import PolicySpec

# So that an action counts for as much as several features do, from the first update on.
_ACTION_GAIN = 1.5


class Recall(nn.Module):
    """A residual layer before the heads. It adds nothing at first, so weights that were trained without it still fit.

    `recent` is [rows, spec.recent_size]: the last actions, newest first, and zeros for those before the episode began.
    """

    def __init__(self, spec: PolicySpec, width: int, action: Segments) -> None:
        super().__init__()
        self.dimensions, self.size = spec.actions.continuous_size, spec.action_size
        recent = [(f"{label}, {k} ago", size) for k in range(1, spec.recent_steps + 1) for label, size in action]
        self.features, self.actions = Dense(width, width), Dense(recent, width, _ACTION_GAIN)
        self.output = Dense(width, width, gain=0.0)
        # Added to the logit of the last choice. It starts where a new policy keeps its choices as often as is asked.
        self.inertia = None
        if (steadiness := spec.network.steadiness) and (branches := spec.actions.discrete_branches):
            odds = [steadiness / (1 - steadiness) * (size - 1) for size in branches for _ in range(size)]
            self.inertia = nn.Parameter(torch.tensor([log(max(1.0, each)) for each in odds]))
            self.segments = {"inertia": (action[1:],)}

    def forward(self, features: Tensor, recent: Tensor) -> Tensor:
        return features + self.output(functional.silu(self.features(features) + self.actions(recent)))

    def with_inertia(self, logits: Tensor, recent: Tensor) -> Tensor:
        return logits if self.inertia is None else logits + recent[:, self.dimensions : self.size] * self.inertia

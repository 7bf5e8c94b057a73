"""A network whose weights trail those of another."""

import torch
from torch import nn


class MovingAverage:
    """It lists the tensors once, since that takes longer than moving them. Make a new one if they are replaced."""

    def __init__(self, follower: nn.Module, leader: nn.Module) -> None:
        self._follower, self._leader = (
            [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
            for network in (follower, leader)
        )

    @torch.no_grad()
    def update(self, share: float) -> None:
        """Moves each of the follower's tensors this share of the way to the leader's."""
        torch._foreach_lerp_(self._follower, self._leader, share)

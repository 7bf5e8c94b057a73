"""An encoder of your own: one small network per sensor, joined by a gate.

network_settings:
  encoder: {factory: "examples.own_encoder:Gated", options: {width: 48}}
"""

from collections.abc import Sequence
from math import prod

import torch
from mlagents_envs.base_env import ObservationSpec
from torch import Tensor, nn


class Gated(nn.Module):
    def __init__(self, sensors: Sequence[ObservationSpec], width: int = 64) -> None:
        super().__init__()
        self.readers = nn.ModuleList(
            nn.Sequential(nn.Flatten(), nn.Linear(prod(sensor.shape), width), nn.LayerNorm(width), nn.GELU())
            for sensor in sensors
        )
        self.gate = nn.Linear(width * len(sensors), width * len(sensors))

    def forward(self, observations: Sequence[Tensor]) -> Tensor:
        """Takes a batch per sensor, and gives [batch, any width]."""
        features = torch.cat([read(seen) for read, seen in zip(self.readers, observations, strict=True)], 1)
        return features * self.gate(features).sigmoid()

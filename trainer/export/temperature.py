"""A temperature inside a model's graph, which makes it play better or worse than its weights do."""

from math import log, pi, sqrt

import torch
from mlagents_envs.base_env import ActionSpec
from torch import Tensor
from torch.nn import functional

# Wide enough that a slight change in the heads wraps around many times, and narrow enough for 32-bit floats.
_HASH_SCALE = 64.0
_EDGE = 1e-4


def tempered(heads: Tensor, actions: ActionSpec, temperature: float) -> Tensor:
    """Logits are divided by the temperature, and deviations are multiplied by it."""
    size, choices = actions.continuous_size, sum(actions.discrete_branches)
    scale = torch.tensor([1.0] * 2 * size + [1 / temperature] * choices)
    shift = torch.tensor([0.0] * size + [log(temperature)] * size + [0.0] * choices)
    return heads * scale + shift


def repeatable_noise(heads: Tensor, actions: ActionSpec) -> tuple[Tensor | None, Tensor | None]:
    """Noise with a deviation of 1 for the means, and Gumbel noise for the logits, both hashed from the heads.

    The likeliest action does not depend on a temperature. With this noise, a model's deterministic outputs are
    distributed as its samples are, while the same observation still gives the same action.
    """
    size, choices = actions.continuous_size, sum(actions.discrete_branches)
    generator = torch.Generator().manual_seed(0)

    def uniform(count: int) -> Tensor:
        matrix = _HASH_SCALE * torch.randn(count, heads.shape[1], generator=generator)
        hashed = functional.linear(heads, matrix, torch.rand(count, generator=generator))
        return (hashed - hashed.floor()).clamp(_EDGE, 1 - _EDGE)

    logistic = (uniform(size).reciprocal() - 1).log() * (sqrt(3) / pi) if size else None
    return logistic, -(-uniform(choices).log()).log() if choices else None

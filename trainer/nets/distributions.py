"""The action distribution that an actor's heads describe: a Gaussian per dimension and a softmax per branch."""

from collections.abc import Sequence
from itertools import accumulate
from math import log, pi
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

FORBIDDEN_LOGIT = -1e8
_LOG_ROOT_2PI = 0.5 * log(2 * pi)


class Distribution(NamedTuple):
    mean: Tensor  # [rows, dimensions]
    log_sigma: Tensor  # [rows, dimensions]
    log_probs: Tensor  # [rows, sum of branch sizes]: log-probabilities, branch after branch

    def rows(self, index: Tensor) -> "Distribution":
        return Distribution(*(part.index_select(0, index) for part in self))


def distribution(heads: Tensor, action_mask: Tensor, dimensions: int, branches: Sequence[int]) -> Distribution:
    """heads: [rows, means + log sigmas + logits]. action_mask: bool [rows, logits]."""
    logits = heads[:, 2 * dimensions :].masked_fill(~action_mask, FORBIDDEN_LOGIT)
    if branches:
        # Along the first axis, because torch vectorises a softmax poorly along a short last one.
        logits = torch.cat([branch.log_softmax(0) for branch in logits.t().split(list(branches))]).t()
    return Distribution(heads[:, :dimensions], heads[:, dimensions : 2 * dimensions], logits)


def gaussian_log_prob(mean: Tensor, log_sigma: Tensor, values: Tensor) -> Tensor:
    return -0.5 * ((values - mean) / log_sigma.exp()).square() - log_sigma - _LOG_ROOT_2PI


def flat_choices(discrete: Tensor, branches: Sequence[int]) -> Tensor:
    """From an index within each branch to one into all branches laid end to end."""
    return discrete + discrete.new_tensor([0, *accumulate(branches)][:-1])


def log_prob(policy: Distribution, continuous: Tensor, discrete: Tensor, branches: Sequence[int]) -> Tensor:
    """[rows, dimensions + branches]: one value per action component."""
    chosen = policy.log_probs.gather(1, flat_choices(discrete, branches))
    if not continuous.shape[1]:
        return chosen
    return torch.cat([gaussian_log_prob(policy.mean, policy.log_sigma, continuous), chosen], 1)


def entropy(policy: Distribution) -> Tensor:
    """[rows]: the sum over branches plus the mean over continuous dimensions, as ML-Agents weighs them."""
    total = -(policy.log_probs.exp() * policy.log_probs).sum(1)
    return total + policy.log_sigma.mean(1) + (0.5 + _LOG_ROOT_2PI) if policy.mean.shape[1] else total


def log_barrier(policy: Distribution, action_mask: Tensor, branches: Sequence[int]) -> Tensor:
    """[rows]: minus the mean log-probability of the legal actions, averaged over branches (Agarwal et al. 2021).

    Entropy's pull on an action fades with its probability, so one that has died out stays dead. This pull does not.
    """
    legal = action_mask.t().split(list(branches))
    uniform = torch.cat([branch / branch.sum(0).clamp(min=1) for branch in legal]).t()
    return -(uniform * policy.log_probs).sum(1) / len(branches)


def divergence(policy: Distribution, other: Distribution) -> Tensor:
    """[rows]: KL(policy || other), with components weighed as in `entropy`."""
    total = (policy.log_probs.exp() * (policy.log_probs - other.log_probs)).sum(1)
    if not policy.mean.shape[1]:
        return total
    log_ratio = policy.log_sigma - other.log_sigma
    distance = ((policy.mean - other.mean) / other.log_sigma.exp()).square()
    return total + (0.5 * ((2 * log_ratio).exp() + distance - 1) - log_ratio).mean(1)


def game_range(continuous: Tensor, squashed: bool) -> Tensor:
    """What the game gets for a sampled value."""
    return continuous.tanh() if squashed else continuous.clamp(-3.0, 3.0) / 3


def action_features(continuous: Tensor, discrete: Tensor, branches: Sequence[int]) -> Tensor:
    """An action as a network's input: the continuous values, then each branch one-hot."""
    one_hot = continuous.new_zeros(len(discrete), sum(branches)).scatter_(1, flat_choices(discrete, branches), 1.0)
    return torch.cat([continuous, one_hot], 1)


def tanh_correction(raw: Tensor) -> Tensor:
    """log(1 - tanh(raw)^2), in a form that stays finite."""
    return 2 * (log(2) - raw - functional.softplus(-2 * raw))

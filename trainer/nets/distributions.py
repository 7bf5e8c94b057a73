"""The action distribution that an actor's heads describe: a Gaussian per dimension and a softmax per branch.

Log-probabilities, entropies and divergences are in nats.
"""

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
    """Splits the output of `Actor.heads`. action_mask: bool [rows, sum of branch sizes], True for a legal choice."""
    logits = heads[:, 2 * dimensions :].masked_fill(~action_mask, FORBIDDEN_LOGIT)
    if branches:
        # Along the first axis, because torch vectorises a softmax poorly along a short last one.
        logits = torch.cat([branch.log_softmax(0) for branch in logits.t().split(list(branches))]).t()
    return Distribution(heads[:, :dimensions], heads[:, dimensions : 2 * dimensions], logits)


def gaussian_log_prob(mean: Tensor, log_sigma: Tensor, values: Tensor) -> Tensor:
    """Returns log N(values; mean, sigma^2), for each element."""
    return -0.5 * ((values - mean) / log_sigma.exp()).square() - log_sigma - _LOG_ROOT_2PI


def flat_choices(discrete: Tensor, branches: Sequence[int]) -> Tensor:
    """Turns indices within each branch, [rows, branches], into indices along all branches laid end to end."""
    if len(branches) < 2:
        return discrete
    starts = accumulate(branches, initial=0)
    return torch.stack([choices + start for choices, start in zip(discrete.unbind(1), starts, strict=False)], 1)


def log_prob(policy: Distribution, continuous: Tensor, discrete: Tensor, branches: Sequence[int]) -> Tensor:
    """Returns [rows, dimensions + branches]: the log-probability of each component of the action, not their sum."""
    chosen = policy.log_probs.gather(1, flat_choices(discrete, branches))
    if not continuous.shape[1]:
        return chosen
    return torch.cat([gaussian_log_prob(policy.mean, policy.log_sigma, continuous), chosen], 1)


def entropy(policy: Distribution) -> Tensor:
    """Returns [rows]: the sum over branches plus the mean over continuous dimensions, as ML-Agents weighs them.

    A branch has H = -sum(p log p), and a Gaussian has H = log sigma + (1 + log 2 pi) / 2.
    """
    discrete = -(policy.log_probs.exp() * policy.log_probs).sum(1)
    if not policy.mean.shape[1]:
        return discrete
    return discrete + policy.log_sigma.mean(1) + (0.5 + _LOG_ROOT_2PI)


def randomness(policy: Distribution, action_mask: Tensor, branches: Sequence[int], steadiness: float = 0.0) -> Tensor:
    """Returns [rows, 2]: how random the policy is, and how random a new one would be.

    Each branch counts with its entropy, and the continuous actions together with their mean deviation.
    """
    present = -(policy.log_probs.exp() * policy.log_probs).sum(1)
    most = torch.zeros_like(present)
    for legal in action_mask.split(list(branches), 1) if branches else ():
        most += most_entropy(legal, steadiness)
    if policy.mean.shape[1]:
        present, most = present + policy.log_sigma.exp().mean(1), most + 1
    return torch.stack([present, most], 1)


def most_entropy(legal: Tensor, steadiness: float) -> Tensor:
    """Returns [rows]: the highest entropy of one branch, whose mask this is, if it keeps its choice that often."""
    count = legal.sum(1).clamp(min=1)
    if not steadiness:
        return count.log()
    changed = torch.where(count > 1, (1 - 1 / count).clamp(max=1 - steadiness), 0.0)
    return torch.special.entr(1 - changed) + torch.special.entr(changed) + changed * (count - 1).clamp(min=1).log()


def log_barrier(policy: Distribution, action_mask: Tensor, branches: Sequence[int]) -> Tensor:
    """Returns [rows]: minus the mean log-probability of the legal choices, averaged over branches.

    From Agarwal et al. 2021. Entropy's gradient fades with a choice's probability, so it cannot revive one that has
    died out. The barrier's does not fade.
    """
    legal = action_mask.t().split(list(branches))
    uniform = torch.cat([branch / branch.sum(0).clamp(min=1) for branch in legal]).t()
    return -(uniform * policy.log_probs).sum(1) / len(branches)


def divergence(policy: Distribution, other: Distribution) -> Tensor:
    """Returns [rows]: KL(policy || other), summed over branches and averaged over continuous dimensions.

    For Gaussians it is (r^2 + d^2 - 1) / 2 - log r, with r = sigma / sigma_other and d = (mu - mu_other) / sigma_other.
    """
    discrete = (policy.log_probs.exp() * (policy.log_probs - other.log_probs)).sum(1)
    if not policy.mean.shape[1]:
        return discrete
    log_r = policy.log_sigma - other.log_sigma
    d_squared = ((policy.mean - other.mean) / other.log_sigma.exp()).square()
    return discrete + (0.5 * ((2 * log_r).exp() + d_squared - 1) - log_r).mean(1)


def game_range(continuous: Tensor, squashed: bool) -> Tensor:
    """Maps sampled values to the actions from -1 to 1 that the game gets, as ML-Agents does."""
    return continuous.tanh() if squashed else continuous.clamp(-3.0, 3.0) / 3


def action_features(continuous: Tensor, discrete: Tensor, branches: Sequence[int]) -> Tensor:
    """Returns an action as a network's input, [rows, dimensions + sum of branch sizes], with each branch one-hot."""
    one_hot = continuous.new_zeros(len(discrete), sum(branches)).scatter_(1, flat_choices(discrete, branches), 1.0)
    return torch.cat([continuous, one_hot], 1)


def tanh_correction(raw: Tensor) -> Tensor:
    """Returns log(1 - tanh(raw)^2), in a form that stays finite.

    Subtracting it from the log-density of `raw` gives that of tanh(raw) (Haarnoja et al. 2018, appendix C).
    """
    return 2 * (log(2) - raw - functional.softplus(-2 * raw))

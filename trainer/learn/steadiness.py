"""Holds each discrete branch to its `steadiness`, by a charge for changing that is steered to the target.

The charge is a Lagrange multiplier in the policy's loss, so the game's rewards and the critic stay as they are.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from trainer.learn.rewards.base import Stats
from trainer.nets.distributions import Distribution
from trainer.spec import PolicySpec

# Of the changes that the setting allows. Other rivals than those of training bring out more of them.
_AIMED_SHARE = 0.9
_FIRST_CHARGE, _LEAST_CHARGE, _MOST_CHARGE = 0.1, 1e-3, 1e3
# Within an update the charge follows this power of the changes, relative to the target. That damps its slow steering.
_STIFFNESS, _FARTHEST = 3, 3.0
_GAIN = 0.3  # on the logarithm of the charge, in each update


def _tag(branch: int) -> str:
    return f"Policy/Changes in Branch {branch}"


class ChangeCharge:
    def __init__(self, spec: PolicySpec, device: torch.device) -> None:
        self.spec, self.branches = spec, list(spec.actions.discrete_branches)
        self.target = _AIMED_SHARE * (1 - spec.network.steadiness)
        self.charges = torch.full((len(self.branches),), _FIRST_CHARGE, device=device)

    def loss(self, policy: Distribution, recent: Tensor, action_mask: Tensor) -> tuple[Tensor, Stats]:
        """Charges for each branch's chance of a change. One that a mask forces is free."""
        keepable = recent[:, self.spec.actions.continuous_size : self.spec.action_size] * action_mask
        changes = (keepable * (1 - policy.log_probs.exp())).mean(0)
        by_branch = torch.stack([part.sum() for part in changes.split(self.branches)])
        weights = self.charges * self._excess(by_branch.detach()) ** _STIFFNESS
        return weights @ by_branch, {_tag(k): share for k, share in enumerate(by_branch)}

    def steer(self, mean_of: Callable[[str], float | None]) -> None:
        """Follows an update's statistics, if it has any."""
        measured = [mean_of(_tag(k)) for k in range(len(self.branches))]
        if None not in measured:
            excess = self._excess(torch.tensor(measured, device=self.charges.device))
            self.charges.mul_(excess**_GAIN).clamp_(_LEAST_CHARGE, _MOST_CHARGE)

    def _excess(self, changes: Tensor) -> Tensor:
        return (changes / self.target).clamp(1 / _FARTHEST, _FARTHEST)

"""Returns and advantages, as pure functions over rows that are linked by a next-row index."""

import numpy as np
from torch import Tensor

from trainer.experience import NO_ROW

# Rows from an older policy are weighed by how much likelier the current one makes them, up to this much.
_MAX_IMPORTANCE_WEIGHT = 2.0
# An update usually moves the policy by a KL under 0.01. After one that moved it further than this, a second step on
# older rows would overshoot, so the ratio is clipped around the policy that played them, as in plain PPO.
_STALE_KL = 0.02


def discounted_sums(values: np.ndarray, link: np.ndarray, decay: float) -> np.ndarray:
    """Returns [rows]: total[i] = values[i] + decay * total[link[i]], where NO_ROW ends a chain.

    Each pass doubles the reach, so a chain of length L takes log L passes.
    """
    total, link = values.astype(np.float64), link.copy()
    while len(rows := np.flatnonzero(link != NO_ROW)):
        total[rows] += decay * total[link[rows]]
        link[rows] = link[link[rows]]
        decay *= decay
    return total


def lambda_returns(
    rewards: np.ndarray,
    values: np.ndarray,
    following: np.ndarray,
    terminated: np.ndarray,
    continues: np.ndarray,
    gamma: float,
    lambd: float,
) -> np.ndarray:
    """Returns [rows]: the TD(lambda) targets V + A, where A is the advantage of GAE (Schulman et al. 2016).

        delta_t = r_t + gamma * V_t+1 - V_t        A_t = delta_t + gamma * lambda * A_t+1

    Each array is [rows]. `following` is the index of the next row, `terminated` marks the rows whose value is 0, and
    `continues` those whose next row is a step of the same segment.
    """
    errors = rewards + gamma * np.where(terminated, 0.0, values)[following] - values
    return values + discounted_sums(errors, np.where(continues, following, NO_ROW), gamma * lambd)


def delayed_advantages(
    advantages: np.ndarray, rewards: np.ndarray, following: np.ndarray, steps: np.ndarray, gamma: float, delay: int
) -> np.ndarray:
    """Returns [steps]: the advantages of an agent that sees the game `delay` decisions late.

    The row that holds what was there at step t is row t + N, and the next is the first to show what the action did.
    The TD errors before those are only the noise of earlier events coming into view, so they are left out:

        A'_t = sum over k < N of gamma^k * (r_t+k - mean r) + gamma^N * A_t+N

    A step keeps A_t if row t + N is no step. `advantages` is [steps], and `rewards` and `following` are [rows].
    """
    place = np.full(len(rewards) + 1, NO_ROW)  # of each row among the steps. The extra entry maps NO_ROW to itself.
    place[steps] = np.arange(len(steps))
    rows, paid, is_reached = steps, np.zeros(len(steps)), np.ones(len(steps), bool)
    for k in range(delay):
        paid += gamma**k * rewards[rows]
        is_reached &= place[following[rows]] != NO_ROW
        rows = np.where(is_reached, following[rows], rows)
    if not is_reached.any():
        return advantages
    return np.where(is_reached, paid - paid[is_reached].mean() + gamma**delay * advantages[place[rows]], advantages)


def subtract_control_variate(advantages: np.ndarray, control: np.ndarray) -> np.ndarray:
    """Returns [steps]: A - c * control, with c = cov(A, control) / var(control), kept from 0 to 1.

    That c gives the least variance, so a critic that knows nothing adds no noise.
    """
    centred = control - control.mean()
    # Not a dot product: a long one wakes numpy's BLAS threads, which then spin on the games' core for 0.1 s.
    share = (centred * advantages).sum() / (np.square(centred).sum() + 1e-20)
    return advantages - np.clip(share, 0, 1) * control


def standardized(advantages: np.ndarray) -> np.ndarray:
    """Returns them with a mean of 0 and a standard deviation of 1."""
    return (advantages - advantages.mean()) / (advantages.std() + 1e-10)


def explained_variance(values: np.ndarray, returns: np.ndarray) -> float:
    """Returns 1 - var(returns - values) / var(returns): 1 for a perfect critic, and 0 or less for a useless one."""
    spread = float(returns.var())
    return 1 - float((returns - values).var()) / spread if spread else 0.0


def correct_for_lag(played: Tensor, current: Tensor, steps: np.ndarray) -> tuple[Tensor, Tensor]:
    """Returns the log-probabilities around which to clip, and an importance weight. All are [rows, components].

    Games go on during an update, so rows may come from the policy before it. This is decoupled PPO (Hilton et al.
    2021): the ratio is clipped around the `current` policy, and weighed by current / `played`, up to a cap.
    """
    is_stale = (played - current)[steps].mean() > _STALE_KL
    centre = played if is_stale else current
    return centre, (centre - played).exp().clamp(max=_MAX_IMPORTANCE_WEIGHT)

"""Advantages over rows that are linked by a next-row index."""

import numpy as np

from trainer.experience import NO_ROW


def discounted_sums(values: np.ndarray, link: np.ndarray, decay: float) -> np.ndarray:
    """total[i] = values[i] + decay * total[link[i]]. Each pass doubles the reach, so length L takes log L passes."""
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
    """TD(lambda) targets; less the values they are GAE. All arguments are [rows].

    following: the next row. terminated: this row is worth nothing. continues: the next row is a step of its segment.
    """
    errors = rewards + gamma * np.where(terminated, 0.0, values)[following] - values
    return values + discounted_sums(errors, np.where(continues, following, NO_ROW), gamma * lambd)


def less_explained(advantages: np.ndarray, control: np.ndarray) -> np.ndarray:
    """Subtracts as much of a control variate as lowers the variance, so a critic that knows nothing adds no noise."""
    centred = control - control.mean()
    # Not a dot product: a long one wakes numpy's BLAS threads, which then spin on the games' core for 0.1 s.
    return advantages - np.clip((centred * advantages).sum() / (np.square(centred).sum() + 1e-20), 0, 1) * control


def standardized(advantages: np.ndarray) -> np.ndarray:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-10)

"""Finds from random play whether a scene hides something that an agent could remember."""

from collections.abc import Sequence

import numpy as np

# The share of a sensor's changes that only the past explains. It is under 0.02 in games that show their whole state,
# and from 0.2 to 0.8 in the same games without their speeds.
_EXPLAINED_BY_THE_PAST = 0.1
# A cue must show this often, and some cue in this share of the episodes. Less may be chance, such as a ray's hit.
_FEWEST_SHOWS, _CUED_EPISODES = 4, 0.4
_FEWEST_ROWS, _MOST_ROWS = 64, 512
_RIDGES = (1e-4, 1e-2, 1.0)
_LARGEST_ERROR = 4.0  # so that one jump, such as a respawn, cannot decide

# An episode, or its start: observations [decisions, values], and the actions that answered them [decisions, features].
Trace = tuple[np.ndarray, np.ndarray]


def hides_motion(traces: Sequence[Trace], sensors: Sequence[slice]) -> bool:
    """Whether the last change of the observations tells more about the next one than the present and the action do.

    `sensors` says where each sensor's values lie.
    """
    long_enough = [(obs, actions) for obs, actions in traces if len(obs) > 2]
    if sum(len(obs) - 2 for obs, _ in long_enough) < _FEWEST_ROWS:
        return False
    parts = [(obs[1:-1], actions[1:-1], obs[1:-1] - obs[:-2], obs[2:] - obs[1:-1]) for obs, actions in long_enough]
    present, action, last_change, change = (np.concatenate(part)[:_MOST_ROWS] for part in zip(*parts, strict=True))
    target = _standardized(change)

    def errors(seen: slice) -> np.ndarray:
        """Returns [2, values seen]: the error without the past, and with it."""
        inputs = np.c_[present[:, seen], action]
        return np.stack([_unexplained(x, target[:, seen]) for x in (inputs, np.c_[inputs, last_change[:, seen]])])

    from_all = errors(slice(None))
    for sensor in sensors:
        is_moving = np.ptp(change[:, sensor], axis=0) > 0
        if is_moving.any():
            # A sensor's own values may predict it best, since those of a wide one would drown them.
            best = np.minimum(from_all[:, sensor], errors(sensor)) if len(sensors) > 1 else from_all
            without_past, with_past = best[:, is_moving].mean(1)
            if without_past - with_past > _EXPLAINED_BY_THE_PAST:
                return True
    return False


def hides_a_cue(traces: Sequence[Trace]) -> bool:
    """Whether many episodes begin by showing values that differ between them, and that no later half ever shows."""
    half = max((len(obs) for obs, _ in traces), default=0) // 2
    later = [obs[half:] for obs, _ in traces if len(obs) > half]
    if not half or sum(map(len, later)) < _FEWEST_ROWS:
        return False
    first = np.stack([obs[0] for obs, _ in traces])
    shows = first != later[0][0]  # [episodes, values]
    is_cue = (
        (np.ptp(first, axis=0) > 0) & (np.ptp(np.concatenate(later), axis=0) == 0) & (shows.sum(0) >= _FEWEST_SHOWS)
    )
    return bool(shows[:, is_cue].any(1).mean() >= _CUED_EPISODES)


def _standardized(columns: np.ndarray) -> np.ndarray:
    columns = columns.astype(np.float64)
    centred = np.where(np.ptp(columns, axis=0) > 0, columns - columns.mean(0), 0.0)
    return centred / (centred.std(0) + 1e-30)


def _unexplained(inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Returns [columns of target]: the leave-one-out error of ridge regression with a quadratic kernel.

    With the hat matrix H = K (K + ridge)^-1, row i's error is (y - H y)_i / (1 - H_ii).
    """
    inputs = _standardized(inputs)
    linear = inputs @ inputs.T / inputs.shape[1]
    eigenvalues, eigenvectors = np.linalg.eigh(1 + linear + 0.3 * linear**2)
    errors = []
    for ridge in _RIDGES:
        hat = (eigenvectors * (eigenvalues / (eigenvalues + ridge))) @ eigenvectors.T
        left_out = (target - hat @ target) / (1 - np.diag(hat))[:, None]
        errors.append(np.minimum(left_out**2, _LARGEST_ERROR).mean(0))
    return np.min(errors, axis=0)

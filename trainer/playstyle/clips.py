"""Single games of one agent, decision by decision, and how they are shown as timelines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainer.experience import Transitions

_KEPT_CLIPS, _KEPT_BYTES = 64, 2**24
_SHOWN_OF_EACH = 2
_DECISIVE_SHARE = 0.25  # of a game's rewards, without their signs, that its last must make up to be its result


@dataclass
class Clip:
    """An episode, or the last decisions of a long one."""

    steps: Transitions
    action_mask: np.ndarray
    rewards: np.ndarray  # [decisions], with the group's
    first: int  # the number of its first decision within the episode
    total: float  # the reward of the whole episode
    is_interrupted: bool

    @property
    def result(self) -> float:
        """Returns 1 or -1 if the game ended with a prize or a penalty, and otherwise 0."""
        last = self.rewards[-1]
        is_decisive = abs(last) >= _DECISIVE_SHARE * abs(self.rewards).sum() and not self.is_interrupted
        return float(np.sign(last)) * is_decisive


def recent(clips: Sequence[Clip]) -> list[Clip]:
    """Returns the last of them, as many as may be kept."""
    sizes = [sum(obs.nbytes for obs in clip.steps.observations) for clip in clips[::-1][:_KEPT_CLIPS]]
    return list(clips[-max(1, int((np.cumsum(sizes) <= _KEPT_BYTES).sum())) :])


def best_and_worst(clips: Sequence[Clip]) -> list[Clip]:
    ranked = sorted(clips, key=lambda clip: (clip.result, clip.total), reverse=True)
    return ranked if len(ranked) <= 2 * _SHOWN_OF_EACH else ranked[:_SHOWN_OF_EACH] + ranked[-_SHOWN_OF_EACH:]


def changes_smoothly(clips: Sequence[Clip]) -> bool:
    """Whether successive observations are much more alike than any two, as in a game that runs in real time."""
    near = far = 0.0
    for sensor in zip(*(clip.steps.observations for clip in clips if len(clip.steps) > 1), strict=True):
        parts = [obs.reshape(len(obs), -1).astype(np.float32) for obs in sensor]
        if (variance := float(np.concatenate(parts).var(0).sum())) > 0:
            near += float(np.concatenate([np.square(np.diff(part, axis=0)).sum(1) for part in parts]).mean()) / variance
            far += 2
    return near < 0.5 * far


def timeline(clip: Clip, has_rivals: bool, expected: np.ndarray | None) -> dict[str, Any]:
    """Returns plain data. `expected` is the reward that the agent still expects, at each decision."""
    outcome = "out of time" if clip.is_interrupted else "ended"
    if has_rivals and clip.result:
        outcome = "won" if clip.result > 0 else "lost"
    return {
        "outcome": outcome,
        "reward": round(clip.total, 4),
        "first_decision": clip.first,
        "continuous": _rounded(clip.steps.continuous.T, 2),
        "discrete": clip.steps.discrete.T.tolist(),
        "rewards": _rounded(clip.rewards, 4),
        "expected": None if expected is None else _rounded(expected, 3),
    }


def _rounded(values: np.ndarray, digits: int) -> list[Any]:
    return list(np.nan_to_num(values).astype(np.float64).round(digits).tolist())

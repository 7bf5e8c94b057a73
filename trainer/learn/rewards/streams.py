"""The rewards of one buffer, as a stream for each signal."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor

from trainer.experience import NO_ROW
from trainer.learn.advantages import discounted_sums
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.passes import Passes
from trainer.learn.rewards.base import Signal

# After a long time with no reward, the first one would be scaled so high that the value loss swamps the policy's.
_LARGEST_SCALED_REWARD = 10.0
REWARD_COUNTERS = ("return_squares", "return_count", "return_largest")  # as `replay_scale` stores them


class RewardStream(NamedTuple):
    name: str
    rewards: np.ndarray  # [rows], times the signal's strength and divided by `scale`
    gamma: float
    strength: float
    scale: float = 1.0
    non_episodic: bool = False  # whether its return goes on past an episode's end


def learned_rewards(signal: Signal, passes: Passes) -> np.ndarray:
    """Returns [rows]: what the signal pays for each step."""
    (rewards,) = passes.over_steps(lambda batch: [signal.reward(passes.buffer.for_signals(batch.index))])
    return rewards.cpu().numpy()


def return_scale(counters: Mapping[str, Tensor], buffer: OnPolicyBuffer, rewards: np.ndarray, gamma: float) -> float:
    """Returns the root mean square, over the whole run, of the discounted rewards to each segment's end.

    It adds this buffer's `rewards`, which are [rows], to the run's `counters`.
    """
    sums = discounted_sums(rewards, np.where(buffer.continues, buffer.rollout.next, NO_ROW), gamma)[buffer.steps]
    squares = counters["return_squares"].add_(float(np.square(sums).sum()))
    count = counters["return_count"].add_(len(sums))
    least = float(np.abs(rewards[buffer.steps]).max()) / _LARGEST_SCALED_REWARD
    return max(float((squares / count).sqrt()), least) or 1.0


def present_scale(counters: Mapping[str, Tensor]) -> float:
    """Returns about what the game's rewards are divided by now, from the counters of either function here."""
    if not counters.get("return_count"):
        return 1.0
    mean_square = float(counters["return_squares"] / counters["return_count"])
    if "return_largest" not in counters:
        return mean_square**0.5 or 1.0
    return max((100 * mean_square) ** 0.5, float(counters["return_largest"]) / _LARGEST_SCALED_REWARD) or 1.0


def replay_scale(counters: Mapping[str, Tensor], rewards: np.ndarray) -> float:
    """Returns the size of a return for a learner that replays single steps: that of 100 unrelated rewards.

    It adds these `rewards`, which are [steps], to the run's `counters`.
    """
    squares, count, largest = (counters[name] for name in REWARD_COUNTERS)
    squares += float(np.square(rewards, dtype=np.float64).sum())
    count += len(rewards)
    largest.clamp_(min=float(np.abs(rewards).max()))
    return present_scale(counters)

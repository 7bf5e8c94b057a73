"""Has hyperparameters follow what a run measures. It holds no tensor, and checkpoints store all of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import exp

import numpy as np

from trainer.experience import Rollout

KL, RANDOMNESS = "Policy/KL", "Policy/Randomness"  # the statistics of an update that are read here

_REMEMBERED_STEPS = 20_000

# The change of the policy in an update, in nats, at the start of a run. Twice as much learns far worse in self-play.
_TARGET_KL = 0.008
# Convolutions and attention move further than plain layers, so the rate starts low and grows as the policy allows.
_FIRST_RATE_SHARE, _LEAST_RATE_SHARE = 0.4, 0.05
_FASTEST_FALL, _FASTEST_RISE = 0.7, 1.2  # of the rate, in one update

# Where this share of the steps bring a reward of their own, rewards show the way, and half of the randomness will do.
_DENSE_SHARE = 0.2
# The gains of the controller that holds the randomness at its target: in shares of beta, for each unit of the gap.
_PROPORTIONAL_GAIN, _INTEGRAL_GAIN = 5.0, 1.0

_LAMBDA_CUT = 0.25
_SHORTEST_HORIZON, _LONGEST_HORIZON = 100, 1000  # in decisions

# Novelty is no longer paid once this share of the episodes have found a reward.
_FOUND_ENOUGH = 0.6
# So that one early find is not taken for a habit, and a game without episodes has some to count.
_ASSUMED_EPISODES, _STEPS_PER_ASSUMED_EPISODE = 8, 2000


def target_kl(remaining: float) -> float:
    """Returns how far an update may move the policy, in nats, when this share of the run is still to come."""
    return float(_TARGET_KL * remaining**0.5)


@dataclass
class Steering:
    # Counts over the last _REMEMBERED_STEPS or so.
    steps: float = 0.0
    paid_steps: float = 0.0  # in mid-episode, with another reward than the usual one
    finds: float = 0.0  # such rewards at any step, or episodes that ended early, whichever are more
    episodes: float = 0.0
    episode_steps: float = 0.0  # of those episodes

    most_found: float = 0.0  # the highest number of finds for each episode so far
    rate_share: float = _FIRST_RATE_SHARE
    beta_share: float = 1.0  # the controller's integral
    randomness_gap: float = 0.0  # the target, less the last measure

    def observe_play(self, rollout: Rollout) -> None:
        steps = np.flatnonzero(rollout.is_step)
        if not len(steps):
            return
        rewards, following = (rollout.reward + rollout.group_reward)[steps], rollout.next[steps]
        values, counts = np.unique(rewards, return_counts=True)
        is_unusual, is_last = rewards != values[counts.argmax()], rollout.done[following]
        lengths = rollout.step_index[following[is_last]]
        # A game may pay the same for every step, and show success only by ending. Time limits vary by a step or two.
        ended_early = np.count_nonzero(lengths < 0.98 * rollout.step_index.max() - 1)

        kept = exp(-len(steps) / _REMEMBERED_STEPS)
        self.steps = kept * self.steps + len(steps)
        paid = int(np.count_nonzero(is_unusual & ~is_last))
        self.paid_steps = kept * self.paid_steps + paid
        self.finds = kept * self.finds + int(max(np.count_nonzero(is_unusual), ended_early))
        self.episodes = kept * self.episodes + len(lengths)
        self.episode_steps = kept * self.episode_steps + int(lengths.sum())
        chances = self.episodes + _ASSUMED_EPISODES + self.steps / _STEPS_PER_ASSUMED_EPISODE
        self.most_found = max(self.most_found, self.finds / chances)

    def observe_update(self, stats: Mapping[str, float], remaining: float) -> None:
        """Takes an update's statistics, and the share of the run that was still to come."""
        if stats.get(KL):
            wanted = (target_kl(remaining) / stats[KL]) ** 0.25
            self.rate_share *= _within(wanted, _FASTEST_FALL, _FASTEST_RISE)
            self.rate_share = _within(self.rate_share, _LEAST_RATE_SHARE, 1.0)
        if RANDOMNESS in stats:
            self.randomness_gap = self.target_randomness(remaining) - stats[RANDOMNESS]
            self.beta_share = _within(self.beta_share + _INTEGRAL_GAIN * self.randomness_gap, 0.0, 1.0)

    def target_randomness(self, remaining: float) -> float:
        """Returns the entropy to aim at, as a share of random play's. It stays high for most of the run."""
        return float((1 - self._density / 2) * remaining ** (1 / 3))

    def lambd(self, highest: float, gamma: float) -> float:
        """Returns a lower lambda where most decisions are paid at once, since later rewards then add mostly noise.

        That holds only for a short horizon. A critic that must see far needs long traces to learn from.
        """
        shortness = min(1.0, _SHORTEST_HORIZON * (1 - gamma))
        return highest * (1 - _LAMBDA_CUT * self._density * shortness**2)

    @property
    def _density(self) -> float:
        return min(1.0, self.paid_steps / max(1.0, _DENSE_SHARE * self.steps))

    def beta(self, scheduled: float) -> float:
        """Returns as much of the scheduled bonus as the target needs. A penalty stays as it is."""
        share = _within(self.beta_share + _PROPORTIONAL_GAIN * self.randomness_gap, 0.0, 1.0)
        return min(scheduled, share * scheduled)

    def gamma(self) -> float | None:
        """Returns 1 - 1 / horizon, for a horizon of two episodes. None if no episode has ended."""
        if not self.episodes:
            return None
        return 1 - 1 / _within(2 * self.episode_steps / self.episodes, _SHORTEST_HORIZON, _LONGEST_HORIZON)

    def novelty_share(self, remaining: float) -> float:
        """Returns how much of the reward for novelty is paid. The last quarter of a run has only the game's own."""
        return _within(1 - self.most_found / _FOUND_ENOUGH, 0.0, 1.0) * _within(2 * remaining - 0.5, 0.0, 1.0)


def _within(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)

"""Has hyperparameters follow what a run measures. It holds no tensor, and checkpoints store all of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp

import numpy as np

from trainer.experience import Rollout

KL, RANDOMNESS = "Policy/KL", "Policy/Randomness"  # the statistics of an update that are read here

_REMEMBERED_STEPS = 20_000

# The change of the policy in an update, in nats, at the start of a run. Twice as much learns far worse in self-play.
_TARGET_KL = 0.008
_ROUNDING_KL = 1e-10  # A policy that stands still measures less than this, on either side of zero.
# Convolutions and attention move further than plain layers, so the rate starts low and grows as the policy allows.
_FIRST_RATE_SHARE, _LEAST_RATE_SHARE = 0.4, 0.05
_FASTEST_FALL, _FASTEST_RISE = 0.7, 1.2  # of the rate, in one update

# Where this share of the steps bring a reward of their own, rewards show the way, and half of the randomness will do.
_DENSE_SHARE = 0.2
# The gains of the controller that holds the randomness at its target: in shares of beta, for each unit of the gap.
_PROPORTIONAL_GAIN, _INTEGRAL_GAIN = 5.0, 1.0

# Late in a run the target is this many times the share that is left. Only a policy above that pays a penalty.
_FINAL_SLOPE = 1.5

# Between these shares of the decisions, payoffs come so often that single moves are gambles. Poker has 0.3 and more,
# and a fight that is won at its end has 0.01. Rare payoffs must be remembered for longer than other measures are.
_FEW_GAMBLES, _MANY_GAMBLES = 0.1, 0.2
_REMEMBERED_GAMBLES = 200_000  # steps

_LAMBDA_CUT = 0.25
_SHORTEST_HORIZON, _LONGEST_HORIZON = 100, 1000  # in decisions
# The horizon falls to the shortest as later rewards come to exceed the opening ones by this many standard deviations.
# A rare prize alone stays below the first figure.
_LEAST_LEAD, _FULL_LEAD = 0.1, 0.3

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
    # Of the rewards in mid-episode, within the shortest horizon of the start and after it: count, sum, sum of squares.
    opening: Sequence[float] = (0.0, 0.0, 0.0)
    later: Sequence[float] = (0.0, 0.0, 0.0)
    jumps: Sequence[float] = (0.0, 0.0, 0.0)  # the same, of the sizes of the changes from one reward to the next

    haste: float = 0.0  # how far the horizon has fallen from two episodes to the shortest, from 0 to 1
    most_found: float = 0.0  # the highest number of finds for each episode so far
    rate_share: float = _FIRST_RATE_SHARE
    beta_share: float = 1.0  # the controller's integral
    randomness_gap: float = 0.0  # the target, less the last measure
    excess_randomness: float = 0.0  # the last measure, less the final slope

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

        is_later = rollout.step_index[steps] >= _SHORTEST_HORIZON
        self.opening = _with_rewards(self.opening, kept, rewards[~is_later & ~is_last])
        self.later = _with_rewards(self.later, kept, rewards[is_later & ~is_last])
        wanted = _within((self._later_lead - _LEAST_LEAD) / (_FULL_LEAD - _LEAST_LEAD), 0.0, 1.0)
        self.haste = kept * self.haste + (1 - kept) * wanted

        before = np.where(rollout.step_index == 0, 0.0, np.nan)
        before[following] = rewards
        jumps = abs(rewards - before[steps])
        self.jumps = _with_rewards(self.jumps, exp(-len(steps) / _REMEMBERED_GAMBLES), jumps[~np.isnan(jumps)])

    @property
    def mixing(self) -> float:
        """How much the game punishes a predictable player, from 0 to 1, going by how often payoffs come.

        With n jumps x in the reward, (sum x)^2 / (n sum x^2) is the share of the decisions that bring one of full size.
        Smooth shaping makes no jumps, and small costs count for little beside a win.
        """
        count, total, squares = self.jumps
        share = total**2 / (count * squares) if squares else 0.0
        return _within((share - _FEW_GAMBLES) / (_MANY_GAMBLES - _FEW_GAMBLES), 0.0, 1.0)

    @property
    def _later_lead(self) -> float:
        """By how much later rewards exceed the opening ones, in standard deviations of all of them."""
        if min(self.opening[0], self.later[0]) < _SHORTEST_HORIZON:
            return 0.0
        count, total, squares = np.add(self.opening, self.later)
        deviation = max(0.0, squares / count - (total / count) ** 2) ** 0.5
        lead = self.later[1] / self.later[0] - self.opening[1] / self.opening[0]
        # The second term keeps rounding errors in a constant reward from counting as a lead.
        return float(lead / (deviation + 1e-4 * abs(total / count) + 1e-30))

    def observe_update(self, stats: Mapping[str, float], remaining: float) -> None:
        """Takes an update's statistics, and the share of the run that was still to come."""
        if stats.get(KL, 0.0) > _ROUNDING_KL:
            wanted = (target_kl(remaining) / stats[KL]) ** 0.25
            self.rate_share *= _within(wanted, _FASTEST_FALL, _FASTEST_RISE)
            self.rate_share = _within(self.rate_share, _LEAST_RATE_SHARE, 1.0)
        if RANDOMNESS in stats:
            self.randomness_gap = self.target_randomness(remaining) - stats[RANDOMNESS]
            self.excess_randomness = stats[RANDOMNESS] - _FINAL_SLOPE * remaining
            self.beta_share = _within(self.beta_share + _INTEGRAL_GAIN * self.randomness_gap, 0.0, 1.0)

    def target_randomness(self, remaining: float) -> float:
        """Returns the entropy to aim at, as a share of random play's. It stays high for most of the run."""
        return float(min((1 - self._density / 2) * remaining ** (1 / 3), _FINAL_SLOPE * remaining))

    def lambd(self, highest: float, fixed_gamma: float | None) -> float:
        """Returns a lower lambda where most decisions are paid at once, since later rewards then add mostly noise.

        That holds only for a short horizon. A critic that must see far needs long traces to learn from.
        """
        reach = 1 / self._two_episodes if fixed_gamma is None else 1 - fixed_gamma
        shortness = min(1.0, _SHORTEST_HORIZON * reach)
        return highest * (1 - _LAMBDA_CUT * self._density * shortness**2)

    @property
    def _density(self) -> float:
        return min(1.0, self.paid_steps / max(1.0, _DENSE_SHARE * self.steps))

    def beta(self, scheduled: float, settling: float) -> float:
        """Returns as much of the scheduled bonus as the target needs, or as much of the penalty `settling`."""
        bonus = _within(self.beta_share + _PROPORTIONAL_GAIN * self.randomness_gap, 0.0, 1.0)
        penalty = _within(2 * _PROPORTIONAL_GAIN * self.excess_randomness, 0.0, 1.0)
        return bonus * scheduled - penalty * settling

    def gamma(self) -> float:
        """Returns 1 - 1 / horizon. The horizon is two episodes, unless rewards only get better as an episode goes on.

        An agent that is short-sighted takes what it can at the start, and earns less later. One that earns more later
        gives nothing up, and a short horizon then makes its values easier to learn.
        """
        return float(1 - 1 / (self._two_episodes ** (1 - self.haste) * _SHORTEST_HORIZON**self.haste))

    @property
    def _two_episodes(self) -> float:
        length = self.episode_steps / self.episodes if self.episodes else 0.0
        return _within(2 * length, _SHORTEST_HORIZON, _LONGEST_HORIZON)

    def novelty_share(self, remaining: float) -> float:
        """Returns how much of the reward for novelty is paid. The last quarter of a run has only the game's own."""
        return _within(1 - self.most_found / _FOUND_ENOUGH, 0.0, 1.0) * _within(2 * remaining - 0.5, 0.0, 1.0)


def _with_rewards(sums: Sequence[float], kept: float, rewards: np.ndarray) -> list[float]:
    """Fades a count, a sum and a sum of squares to the share `kept`, and adds these rewards to them."""
    return [kept * old + float((rewards.astype(np.float64) ** power).sum()) for power, old in enumerate(sums)]


def _within(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)

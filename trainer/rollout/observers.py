"""Observers see every step and every finished episode of one behaviour, and turn them into samples.

The samples of a behaviour in training are averaged into its summaries, under their names as TensorBoard tags.
"""

from collections import defaultdict

import numpy as np

from trainer.rollout.agent_table import keys_of
from trainer.rollout.episodes import Episodes
from trainer.rollout.storage import Choices
from trainer.spec import StepBatch

Samples = dict[str, np.ndarray]

REWARD, GROUP_REWARD = "Environment/Cumulative Reward", "Environment/Group Cumulative Reward"
EPISODE_LENGTH = "Environment/Episode Length"  # as ML-Agents counts it: one less than the decisions
REWARD_CHANGES, GAINS, MOVING_SENSORS = "reward changes", "gains", "moving sensors"
# A probe's decisions, a row each: the episode's number, the actions, and the vector observations.
DECISIONS = "decisions"
PAID_STEPS = "paid steps"  # no tag: it has a sample only if some step has brought a reward


class StepObserver:
    """It is called after the reply has left, while the game computes."""

    def __init__(self) -> None:
        self._samples: dict[str, list[np.ndarray]] = defaultdict(list)

    def on_step(self, steps: StepBatch, choices: Choices) -> None:
        """Sees one message's entries and their actions. An entry that is done has no action."""

    def on_episodes(self, episodes: Episodes) -> None:
        """Sees the episodes that the last step ended."""

    def add(self, name: str, values: np.ndarray) -> None:
        self._samples[name].append(values)

    def take(self) -> Samples:
        """Returns the samples since the last call."""
        samples, self._samples = self._samples, defaultdict(list)
        return {name: np.concatenate(parts) for name, parts in samples.items()}


def observers_for(is_probed: bool) -> list[StepObserver]:
    return [SceneObserver(), DecisionObserver()] if is_probed else [EpisodeObserver()]


class EpisodeObserver(StepObserver):
    """The rewards and lengths of the episodes that the live policy has played from start to end."""

    def on_step(self, steps: StepBatch, choices: Choices) -> None:
        if PAID_STEPS not in self._samples and (steps.reward.any() or steps.group_reward.any()):
            self.add(PAID_STEPS, np.ones(1))

    def on_episodes(self, episodes: Episodes) -> None:
        live = episodes.is_live
        if not live.any():
            return
        self.add(REWARD, episodes.reward[live])
        self.add(GROUP_REWARD, episodes.group_reward[live])
        self.add(EPISODE_LENGTH, episodes.length[live] - 1)
        for team in set(episodes.team[live].tolist()):
            self.add(f"Teams/Cumulative Reward {team}", episodes.reward[live & (episodes.team == team)])


class SceneObserver(StepObserver):
    """For a probe: how often a reward is positive or differs from the last in mid-episode, and which sensors change.

    A step penalty is no change. A sensor that never changes is usually one that the game does not fill.
    """

    def __init__(self) -> None:
        super().__init__()
        self._last_rewards: dict[int, float | None] = {}  # by agent; None after an episode's first entry
        self._first_sights: dict[tuple[int, int], int] = {}  # by sensor and agent: a hash of what it first saw
        self._moving: set[int] = set()

    def on_step(self, steps: StepBatch, choices: Choices) -> None:
        agents, changes = keys_of(steps.game, steps.agent).tolist(), 0
        for agent, reward, done in zip(agents, (steps.reward + steps.group_reward).tolist(), steps.done, strict=True):
            if done:
                self._last_rewards.pop(agent, None)
            elif agent in self._last_rewards:
                changes += self._last_rewards[agent] not in (None, reward)
                self._last_rewards[agent] = reward
            else:
                self._last_rewards[agent] = None
        self.add(REWARD_CHANGES, np.array([changes]))
        self.add(GAINS, np.array([np.count_nonzero(steps.reward + steps.group_reward > 0)]))
        for sensor, rows in enumerate(steps.observations):
            if sensor not in self._moving and self._has_changed(sensor, agents, rows):
                self._moving.add(sensor)
                self.add(MOVING_SENSORS, np.array([sensor]))

    def _has_changed(self, sensor: int, agents: list[int], rows: np.ndarray) -> bool:
        digests = ((agent, hash(row.tobytes())) for agent, row in zip(agents, rows, strict=True))
        return any(self._first_sights.setdefault((sensor, agent), digest) != digest for agent, digest in digests)


class DecisionObserver(StepObserver):
    """For a probe: the decisions of a few agents, in which `hidden_state` looks for what they cannot see."""

    AGENTS, ROWS, VALUES = 32, 2048, 2**22

    def __init__(self) -> None:
        super().__init__()
        self._numbers: dict[int, int] = {}  # of the episodes under way, by agent
        self._rows = 0

    def on_step(self, steps: StepBatch, choices: Choices) -> None:
        vectors = [obs for obs in steps.observations if obs.ndim == 2]
        if self._rows >= self.ROWS or self._rows * sum(obs.shape[1] for obs in vectors) > self.VALUES:
            return
        for row, agent in enumerate(keys_of(steps.game, steps.agent).tolist()):
            if steps.done[row]:
                self._numbers.pop(agent, None)
            elif agent in self._numbers or len(self._numbers) < self.AGENTS:
                episode = self._numbers.setdefault(agent, self._rows)
                parts = [[episode], choices.continuous[row], choices.discrete[row], *(obs[row] for obs in vectors)]
                self.add(DECISIONS, np.concatenate(parts, dtype=np.float32)[None])
                self._rows += 1

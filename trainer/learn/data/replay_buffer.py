"""SAC's replay buffer: a ring of whole segments, in which each observation is stored once.

The names of its columns are file format: `allowed` is the action mask, `final` is terminated, `ahead` is the distance
to the next row, and `starts_run` marks the first row of a sequence.
"""

import numpy as np

from trainer.experience import NO_ROW, Rollout
from trainer.learn.data.minibatches import sequences_from
from trainer.spec import Weights, as_floats


class ReplayBuffer:
    def __init__(self, capacity: int, horizon: int, sequence_length: int) -> None:
        self.capacity, self.horizon, self.sequence_length = capacity, horizon, sequence_length
        self.columns: dict[str, np.ndarray] = {}
        self.written = 0
        self._starts = np.zeros(0, np.int64)
        # The highest rewards so far, and at least 0: in mid-episode, and for a step that terminates one.
        self._best_midway = self._best_last = 0.0

    def __len__(self) -> int:
        return len(self._starts)

    def add(self, rollout: Rollout) -> None:
        self._write(
            {f"observations.{k}": obs for k, obs in enumerate(rollout.observations)}
            | {name: getattr(rollout, name) for name in ("memory", "continuous", "discrete")}
            | {
                "allowed": rollout.action_mask,
                "reward": rollout.reward + rollout.group_reward,
                "final": rollout.done & ~rollout.interrupted,
                # A distance, not an index, so that it holds wherever the rows are put. The next row is always
                # newer, so it is overwritten later than its step.
                "ahead": np.where(rollout.is_step, rollout.next - np.arange(len(rollout)), 0),
                "starts_run": rollout.is_step & (rollout.step_index % self.horizon % self.sequence_length == 0),
            }
        )

    def sample(self, count: int, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Returns [count, steps + 1]: sequences of steps, each with its last next observation. NO_ROW pads."""
        return sequences_from(self._starts[rng.integers(len(self), size=count)], self._following, steps + 1)

    def highest_value(self, gamma: float) -> float:
        """Returns a bound on the discounted return from any state, given the rewards so far."""
        return self._best_midway / max(1 - gamma, 1e-6) + self._best_last

    def _following(self, rows: np.ndarray) -> np.ndarray:
        ahead = self.columns["ahead"][rows]
        return np.where(ahead > 0, (rows + ahead) % self.capacity, NO_ROW)

    def state(self) -> dict[str, np.ndarray]:
        oldest_first = np.arange(max(0, self.written - self.capacity), self.written) % self.capacity
        return {name: column[oldest_first] for name, column in self.columns.items()}

    def restore(self, state: Weights) -> None:
        if state:
            self._write(state)

    def _write(self, new: Weights) -> None:
        is_last = new["final"][np.arange(len(new["ahead"])) + new["ahead"]]
        self._best_midway = float(new["reward"][~is_last].max(initial=self._best_midway))
        self._best_last = float(new["reward"][is_last].max(initial=self._best_last))
        count = min(self.capacity, len(new["reward"]))
        rows = (self.written + np.arange(count)) % self.capacity
        for name, values in new.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self.capacity, *values.shape[1:]), values.dtype)
            if values.dtype != self.columns[name].dtype:
                self.columns[name], values = as_floats(self.columns[name]), as_floats(values)
            self.columns[name][rows] = values[-count:]
        self.written += count
        self._starts = np.flatnonzero(self.columns["starts_run"])

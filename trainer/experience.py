"""What is learned from: rollouts from the games, and transitions from demonstrations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trainer.spec import join_rows, select_rows

NO_ROW = -1
NEVER = 2**60  # a message index that is later than all others


@dataclass
class Rollout:
    """Columns with a row per agent entry, in order of arrival.

    Rows that are not steps give a step its next observation, or show what its group mates saw and did.
    """

    observations: list[np.ndarray]
    action_mask: np.ndarray  # bool [rows, sum of branch sizes]
    memory: np.ndarray  # the actor's, before this row: see `PolicySpec.memory_size`
    continuous: np.ndarray  # as sampled: before clipping or tanh
    discrete: np.ndarray
    log_prob: np.ndarray  # [rows, continuous dimensions + branches]
    version: np.ndarray  # how many updates the policy that acted had behind it
    is_step: np.ndarray  # a decision to learn from
    next: np.ndarray  # the row of the same agent's next entry
    reward: np.ndarray  # as reported with that next entry
    group_reward: np.ndarray
    done: np.ndarray  # this row is an episode's last observation, terminated or truncated
    interrupted: np.ndarray  # Unity's word for truncated
    trajectory_id: np.ndarray  # names one agent's unbroken series of rows
    step_index: np.ndarray  # the position within the trajectory
    group: np.ndarray  # unique across games; 0 means none
    message_index: np.ndarray  # rows of one message share it
    next_message_index: np.ndarray  # of the next entry, or of the message at which the agent was lost

    def __len__(self) -> int:
        return len(self.next)

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.is_step))

    def select(self, rows: np.ndarray) -> tuple[Rollout, np.ndarray]:
        """Returns a copy of some rows, and each old row's new index or NO_ROW. That map takes NO_ROW to itself."""
        moved = np.full(len(self) + 1, NO_ROW)
        moved[rows] = np.arange(len(rows))
        selected = select_rows(self, rows)
        selected.next = moved[selected.next]
        return selected, moved

    @classmethod
    def join(cls, parts: Sequence[Rollout]) -> Rollout:
        if len(parts) == 1:
            return parts[0]
        joined = join_rows(parts)
        start = 0
        for part in parts:
            rows = slice(start, start + len(part))
            joined.next[rows] = np.where(part.next == NO_ROW, NO_ROW, part.next + start)
            # Each part brings its own copy of a group's mates, so groups must not meet across parts.
            _, group_rank = np.unique(part.group, return_inverse=True)
            joined.group[rows] = np.where(part.group == 0, 0, start + 1 + group_rank)
            start = rows.stop
        return joined


@dataclass
class Transitions:
    """Observations with the actions that answered them, in the order of play."""

    observations: list[np.ndarray]
    continuous: np.ndarray  # as the game got them
    discrete: np.ndarray
    ended: np.ndarray  # the episode terminated after this step
    last: np.ndarray  # it terminated or was truncated

    def __len__(self) -> int:
        return len(self.ended)

    def delayed(self, decisions: int) -> Transitions:
        """Pairs each action with what was seen that many decisions before it, or else at the episode's start."""
        if not decisions:
            return self
        rows = np.arange(len(self))
        first = np.maximum.accumulate(np.where(np.r_[True, self.last[:-1]], rows, 0))
        return replace(self, observations=[obs[np.maximum(rows - decisions, first)] for obs in self.observations])

    @classmethod
    def join(cls, parts: Sequence[Transitions]) -> Transitions:
        joined = join_rows(parts)
        joined.last[np.cumsum([len(part) for part in parts if len(part)]) - 1] = True
        return joined

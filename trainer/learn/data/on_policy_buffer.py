"""A rollout made ready for one on-policy update."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainer.config.settings import BehaviorSettings
from trainer.experience import NO_ROW, Rollout
from trainer.learn.data.minibatches import Batch, gather, minibatches, sequences_from, to_device
from trainer.learn.data.poca_groups import Groups
from trainer.learn.rewards.base import Steps
from trainer.nets.distributions import action_features, game_range
from trainer.nets.layers import Sequences
from trainer.spec import PolicySpec


class ActorInputs(NamedTuple):
    obs: list[Tensor]  # normalised
    sequences: Sequences | None
    action_mask: Tensor
    continuous: Tensor
    discrete: Tensor
    recent: Tensor  # the actions before


class OnPolicyBuffer:
    """Every array and tensor has an entry for each row of the rollout, unless it says otherwise."""

    def __init__(self, rollout: Rollout, spec: PolicySpec, settings: BehaviorSettings, device: torch.device) -> None:
        self.rollout, self.device, self.recurrent = rollout, device, spec.network.memory_size > 0
        self._uses_groups, self._branches = settings.uses_groups, spec.actions.discrete_branches
        self.steps = np.flatnonzero(rollout.is_step)  # [steps]: the rows that are learned from
        self.raw = [to_device(obs, device) for obs in rollout.observations]
        self.normalized = self.raw
        self.action_mask, carried, self.continuous, self.discrete, self.log_prob, self.next = (
            to_device(getattr(rollout, name), device)
            for name in ("action_mask", "memory", "continuous", "discrete", "log_prob", "next")
        )
        self.memory, self.recent = carried.tensor_split([spec.network.memory_size], 1)
        self._sent: Tensor = spec.steadied(game_range(self.continuous, spec.squashed), self.recent)
        self.terminated = rollout.done & ~rollout.interrupted
        self._next_terminated = to_device(self.terminated[rollout.next], device)

        # An episode is cut into segments of `time_horizon` steps, and each of those into sequences for the memory.
        horizon, length = settings.time_horizon, settings.sequence_length
        has_next = rollout.next != NO_ROW
        ends_segment = (rollout.step_index + 1) % horizon == 0
        self.continues = has_next & has_next[rollout.next] & ~ends_segment  # the next row is a step of this segment
        starts = self.steps[rollout.step_index[self.steps] % horizon % length == 0]
        following = np.where(self.continues, rollout.next, NO_ROW)
        self.sequence_rows = sequences_from(starts, following.take, length)  # [sequences, length]

    @cached_property
    def groups(self) -> Groups:
        return Groups.of(self.rollout)

    @cached_property
    def return_rows(self) -> np.ndarray:
        """The row whose reward and next row give each row's return. Without groups it is the row itself."""
        return self.groups.return_rows(self.rollout) if self._uses_groups else np.arange(len(self.rollout))

    @cached_property
    def valued_rows(self) -> np.ndarray:
        """The numbers of the rows whose values the steps' returns need, with group mates side by side."""
        following, used = self.rollout.next, self.rollout.is_step.copy()
        # A dead agent's return follows a survivor, whose own rows are not steps while its segment is open.
        link = np.where(self.continues, following, NO_ROW)[self.return_rows]
        reached = link[self.steps]
        while len(reached := reached[(reached != NO_ROW) & ~used[reached]]):
            used[reached] = True
            reached = link[reached]
        rows = np.unique(np.r_[np.flatnonzero(used), following[used], following[self.return_rows[used]]])
        return rows[np.argsort(self.groups.timestep[rows], kind="stable")] if self._uses_groups else rows

    def shuffled(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Yields one epoch, in minibatches of `size` sequences. Mates share one, so the critic encodes each once."""
        together = np.arange(len(self.sequence_rows))
        if self._uses_groups:
            together = self.groups.timestep[self.sequence_rows[:, 0]]
        for rows in minibatches(self.sequence_rows, together, size, rng):
            yield Batch.of(rows, self.device, self.recurrent)

    def actions(self, index: Tensor) -> Tensor:
        """Returns [rows, features]: the actions of these rows as the game got them, with discrete ones one-hot."""
        return action_features(self._sent.index_select(0, index), self.discrete.index_select(0, index), self._branches)

    def for_actor(self, batch: Batch) -> ActorInputs:
        whole = self.action_mask, self.continuous, self.discrete, self.recent
        columns = (column.index_select(0, batch.index) for column in whole)
        return ActorInputs(gather(self.normalized, batch.index), batch.sequences(self.memory), *columns)

    def for_signals(self, index: Tensor) -> Steps:
        following = gather(self.raw, self.next.index_select(0, index))
        ended = self._next_terminated.index_select(0, index)
        return Steps(gather(self.raw, index), following, self.actions(index), ended)

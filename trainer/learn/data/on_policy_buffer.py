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
from trainer.learn.returns import lambda_returns
from trainer.learn.rewards.base import Steps
from trainer.nets.critics import GroupIndex
from trainer.nets.distributions import action_features, game_range
from trainer.nets.layers import Sequences
from trainer.spec import PolicySpec


class ActorInputs(NamedTuple):
    obs: list[Tensor]  # normalised
    sequences: Sequences | None
    action_mask: Tensor
    continuous: Tensor
    discrete: Tensor


class OnPolicyBuffer:
    def __init__(self, rollout: Rollout, spec: PolicySpec, settings: BehaviorSettings, device: torch.device) -> None:
        horizon, length = settings.time_horizon, settings.sequence_length
        self.rollout, self.device, self.recurrent = rollout, device, spec.network.memory_size > 0
        self.steps = np.flatnonzero(rollout.is_step)
        self.raw = [to_device(obs, device) for obs in rollout.observations]
        self.normalized = self.raw
        self.action_mask, self.memory, self.continuous, self.discrete, self.log_prob, self.next = (
            to_device(getattr(rollout, name), device)
            for name in ("action_mask", "memory", "continuous", "discrete", "log_prob", "next")
        )
        answered = rollout.next != NO_ROW
        self.continues = answered & answered[rollout.next] & ((rollout.step_index + 1) % horizon != 0)
        starts = self.steps[rollout.step_index[self.steps] % horizon % length == 0]
        self.sequence_rows = sequences_from(starts, np.where(self.continues, rollout.next, NO_ROW).take, length)
        self.groups = Groups.of(rollout) if settings.uses_groups else None
        self.terminated = rollout.done & ~rollout.interrupted
        self.ended = to_device(self.terminated[rollout.next], device)
        self.extrinsic = rollout.reward + rollout.group_reward
        self.return_rows = np.arange(len(rollout))
        if self.groups:
            self.return_rows = self.groups.return_rows(rollout)
            if not getattr(settings.hyperparameters, "shared_critic", False):
                self.extrinsic += self.groups.teammates_reward
        sent = game_range(self.continuous, spec.squashed)
        self._actions = sent, self.discrete, spec.actions.discrete_branches

    @cached_property
    def valued_rows(self) -> np.ndarray:
        """The rows whose values the steps' returns need, with group mates side by side."""
        following, used = self.rollout.next, self.rollout.is_step.copy()
        # A dead agent's return follows a survivor, whose own rows are not steps while its segment is open.
        link = np.where(self.continues, following, NO_ROW)[self.return_rows]
        reached = link[self.steps]
        while len(reached := reached[(reached != NO_ROW) & ~used[reached]]):
            used[reached] = True
            reached = link[reached]
        rows = np.unique(np.r_[np.flatnonzero(used), following[used], following[self.return_rows[used]]])
        return rows[np.argsort(self.groups.timestep[rows], kind="stable")] if self.groups else rows

    def returns(
        self,
        reward: np.ndarray,
        values: np.ndarray,
        gamma: float,
        lambd: float,
        pooled: bool,
        inherited: bool = True,
        non_episodic: bool = False,
    ) -> np.ndarray:
        """TD(lambda) targets. `pooled` ones end only with the group, and if `inherited` follow a survivor's rewards."""
        terminated = self.groups.all_terminated(self.terminated) if self.groups and pooled else self.terminated
        rows = self.return_rows if pooled and inherited else slice(None)
        following, continues = self.rollout.next[rows], self.continues[rows]
        return lambda_returns(reward[rows], values, following, terminated & (not non_episodic), continues, gamma, lambd)

    def shuffled(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        # Mates share a minibatch, so that the critic encodes each of them once.
        together = self.groups.timestep[self.sequence_rows[:, 0]] if self.groups else np.arange(len(self.sequence_rows))
        return (
            Batch.of(rows, self.device, self.recurrent) for rows in minibatches(self.sequence_rows, together, size, rng)
        )

    def actions(self, index: Tensor) -> Tensor:
        continuous, discrete, branches = self._actions
        return action_features(continuous.index_select(0, index), discrete.index_select(0, index), branches)

    def for_actor(self, batch: Batch) -> ActorInputs:
        columns = (x.index_select(0, batch.index) for x in (self.action_mask, self.continuous, self.discrete))
        return ActorInputs(gather(self.normalized, batch.index), batch.sequences(self.memory), *columns)

    def for_critic(self, rows: np.ndarray, obs: list[Tensor]) -> tuple[list[Tensor], GroupIndex | None]:
        """What the critic reads for these rows, given their own observations: in POCA, also their mates'."""
        if self.groups is None:
            return obs, None
        timesteps, timestep = np.unique(self.groups.timestep[rows], return_inverse=True)
        members = self.groups.members[timesteps]
        members = members[:, (members != NO_ROW).any(0)]
        mates = np.setdiff1d(members[members != NO_ROW], rows)
        distinct = np.concatenate([rows, mates])
        if len(mates):
            obs = gather(self.normalized, to_device(distinct, self.device))
        place = np.full(len(self.rollout) + 1, NO_ROW)
        place[distinct] = np.arange(len(distinct))
        numbers = (to_device(x, self.device) for x in (place[members], timestep, place[rows]))
        return obs, GroupIndex(*numbers, actions=self.actions(to_device(distinct, self.device)))  # type: ignore[misc]

    def for_signals(self, index: Tensor) -> Steps:
        following = gather(self.raw, self.next.index_select(0, index))
        return Steps(gather(self.raw, index), following, self.actions(index), self.ended.index_select(0, index))

"""MA-POCA (Cohen et al. 2022): PPO with a critic that sees the agent's whole group.

The critic has two outputs. The value sees what all members observe. The baseline also sees what the others did, so a
return less the baseline is what the agent's own action added. The paper's self-attention is replaced by pooling with
attention, and an agent that dies takes the return of a teammate who plays on.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainer.experience import NO_ROW
from trainer.learn.advantages import lambda_returns, subtract_control_variate
from trainer.learn.algorithms.critics import SharedCritic, Valuation, ValueModel, estimate
from trainer.learn.carried_memory import CarriedMemory
from trainer.learn.data.minibatches import Batch, gather, to_device
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.losses import clipped_squared_error, squared_error
from trainer.learn.passes import Passes
from trainer.learn.rewards.base import Stats
from trainer.learn.rewards.streams import RewardStream
from trainer.learn.terms import Minibatch
from trainer.nets.actor import Actor
from trainer.nets.critics import Critic, GroupIndex
from trainer.nets.layers import Sequences


class GroupFit(NamedTuple):
    values: np.ndarray  # [rows, signals], as are the next two
    baselines: np.ndarray
    returns: np.ndarray
    loss: Callable[[Batch, list[Tensor]], tuple[Tensor, Stats]]  # of a minibatch and its normalised observations


class Poca(ValueModel):
    """An agent is paid its own reward, its teammates' and the group's."""

    def __init__(self, actor: Actor, signals: Sequence[str], device: torch.device) -> None:
        self.network, self._memory = Critic(actor.spec, signals, grouped=True), CarriedMemory(device)
        self.networks = {"critic": self.network}

    def extrinsic_rewards(self, buffer: OnPolicyBuffer) -> np.ndarray:
        return super().extrinsic_rewards(buffer) + buffer.groups.teammates_reward

    def evaluate(self, passes: Passes, streams: Sequence[RewardStream], lambd: float, epsilon: float) -> Valuation:
        group = self.fit(passes, streams, lambd, epsilon)
        returns = group.returns.astype(np.float32)
        advantages = (returns - group.baselines)[passes.buffer.steps].mean(1, dtype=np.float64)

        def loss(minibatch: Minibatch) -> tuple[Tensor, Stats]:
            return group.loss(minibatch.batch, minibatch.inputs.obs)

        return Valuation(group.values, returns, advantages, loss, group.baselines)

    def values(self, obs: list[Tensor], sequences: Sequences, actions: Tensor) -> Tensor:
        """The agent's mates are not known here, so it is valued as a group of one."""
        rows = torch.arange(len(actions), device=actions.device)
        both_streams = Sequences(*(torch.cat([part, part]) for part in sequences))
        return self.network(obs, GroupIndex(rows[:, None], rows, rows, actions), both_streams)[0]

    def fit(self, passes: Passes, streams: Sequence[RewardStream], lambd: float, epsilon: float) -> GroupFit:
        """Returns the critic's estimates for a buffer, their targets, and the loss between the two."""
        buffer = passes.buffer
        estimates, memory = estimate(self.network, 2, self._memory, passes, partial(group_inputs, buffer))
        values, baselines = estimates.cpu().numpy()
        returns = np.stack([group_returns(buffer, stream, values[:, k], lambd) for k, stream in enumerate(streams)], 1)
        targets = to_device(returns, buffer.device)

        def loss(batch: Batch, obs: list[Tensor]) -> tuple[Tensor, Stats]:
            outputs = self.network(*group_inputs(buffer, batch.rows, obs), batch.sequences(memory))
            old_baseline, target = (column.index_select(0, batch.index) for column in (estimates[1], targets))
            value_error = squared_error(outputs[0], target)
            baseline_error = clipped_squared_error(outputs[1], old_baseline, target, epsilon)
            stats = {"Losses/Value Loss": value_error, "Losses/Baseline Loss": baseline_error}
            return 0.5 * value_error + 0.25 * baseline_error, stats

        return GroupFit(values, baselines, returns, loss)


class SharedPoca(ValueModel):
    """With `shared_critic`, each agent's rewards are valued as in PPO, and POCA's critic sees only the group's reward.

    It adds what PPO lacks: a dead agent's share of what its group wins later, and a baseline for its mates' actions.
    """

    def __init__(self, actor: Actor, signals: Sequence[str], device: torch.device) -> None:
        self._own, self._group = SharedCritic(actor, signals, device), Poca(actor, ["extrinsic"], device)
        self.networks = self._own.networks | {"group_critic": self._group.network}

    def evaluate(self, passes: Passes, streams: Sequence[RewardStream], lambd: float, epsilon: float) -> Valuation:
        buffer = passes.buffer
        (extrinsic,) = (stream for stream in streams if stream.name == "extrinsic")
        paid = extrinsic.strength * buffer.rollout.group_reward / extrinsic.scale
        group = self._group.fit(passes, [extrinsic._replace(rewards=paid)], lambd, epsilon)

        # The last step of an agent that dies first is paid the group's whole return, in place of one reward of it.
        is_outlived = buffer.return_rows != np.arange(len(buffer.rollout))
        with_share = np.where(is_outlived, extrinsic.rewards - paid + group.returns[:, 0], extrinsic.rewards)
        streams = [stream._replace(rewards=with_share) if stream is extrinsic else stream for stream in streams]
        own = self._own.evaluate(passes.reporting(1.0, 1.0), streams, lambd, epsilon)

        def group_loss(batch: Batch) -> tuple[Tensor, Stats]:
            loss, stats = group.loss(batch, gather(buffer.normalized, batch.index))
            return loss, {"Losses/Baseline Loss": stats["Losses/Baseline Loss"]}

        added_by_mates = (group.baselines - group.values)[buffer.steps, 0]
        advantages = subtract_control_variate(own.advantages, added_by_mates)
        return own._replace(advantages=advantages, baselines=own.values, own_losses=[("group_critic", group_loss)])

    def values(self, obs: list[Tensor], sequences: Sequences, actions: Tensor) -> Tensor:
        return self._own.values(obs, sequences, actions)


def group_returns(buffer: OnPolicyBuffer, stream: RewardStream, values: np.ndarray, lambd: float) -> np.ndarray:
    """Returns [rows]: TD(lambda) targets that end only when the whole group does.

    A dead agent's follows the game's rewards to a survivor. A learned reward is each agent's own, and does not.
    """
    terminated = buffer.groups.all_terminated(buffer.terminated) & (not stream.non_episodic)
    rows = buffer.return_rows if stream.name == "extrinsic" else slice(None)
    following, continues = buffer.rollout.next[rows], buffer.continues[rows]
    return lambda_returns(stream.rewards[rows], values, following, terminated, continues, stream.gamma, lambd)


def group_inputs(buffer: OnPolicyBuffer, rows: np.ndarray, obs: list[Tensor]) -> tuple[list[Tensor], GroupIndex]:
    """Returns the observations of `rows`, which are `obs`, followed by those of their other mates, and who is whose."""
    timesteps, timestep = np.unique(buffer.groups.timestep[rows], return_inverse=True)
    members = buffer.groups.members[timesteps]
    members = members[:, (members != NO_ROW).any(0)]
    mates = np.setdiff1d(members[members != NO_ROW], rows)
    distinct = np.concatenate([rows, mates])
    index = to_device(distinct, buffer.device)
    if len(mates):
        obs = gather(buffer.normalized, index)
    place = np.full(len(buffer.rollout) + 1, NO_ROW)  # The extra entry maps NO_ROW to itself.
    place[distinct] = np.arange(len(distinct))
    return obs, GroupIndex(
        members=to_device(place[members], buffer.device),
        timestep=to_device(timestep, buffer.device),
        agent=to_device(place[rows], buffer.device),
        actions=buffer.actions(index),
    )

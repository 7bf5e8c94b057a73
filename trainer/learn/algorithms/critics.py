"""What PPO asks of a critic, and its two plain ones: a network of its own, or a head on the actor's body."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from trainer.learn.advantages import lambda_returns
from trainer.learn.carried_memory import CarriedMemory
from trainer.learn.data.minibatches import gather, to_device
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.losses import squared_error
from trainer.learn.part_pool import LossOf
from trainer.learn.passes import Passes
from trainer.learn.rewards.base import Stats
from trainer.learn.rewards.streams import RewardStream
from trainer.learn.terms import LossTerm, Minibatch
from trainer.nets.actor import Actor
from trainer.nets.critics import Critic, GroupIndex
from trainer.nets.layers import Sequences, value_head

# From row numbers and those rows' normalised observations to the first two arguments of `Critic`.
CriticInputs = Callable[[np.ndarray, list[Tensor]], tuple[list[Tensor], GroupIndex | None]]


class Valuation(NamedTuple):
    """What a critic makes of one buffer. It is fixed for all epochs."""

    values: np.ndarray  # [rows, signals]
    returns: np.ndarray  # [rows, signals]
    advantages: np.ndarray  # [steps], the mean over the signals
    loss: LossTerm  # fits the network named "critic", as a term of the policy's loss
    baselines: np.ndarray | None = None  # [rows, signals], where advantages are not measured from the values
    own_losses: Sequence[tuple[str, LossOf]] = ()  # by name, for networks that have an optimiser of their own


class ValueModel(Protocol):
    networks: dict[str, nn.Module]  # by their names in a checkpoint

    def extrinsic_rewards(self, buffer: OnPolicyBuffer) -> np.ndarray:
        """Returns [rows]: what the game paid for each step, as this critic counts it."""
        return buffer.rollout.reward + buffer.rollout.group_reward

    def evaluate(self, passes: Passes, streams: Sequence[RewardStream], lambd: float, epsilon: float) -> Valuation:
        """Call it once for each buffer, since it moves a recurrent critic's memory on."""

    def values(self, obs: list[Tensor], sequences: Sequences, actions: Tensor) -> Tensor:
        """As `Learner.values`."""


class SeparateCritic(ValueModel):
    def __init__(self, actor: Actor, signals: Sequence[str], device: torch.device) -> None:
        self.network, self._memory = Critic(actor.spec, signals, grouped=False), CarriedMemory(device)
        self.networks = {"critic": self.network}

    def evaluate(self, passes: Passes, streams: Sequence[RewardStream], lambd: float, epsilon: float) -> Valuation:
        estimates, memory = estimate(self.network, 1, self._memory, passes, lambda _, obs: (obs, None))

        def predict(minibatch: Minibatch) -> Tensor:
            return self.network(minibatch.inputs.obs, None, minibatch.batch.sequences(memory))[0]

        return _valuation(passes.buffer, streams, estimates[0].cpu().numpy(), lambd, predict)

    def values(self, obs: list[Tensor], sequences: Sequences, actions: Tensor) -> Tensor:
        return self.network(obs, None, sequences)[0]


class SharedCritic(ValueModel):
    def __init__(self, actor: Actor, signals: Sequence[str], device: torch.device) -> None:
        self.actor, self.head = actor, value_head(actor.width, [(name, 1) for name in signals])
        self.networks = {"critic": self.head}

    def evaluate(self, passes: Passes, streams: Sequence[RewardStream], lambd: float, epsilon: float) -> Valuation:
        buffer = passes.buffer

        def values_of(_: np.ndarray, index: Tensor) -> Tensor:
            features = self.actor.body(gather(buffer.normalized, index))
            if self.actor.memory:
                features, _memory = self.actor.memory.step(features, buffer.memory[index])
            return self.head(features)

        values = passes.over_valued_rows(values_of, 1, len(streams))[0].cpu().numpy()
        return _valuation(buffer, streams, values, lambd, lambda minibatch: self.head(minibatch.features))

    def values(self, obs: list[Tensor], sequences: Sequences, actions: Tensor) -> Tensor:
        return self.head(self.actor.features(obs, sequences))


def _valuation(
    buffer: OnPolicyBuffer,
    streams: Sequence[RewardStream],
    values: np.ndarray,
    lambd: float,
    predict: Callable[[Minibatch], Tensor],
) -> Valuation:
    """For agents that are each valued alone. `predict` gives a minibatch's values again, with gradients."""
    returns = np.zeros_like(values)
    for k, stream in enumerate(streams):
        terminated = buffer.terminated & (not stream.non_episodic)
        returns[:, k] = lambda_returns(
            stream.rewards, values[:, k], buffer.rollout.next, terminated, buffer.continues, stream.gamma, lambd
        )
    targets = to_device(returns, buffer.device)

    def loss(minibatch: Minibatch) -> tuple[Tensor, Stats]:
        error = squared_error(predict(minibatch), targets.index_select(0, minibatch.batch.index))
        return 0.5 * error, {"Losses/Value Loss": error}

    return Valuation(values, returns, (returns - values)[buffer.steps].mean(1, dtype=np.float64), loss)


@torch.no_grad()
def estimate(
    critic: Critic, streams: int, carried: CarriedMemory, passes: Passes, inputs: CriticInputs
) -> tuple[Tensor, Tensor | None]:
    """Returns its outputs [streams, rows, signals], and if it is recurrent its memory [streams, rows, size]."""
    buffer = passes.buffer

    def features(rows: np.ndarray, index: Tensor) -> Tensor:
        return critic.features(*inputs(rows, gather(buffer.normalized, index)))

    if critic.memory is None:
        width = critic.head.out_features
        return passes.over_valued_rows(lambda rows, index: critic.head(features(rows, index)), streams, width), None
    encoded = passes.over_valued_rows(features, streams, critic.memory.input_size)
    hidden, memory = carried.unroll(critic.memory, encoded, buffer.valued_rows, buffer.rollout)
    return critic.head(hidden), memory

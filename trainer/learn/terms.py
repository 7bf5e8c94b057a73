"""The terms that are added to PPO's loss. Each maps a minibatch to a scalar and its statistics."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from torch import Tensor

from trainer.learn.data.minibatches import Batch, gather
from trainer.learn.data.on_policy_buffer import ActorInputs
from trainer.learn.losses import settled_choice_loss
from trainer.learn.passes import Passes
from trainer.learn.rewards.base import Stats
from trainer.learn.schedule import Hyperparameters
from trainer.learn.steadiness import ChangeCharge
from trainer.nets.actor import Actor
from trainer.nets.distributions import Distribution, distribution, divergence, entropy, log_barrier, log_prob

# Holding on to a settled choice weighs as much as an advantage of this many standard deviations.
_SETTLED_CHOICE_WEIGHT = 3.0


class Minibatch(NamedTuple):
    """Some rows, and what the actor now makes of them."""

    batch: Batch
    inputs: ActorInputs
    features: Tensor  # [rows, width], below the actor's heads
    policy: Distribution
    log_prob: Tensor  # [rows, components], of the actions that were taken

    @classmethod
    def of(cls, actor: Actor, batch: Batch, inputs: ActorInputs) -> "Minibatch":
        features, actions = actor.features(inputs.obs, inputs.sequences), actor.spec.actions
        policy = distribution(actor.heads(features, inputs.recent), inputs.action_mask, *actions)
        taken = log_prob(policy, inputs.continuous, inputs.discrete, actions.discrete_branches)
        return cls(batch, inputs, features, policy, taken)


LossTerm = Callable[[Minibatch], tuple[Tensor, Stats]]


def extra_terms(
    hyperparameters: Hyperparameters, passes: Passes, old_log_prob: Tensor, actor: Actor, magnet: Actor | None
) -> list[LossTerm]:
    """Returns those of one update. `old_log_prob` is [rows, components], as the update began."""
    dimensions, branches = actor.spec.actions
    terms: list[LossTerm] = [partial(entropy_bonus, hyperparameters.beta)]
    if branches:
        terms.append(partial(hold_settled_choices, old_log_prob, dimensions))
    if branches and hyperparameters.log_barrier:
        terms.append(partial(keep_actions_in_use, hyperparameters.log_barrier, branches))
    if magnet and hyperparameters.magnet:
        terms.append(partial(pull_toward, hyperparameters.magnet, _policy_of(magnet, passes)))
    return terms


def entropy_bonus(beta: float, minibatch: Minibatch) -> tuple[Tensor, Stats]:
    mean_entropy = entropy(minibatch.policy).mean()
    return -beta * mean_entropy, {"Policy/Entropy": mean_entropy}


def hold_settled_choices(old_log_prob: Tensor, dimensions: int, minibatch: Minibatch) -> tuple[Tensor, Stats]:
    """It applies to the discrete components, which follow the `dimensions` continuous ones."""
    old = old_log_prob.index_select(0, minibatch.batch.index)
    return _SETTLED_CHOICE_WEIGHT * settled_choice_loss(minibatch.log_prob[:, dimensions:], old[:, dimensions:]), {}


def keep_steady(charge: ChangeCharge, minibatch: Minibatch) -> tuple[Tensor, Stats]:
    return charge.loss(minibatch.policy, minibatch.inputs.recent, minibatch.inputs.action_mask)


def keep_actions_in_use(weight: float, branches: tuple[int, ...], minibatch: Minibatch) -> tuple[Tensor, Stats]:
    return weight * log_barrier(minibatch.policy, minibatch.inputs.action_mask, branches).mean(), {}


def pull_toward(weight: float, magnet: Distribution, minibatch: Minibatch) -> tuple[Tensor, Stats]:
    """KL(policy || magnet), as in magnetic mirror descent (Sokota et al. 2023). `magnet` covers all rows."""
    distance = divergence(minibatch.policy, magnet.rows(minibatch.batch.index)).mean()
    return weight * distance, {"Policy/Magnet KL": distance}


def _policy_of(magnet: Actor, passes: Passes) -> Distribution:
    """Returns its policy in every step. It reads the observations through its own normaliser."""

    def policy(batch: Batch) -> Distribution:
        obs = magnet.normalizer(gather(passes.buffer.raw, batch.index))
        return Minibatch.of(magnet, batch, passes.buffer.for_actor(batch)._replace(obs=obs)).policy

    return Distribution(*passes.over_steps(policy))

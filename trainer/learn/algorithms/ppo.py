"""Proximal policy optimisation (Schulman et al. 2017).

An update values the buffer once, and then takes a gradient step on each minibatch of each epoch. The loss is a sum of
terms: the critic's, the clipped objective, and those of terms.py.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from trainer.config.settings import OnPolicyHyperparameters
from trainer.experience import Rollout
from trainer.learn.advantages import correct_for_lag, delayed_advantages, explained_variance, standardized
from trainer.learn.algorithms.critics import Valuation, ValueModel
from trainer.learn.contempt import charged
from trainer.learn.data.minibatches import Batch, normalized, to_device
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.learner import Learner, OnProgress
from trainer.learn.losses import clipped_surrogate, policy_drift
from trainer.learn.moving_average import MovingAverage
from trainer.learn.optimizer import Adam
from trainer.learn.part_pool import LossOf, Objectives, PartPool
from trainer.learn.passes import Passes
from trainer.learn.rewards.base import Stats
from trainer.learn.rewards.novelty import novelty_rewards
from trainer.learn.rewards.streams import RewardStream, learned_rewards, return_scale
from trainer.learn.schedule import Hyperparameters
from trainer.learn.setup import Setup
from trainer.learn.steering import KL, RANDOMNESS, target_kl
from trainer.learn.terms import LossTerm, Minibatch, extra_terms, keep_steady
from trainer.nets.actor import Actor
from trainer.nets.distributions import randomness
from trainer.nets.layers import Sequences

# Extra passes end at this count, or at this share of the target KL. Beyond it they fit the noise in a few rewards.
_MOST_EPOCHS, _FAR_ENOUGH = 8, 0.75

BuildCritic = Callable[[Actor, Sequence[str], torch.device], ValueModel]  # from the names of the reward signals


def clipped_objective(
    old_log_prob: Tensor, advantages: Tensor, epsilon: float, minibatch: Minibatch
) -> tuple[Tensor, Stats]:
    """PPO's own loss term. The first two are [rows, components], for the whole buffer."""
    log_ratio = minibatch.log_prob - old_log_prob.index_select(0, minibatch.batch.index)
    loss = clipped_surrogate(log_ratio, advantages.index_select(0, minibatch.batch.index), epsilon)
    kl, clip_fraction = policy_drift(log_ratio, epsilon)
    return loss, {"Losses/Policy Loss": loss, KL: kl, "Policy/Clip Fraction": clip_fraction}


class Ppo(Learner):
    def __init__(self, setup: Setup, build_critic: BuildCritic) -> None:
        super().__init__(setup)
        assert isinstance(self.settings.hyperparameters, OnPolicyHyperparameters)
        self.config = config = self.settings.hyperparameters
        self.critic = build_critic(self.actor, list(self.rewarded), self.device)
        for name, network in self.critic.networks.items():
            self.add_network(name, network)
            if name != "critic":
                self.optimizers[name] = Adam(network.named_parameters(), config.max_grad_norm)
        self.optimizers["policy"] = Adam(self.parameters_of("actor", "critic"), config.max_grad_norm)
        if config.normalize_returns:
            self.counters |= {name: torch.zeros((), dtype=torch.float64) for name in ("return_squares", "return_count")}
        self.magnet = None
        if config.magnet:
            self.magnet = deepcopy(self.actor).requires_grad_(False)
            self.add_network("magnet", self.magnet)
        self.parts = PartPool(self.spec, self.networks, self.device)

    @property
    def rows_per_update(self) -> int:
        return self.config.buffer_size

    def learn(
        self, rollout: Rollout, hyperparameters: Hyperparameters, rng: np.random.Generator, on_progress: OnProgress
    ) -> None:
        config, rate = self.config, hyperparameters.learning_rate
        self.record_stats({"Policy/Epsilon": hyperparameters.epsilon, "Policy/Beta": hyperparameters.beta})
        self.record_stats({"Policy/Learning Rate": rate * hyperparameters.policy_share})
        if config.contempt:
            self.record_stats({"Policy/Step Cost": hyperparameters.step_cost})
        if config.magnet:
            self.record_stats({"Policy/Magnet": hyperparameters.magnet})

        # The passes without gradients take about a third of an epoch.
        prepared = 1 / (1 + 3 * config.num_epoch)
        buffer = self.normalized_buffer(charged(rollout, hyperparameters.step_cost))
        passes = Passes(buffer, self.parts, config.batch_size, on_progress)
        valuation = self.evaluate(passes.reporting(0.0, prepared / 2), hyperparameters, rng)
        terms = self.loss_terms(passes.reporting(prepared / 2, prepared), valuation, hyperparameters)
        self.parts.tracing.forget()  # An update that was interrupted has left its own.

        size = max(1, config.batch_size // self.sequence_length)  # in sequences
        count = config.num_epoch * max(1, len(buffer.sequence_rows) // size)
        epochs = (batch for _ in self._epochs(hyperparameters) for batch in buffer.shuffled(size, rng))
        for done, batch in enumerate(epochs):
            on_progress(prepared + (1 - prepared) * min(1.0, done / count))
            self._step("policy", partial(self.loss, buffer, terms), batch, rate)
            if self.signals:
                self.train_signals(buffer.for_signals(batch.index), rng)

        # A network that learns apart from the actor costs as much as the actor does, and one epoch is enough for it.
        for name, loss in valuation.own_losses:
            for batch in buffer.shuffled(size, rng):
                on_progress(1.0)
                self._step(name, loss, batch, rate)
        self.parts.tracing.forget()  # The traces would keep the buffer in memory.
        self.clone_behavior(hyperparameters, rng, lambda: on_progress(1.0))
        if self.magnet and config.magnet:
            MovingAverage(self.magnet, self.actor).update(config.magnet.rate_after(self.updates))

    def values(self, obs: list[Tensor], sequences: Sequences, actions: Tensor, action_mask: Tensor) -> Tensor:
        return self.critic.values(obs, sequences, actions)

    def _epochs(self, hyperparameters: Hyperparameters) -> Iterator[int]:
        """Yields a number for each pass over the buffer. Those beyond `num_epoch` are made only in spare time."""
        done, most = 0, _MOST_EPOCHS if self.config.extra_updates else 0
        far_enough = _FAR_ENOUGH * target_kl(hyperparameters.remaining)
        while done < self.config.num_epoch or (
            done < most and self.mean_so_far(KL) < far_enough and hyperparameters.has_spare_time()
        ):
            yield done
            done += 1
        self.record_stats({"Policy/Epochs": done})

    def normalized_buffer(self, rollout: Rollout) -> OnPolicyBuffer:
        """Returns the rollout as a buffer, normalised by statistics that include its own rows."""
        buffer = OnPolicyBuffer(rollout, self.spec, self.settings, self.device)
        self.update_normalizers(buffer.raw, to_device(buffer.steps, self.device))
        buffer.normalized = normalized(buffer.raw, self.actor.normalizer)
        return buffer

    def evaluate(self, passes: Passes, hyperparameters: Hyperparameters, rng: np.random.Generator) -> Valuation:
        """Returns the buffer's values, returns and advantages, and records their statistics in the game's units."""
        rollout, steps = passes.buffer.rollout, passes.buffer.steps
        streams = list(self._reward_streams(passes.reporting(0.0, 0.0), hyperparameters, rng))
        lambd = hyperparameters.lambd or self.config.lambd
        valuation = self.critic.evaluate(passes, streams, lambd, hyperparameters.epsilon)
        if delay := self.spec.network.reaction_time:
            rewards = np.mean([stream.rewards for stream in streams], 0)
            gamma = float(np.mean([stream.gamma for stream in streams]))
            advantages = delayed_advantages(valuation.advantages, rewards, rollout.next, steps, gamma, delay)
            valuation = valuation._replace(advantages=advantages)
        episodes = np.count_nonzero(rollout.done[rollout.next[steps]])
        for k, stream in enumerate(streams):
            means = {"Value Estimate": valuation.values[steps, k].mean()}
            if valuation.baselines is not None:
                means["Baseline Estimate"] = valuation.baselines[steps, k].mean()
            if episodes:
                means["Reward"] = stream.rewards[steps].sum() / episodes
            for name, mean in means.items():
                self.record_stats({f"Policy/{stream.name.capitalize()} {name}": stream.scale * float(mean)})
        explained = explained_variance(valuation.values[steps].sum(1), valuation.returns[steps].sum(1))
        self.record_stats({"Policy/Explained Variance": explained, "Policy/Lambda": lambd})
        return valuation

    def _reward_streams(
        self, passes: Passes, hyperparameters: Hyperparameters, rng: np.random.Generator
    ) -> Iterator[RewardStream]:
        buffer = passes.buffer
        for name, settings in self.rewarded.items():
            if signal := self.signals.get(name):
                rewards = learned_rewards(signal, passes)
                yield RewardStream(name, rewards, settings.gamma, settings.strength, non_episodic=signal.non_episodic)
                continue
            rewards, scale = settings.strength * self.critic.extrinsic_rewards(buffer), 1.0
            gamma = hyperparameters.gamma or settings.gamma
            if self.config.normalize_returns:
                scale = return_scale(self.counters, buffer, rewards, gamma)
            rewards = rewards / scale
            if hyperparameters.novelty:
                rewards[buffer.steps] += hyperparameters.novelty * novelty_rewards(buffer, rng)
            self.record_stats({"Policy/Gamma": gamma, "Policy/Novelty": hyperparameters.novelty})
            yield RewardStream(name, rewards, gamma, settings.strength, scale)

    def loss_terms(self, passes: Passes, valuation: Valuation, hyperparameters: Hyperparameters) -> list[LossTerm]:
        """Returns all terms of the loss, with their targets fixed for this update."""
        buffer = passes.buffer

        def before_update(batch: Batch) -> list[Tensor]:
            now = self.minibatch(buffer, batch)
            branches, steadiness = self.spec.actions.discrete_branches, self.spec.network.steadiness
            return [now.log_prob, randomness(now.policy, now.inputs.action_mask, branches, steadiness)]

        current, spread = passes.over_steps(before_update)
        self.record_stats({RANDOMNESS: spread[:, 0].sum() / spread[:, 1].sum().clamp(min=1e-6)})
        old_log_prob, importance = correct_for_lag(buffer.log_prob, current, buffer.steps)
        advantages = np.zeros(len(buffer.rollout), np.float32)
        advantages[buffer.steps] = standardized(valuation.advantages)
        weighted = to_device(advantages, self.device)[:, None] * importance
        objective = partial(clipped_objective, old_log_prob, weighted, hyperparameters.epsilon)
        extra = extra_terms(hyperparameters, passes.reporting(1.0, 1.0), old_log_prob, self.actor, self.magnet)
        if self.change_charge:
            extra.append(partial(keep_steady, self.change_charge))
        return [valuation.loss, objective, *extra]

    def minibatch(self, buffer: OnPolicyBuffer, batch: Batch) -> Minibatch:
        return Minibatch.of(self.actor, batch, buffer.for_actor(batch))

    def loss(self, buffer: OnPolicyBuffer, terms: Sequence[LossTerm], batch: Batch) -> tuple[Tensor, Stats]:
        """Returns the sum of the terms, as a mean over the batch's rows, and all their statistics."""
        minibatch = self.minibatch(buffer, batch)
        losses, stats = zip(*(term(minibatch) for term in terms), strict=True)
        return sum(losses[1:], losses[0]), {tag: value for own in stats for tag, value in own.items()}

    def _step(self, optimizer: str, loss: LossOf, batch: Batch, rate: float) -> None:
        def objectives(part: Batch) -> Objectives:
            total, stats = loss(part)
            return [(total, self.optimizers[optimizer].parameters)], stats

        gradients, stats = self.parts.gradients(optimizer, objectives, batch)
        self.optimizers[optimizer].step(gradients, rate)
        if "Losses/Policy Loss" in stats:  # ML-Agents' curve shows its magnitude.
            loss_now = stats["Losses/Policy Loss"]
            stats = {**stats, "Losses/Policy Loss": loss_now.abs() if isinstance(loss_now, Tensor) else abs(loss_now)}
        self.record_stats(stats)

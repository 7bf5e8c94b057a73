"""Soft actor-critic with twin Q networks, for continuous, discrete and hybrid actions.

It follows Haarnoja et al. 2018 ("Algorithms and Applications": no V network, a learned temperature), and Christodoulou
2019 for discrete actions. Each branch has its own temperature, and aims at a fifth of its legal actions' entropy.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainer.config.settings import SacHyperparameters
from trainer.experience import NO_ROW, Rollout
from trainer.learn.data.minibatches import to_device
from trainer.learn.data.replay_buffer import ReplayBuffer
from trainer.learn.learner import Learner, OnProgress
from trainer.learn.losses import squared_error
from trainer.learn.moving_average import MovingAverage
from trainer.learn.optimizer import Adam
from trainer.learn.part_pool import Objectives, PartPool
from trainer.learn.rewards.base import Stats, Steps
from trainer.learn.rewards.novelty import novelty_within
from trainer.learn.rewards.streams import REWARD_COUNTERS, replay_scale
from trainer.learn.schedule import Hyperparameters
from trainer.learn.setup import Setup
from trainer.nets.actor import float_tensor
from trainer.nets.critics import QNetwork
from trainer.nets.distributions import (
    Distribution,
    action_features,
    distribution,
    flat_choices,
    gaussian_log_prob,
    most_entropy,
    tanh_correction,
)
from trainer.nets.layers import Sequences
from trainer.spec import Weights

# Few enough rows that the policy stays fresh, and enough that handing them over costs little.
_ROWS_PER_ROLLOUT = 128
_TRAINED_TEMPERATURE = 0.01
_FEWEST_STEPS_PER_UPDATE = 2  # with `extra_updates`
_SAMPLED_COLUMNS = ("continuous", "discrete", "allowed", "final")

Rows = Tensor | slice


class Sample(NamedTuple):
    """Replayed steps, and for each the row from which its target goes on."""

    columns: dict[str, Tensor]
    observations: list[Tensor]
    now: Rows  # the steps
    then: Rows  # the row after each, or up to `n_step` rows after it
    rewards: Tensor  # [steps]: the discounted sum of the game's rewards between the two
    discounts: Tensor  # [steps]: gamma to the power of the number of those rewards
    highest_value: Tensor  # that any row can have, in the game's units
    noise: Tensor  # [2, steps, dimensions]: for the policy's actions in the rows `then`, and in the steps
    sequences: Sequences | None

    @property
    def size(self) -> int:
        return len(self.rewards)

    def split(self, count: int) -> list["Sample"]:
        """Splits the steps into `count` parts, which share the columns. A sample of sequences stays whole."""
        if self.sequences or count == 1:
            return [self]
        return [self._part(*bounds) for bounds in pairwise(k * self.size // count for k in range(count + 1))]

    def _part(self, start: int, end: int) -> "Sample":
        now, then = slice(start, end), slice(self.size + start, self.size + end)
        rewards, discounts, noise = self.rewards[now], self.discounts[now], self.noise[:, now]
        return self._replace(now=now, then=then, rewards=rewards, discounts=discounts, noise=noise)

    def varying(self) -> list[Tensor]:
        own = self.rewards, self.discounts, self.highest_value, self.noise
        return [*self.columns.values(), *self.observations, *own]


class SampledAction(NamedTuple):
    policy: Distribution
    continuous: Tensor  # squashed
    probs: Tensor  # [rows, choices], adding up to one over all branches
    entropy: Tensor  # [rows, 1 + branches]: the continuous part first


def target_entropy(action_mask: Tensor, dimensions: int, branches: tuple[int, ...], steadiness: float = 0.0) -> Tensor:
    """[1 + branches], the continuous part first. Only legal actions count, or the target could be out of reach."""
    masks = action_mask.split(list(branches), 1) if branches else ()
    continuous = torch.full((), -float(dimensions), device=action_mask.device)
    return torch.stack([continuous, *(0.2 * most_entropy(legal, steadiness).mean() for legal in masks)])


def _features(
    network: Callable[[list[Tensor], Sequences | None], Tensor], obs: list[Tensor], sample: Sample, rows: Rows
) -> Tensor:
    """Returns the network's output for some of the sample's rows. With a memory it must read them all."""
    if sample.sequences:
        return network(obs, sample.sequences)[rows]
    return network([values[rows] for values in obs], None)


class Sac(Learner):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert isinstance(self.settings.hyperparameters, SacHyperparameters)
        self.config = self.settings.hyperparameters
        self.branches = self.spec.actions.discrete_branches
        self.critics = [QNetwork(self.spec, list(self.rewarded), self.config.flat_critic) for _ in range(2)]
        self.targets = [deepcopy(critic).requires_grad_(False) for critic in self.critics]
        first = torch.full((1 + len(self.branches),), log(max(self.config.init_entcoef, 1e-10)))
        self.add_network("q", nn.ModuleList(self.critics))
        self.add_network("target_q", nn.ModuleList(self.targets))
        self.add_network("temperature", nn.ParameterDict({"log": nn.Parameter(first)}))
        self.log_temperature = self.networks["temperature"].get_parameter("log")
        for name in ("actor", "q", "temperature"):
            self.optimizers[name] = Adam(self.networks[name].named_parameters())
        self.counters |= {name: torch.zeros((), dtype=torch.float64) for name in ("owed", "owed_to_signals")}
        if self.config.normalize_returns:
            self.counters |= {name: torch.zeros((), dtype=torch.float64) for name in REWARD_COUNTERS}
        self.reward_scale = torch.ones((), device=self.device)  # by which the game's rewards are divided
        self.parts = PartPool(self.spec, self.networks, self.device, traces_last=True)
        if self.signals:  # Their rewards may run a user's module, or read numbers that a trace would freeze.
            self.parts.is_parallel = False
        self.replay = ReplayBuffer(max(self.config.buffer_size, 2), self.settings.time_horizon, self.sequence_length)
        self.sequences_per_batch = max(1, self.config.batch_size // self.sequence_length)

    @property
    def rows_per_update(self) -> int:
        return _ROWS_PER_ROLLOUT

    @torch.no_grad()
    def cool_down(self) -> None:
        """Lowers the temperature for a trained policy, which the one for a new policy would make random again."""
        self.log_temperature.clamp_(max=log(_TRAINED_TEMPERATURE))

    def policy_parameters(self) -> list[Tensor]:
        """While the policy is held, its entropy cannot follow the temperature, which would then run away."""
        return [*super().policy_parameters(), self.log_temperature]

    def take_over(self, earlier: Learner) -> None:
        assert isinstance(earlier, Sac)
        super().take_over(earlier)
        self.replay.restore(earlier.replay.state())

    def replay_state(self) -> dict[str, np.ndarray] | None:
        return self.replay.state() if self.config.save_replay_buffer else None

    def restore_replay(self, state: Weights) -> None:
        self.replay.restore(state)

    def learn(
        self, rollout: Rollout, hyperparameters: Hyperparameters, rng: np.random.Generator, on_progress: OnProgress
    ) -> None:
        observations = [to_device(obs, self.device) for obs in rollout.observations]
        self.update_normalizers(observations, to_device(np.flatnonzero(rollout.is_step), self.device))
        self.replay.add(rollout)
        if self.config.normalize_returns and rollout.steps:
            rewards = (rollout.reward + rollout.group_reward)[rollout.is_step]
            self.reward_scale.fill_(replay_scale(self.counters, rewards))
        # A resumed run without its replay gathers again first, or a few rows would be fitted over and over.
        wanted = min(self.config.buffer_size, max(self.config.batch_size, self.config.buffer_init_steps))
        if self.replay.written < wanted or not len(self.replay):
            return
        rate = hyperparameters.learning_rate
        gamma = hyperparameters.gamma or self.settings.gamma
        self.record_stats({"Policy/Learning Rate": rate * hyperparameters.policy_share, "Policy/Gamma": gamma})
        self.record_stats({"Policy/Novelty": hyperparameters.novelty})
        targets = MovingAverage(self.networks["target_q"], self.networks["q"])
        due = self._take_credit("owed", rollout.steps / self.config.steps_per_update)
        most = max(due, rollout.steps // _FEWEST_STEPS_PER_UPDATE) if self.config.extra_updates else due
        done = 0
        while done < due or (done < most and hyperparameters.has_spare_time()):
            on_progress(done / due if done < due else 1.0)
            sample = self._sample(gamma, rng)
            if hyperparameters.novelty:
                sample = self._with_novelty(sample, hyperparameters.novelty, gamma)
            self._gradient_step(sample, rate)
            targets.update(self.config.tau)
            self.clone_behavior(hyperparameters, rng, lambda: None)
            done += 1
        self.record_stats({"Policy/Updates per Step": done / max(1, rollout.steps)})
        if self.signals:
            count = self._take_credit("owed_to_signals", rollout.steps / self.config.reward_signal_steps_per_update)
            for _ in range(count):
                on_progress(1.0)
                self.train_signals(self._steps(self._sample(gamma, rng)), rng)

    def values(self, obs: list[Tensor], sequences: Sequences, actions: Tensor, action_mask: Tensor) -> Tensor:
        earlier = [functional.pad(actions, (0, 0, k, 0))[: len(actions)] for k in range(1, self.spec.recent_steps + 1)]
        columns = {"allowed": action_mask, "recent": torch.cat([actions[:, :0], *earlier], 1)}
        every, nothing = slice(None), actions.new_zeros(0)
        sample = Sample(columns, obs, every, every, nothing, nothing, nothing, nothing, sequences)
        action = self._sample_action(obs, sample, every, noise=actions.new_zeros(()))
        return self._soft_value(self.critics, self._states(self.critics, obs, sample, every), action)

    def _gradient_step(self, sample: Sample, rate: float) -> None:
        rates = {"q": rate}
        moves_policy = self.optimizers["q"].steps % self.config.policy_delay == 0
        if moves_policy:
            rates |= {"actor": rate, "temperature": rate * self.config.policy_delay}
        gradients, stats = self.parts.gradients(" ".join(rates), partial(self._objectives, moves_policy), sample)
        remaining = iter(gradients)
        for name, own_rate in rates.items():
            optimizer = self.optimizers[name]
            optimizer.step([next(remaining) for _ in optimizer.parameters], own_rate)
        self.record_stats(stats)

    def _objectives(self, moves_policy: bool, sample: Sample) -> Objectives:
        """Returns the critics' loss, and if the policy moves, also the actor's and the temperature's."""
        obs = self.actor.normalizer(sample.observations)
        states = self._states(self.critics, obs, sample, sample.now)
        q_loss, stats = self.q_loss(sample, obs, states)
        losses = {"q": q_loss}
        if moves_policy:
            losses["actor"], losses["temperature"], more = self.policy_losses(sample, obs, [x.detach() for x in states])
            stats |= more
        return [(loss, self.optimizers[name].parameters) for name, loss in losses.items()], stats

    def _take_credit(self, counter: str, more: float) -> int:
        """Adds to a count of gradient steps that are due, and takes out the whole ones, which it returns."""
        whole = int(self.counters[counter].add_(more))
        self.counters[counter] -= whole
        return whole

    def _sample(self, gamma: float, rng: np.random.Generator) -> Sample:
        # A learned reward is worked out from a step and the row right after it.
        reach = self.sequence_length if self.actor.memory or self.signals else self.config.n_step
        laid_out = self.replay.sample(self.sequences_per_batch, reach, rng)
        filled, paid = laid_out != NO_ROW, self.replay.columns["reward"]
        now: Rows
        then: Rows
        if self.actor.memory:
            rows = laid_out[filled]
            places = np.flatnonzero(np.pad(filled[:, 1:], ((0, 0), (0, 1)))[filled])
            now, then = to_device(places, self.device), to_device(places + 1, self.device)
            rewards, distances = paid[rows[places]], np.ones(len(places))
            # The critics start from the actor's stored memory too: they never play, so they have none of their own.
            memory = self.replay.columns["memory"][laid_out[:, 0], : self.spec.network.memory_size]
            sequences = Sequences(to_device(memory, self.device), to_device(filled[:, filled.any(0)], self.device))
        else:
            count, distances = len(laid_out), filled[:, 1:].sum(1)
            rewards = (paid[laid_out[:, :-1]] * filled[:, 1:] * gamma ** np.arange(reach)).sum(1)
            # The steps come first, so that slices can pick them.
            rows = np.r_[laid_out[:, 0], laid_out[np.arange(count), distances]]
            now, then, sequences = slice(count), slice(count, None), None

        def column(name: str) -> Tensor:
            return to_device(self.replay.columns[name][rows], self.device)

        columns = {name: column(name) for name in _SAMPLED_COLUMNS}
        columns["recent"] = column("memory")[:, self.spec.network.memory_size :]
        observations = [float_tensor(column(f"observations.{k}")) for k in range(len(self.spec.sensors))]
        summed, discounts = (to_device(values, self.device) for values in (rewards, gamma**distances))
        highest_value = summed.new_full((), self.replay.highest_value(gamma))
        noise = rng.standard_normal((2, len(summed), self.spec.actions.continuous_size), np.float32)
        own = summed, discounts, highest_value, to_device(noise, self.device)
        return Sample(columns, observations, now, then, *own, sequences)

    def _with_novelty(self, sample: Sample, weight: float, gamma: float) -> Sample:
        """Pays for where each step leads. `weight` is in the units of a return, and the sample is in the game's."""
        outcomes = self.actor.normalizer([obs[sample.then] for obs in sample.observations])
        paid = weight * self.reward_scale * novelty_within(outcomes)
        highest_value = sample.highest_value + paid.max() / max(1 - gamma, 1e-6)
        return sample._replace(rewards=sample.rewards + paid, highest_value=highest_value)

    def _steps(self, sample: Sample) -> Steps:
        now, columns = sample.now, sample.columns
        sent = self.spec.steadied(columns["continuous"][now].tanh(), columns["recent"][now])
        actions = action_features(sent, columns["discrete"][now], self.branches)
        before, after = ([obs[rows] for obs in sample.observations] for rows in (now, sample.then))
        return Steps(before, after, actions, columns["final"][sample.then])

    def q_loss(self, sample: Sample, obs: list[Tensor], states: list[Tensor]) -> tuple[Tensor, Stats]:
        """Returns (Q - target)^2 / 2, summed over the critics, whose `states` these are."""
        with torch.no_grad():
            next_action = self._sample_action(obs, sample, sample.then, sample.noise[0])
            next_q = self._soft_value(self.targets, self._states(self.targets, obs, sample, sample.then), next_action)
            target = torch.stack([self._target(name, sample, next_q[:, k]) for k, name in enumerate(self.rewarded)], 1)
        sent, discrete = sample.columns["continuous"][sample.now].tanh(), sample.columns["discrete"][sample.now]
        first, second = (
            0.5 * squared_error(self._taken(critic(state, sent), discrete), target)
            for critic, state in zip(self.critics, states, strict=True)
        )
        return first + second, {"Losses/Q1 Loss": first, "Losses/Q2 Loss": second}

    def policy_losses(self, sample: Sample, obs: list[Tensor], states: list[Tensor]) -> tuple[Tensor, Tensor, Stats]:
        """Returns the actor's loss, -(min(Q1, Q2) + alpha * H), and the temperature's, log(alpha) * (H - target).

        H is the policy's entropy. The arguments are those of `q_loss`.
        """
        action = self._sample_action(obs, sample, sample.now, sample.noise[1])
        value = self._soft_value(self.critics, states, action)
        entropy, temperature = action.entropy.detach().mean(0), self.log_temperature.detach().exp()
        allowed = sample.columns["allowed"][sample.now]
        entropy_gap = entropy - target_entropy(allowed, *self.spec.actions, self.spec.network.steadiness)
        loss = -value.mean()
        stats = {"Losses/Policy Loss": loss, "Policy/Entropy": entropy.sum()}
        for name, mean in zip(self.rewarded, value.detach().mean(0), strict=True):
            stats[f"Policy/{name.capitalize()} Value"] = mean * self.reward_scale if name == "extrinsic" else mean
        stats["Policy/Continuous Entropy Coeff"] = temperature[0]
        if self.branches:
            stats["Policy/Discrete Entropy Coeff"] = temperature[1:].mean()
        if self.change_charge:
            charged, changes = self.change_charge.loss(action.policy, sample.columns["recent"][sample.now], allowed)
            loss, stats = loss + charged, stats | dict(changes)
        return loss, (self.log_temperature * entropy_gap).sum(), stats

    @staticmethod
    def _states(networks: list[QNetwork], obs: list[Tensor], sample: Sample, rows: Rows) -> list[Tensor]:
        recent = sample.columns["recent"][rows]
        return [network.before_action(_features(network.state, obs, sample, rows), recent) for network in networks]

    def _taken(self, q: Tensor, discrete: Tensor) -> Tensor:
        """Returns [steps, signals]: the mean over branches of the chosen Q-values, of [steps, signals, choices]."""
        if not self.branches:
            return q.squeeze(2)
        chosen = flat_choices(discrete, self.branches)[:, None].expand(-1, len(self.rewarded), -1)
        return q.gather(2, chosen).mean(2)

    def _target(self, name: str, sample: Sample, next_value: Tensor) -> Tensor:
        """Returns [steps]: the rewards, plus the discounted value of the row `then`, which is 0 if it is terminal."""
        settings, goes_on = self.rewarded[name], ~sample.columns["final"][sample.then]
        if signal := self.signals.get(name):
            return signal.reward(self._steps(sample)) + settings.gamma * (goes_on | signal.non_episodic) * next_value
        scale = settings.strength / self.reward_scale
        if self.config.normalize_returns and settings.strength > 0:
            # With a long horizon an overestimate fades slowly, and until then the agent shuns a goal that ends play.
            next_value = next_value.clamp(max=scale * sample.highest_value)
        return scale * sample.rewards + sample.discounts * goes_on * next_value

    def _sample_action(self, obs: list[Tensor], sample: Sample, rows: Rows, noise: Tensor) -> SampledAction:
        heads = self.actor.heads(_features(self.actor.features, obs, sample, rows), sample.columns["recent"][rows])
        policy = distribution(heads, sample.columns["allowed"][rows], *self.spec.actions)
        raw = policy.mean + noise * policy.log_sigma.exp()
        neg_log_prob = (tanh_correction(raw) - gaussian_log_prob(policy.mean, policy.log_sigma, raw)).sum(1)[:, None]
        if not self.branches:
            return SampledAction(policy, raw.tanh(), torch.ones_like(neg_log_prob), neg_log_prob)
        probs = policy.log_probs.exp()
        branches = [-part.sum(1, keepdim=True) for part in (probs * policy.log_probs).split(list(self.branches), 1)]
        return SampledAction(policy, raw.tanh(), probs / len(self.branches), torch.cat([neg_log_prob, *branches], 1))

    def _soft_value(self, networks: list[QNetwork], states: list[Tensor], action: SampledAction) -> Tensor:
        """[rows, signals]: the lower Q, exactly averaged over discrete choices, plus the entropy bonus."""
        first, second = (network(state, action.continuous) for network, state in zip(networks, states, strict=True))
        bonus = action.entropy @ self.log_temperature.detach().exp()
        return (torch.minimum(first, second) * action.probs[:, None]).sum(2) + bonus[:, None]

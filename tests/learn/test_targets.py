"""What the learners aim at, from real rollouts, against values worked out here."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.harness.loop import Loop, batch, new_learner, scene, update
from tests.harness.toys import Cue, Toy
from trainer.learn.algorithms.sac import target_entropy
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.passes import Passes
from trainer.learn.schedule import Hyperparameters
from trainer.spec import StepBatch

SMALL = {"batch_size": 32, "buffer_size": 60}
NETWORK = {"hidden_units": 6, "num_layers": 1}


class TimeLimit(Toy):
    """One decision, which pays 1. The episodes of odd agents are interrupted, and the others end."""

    def __init__(self):
        super().__init__(scene((1,)))
        self.odd = np.arange(self.agents) % 2 == 1

    def begin(self):
        pass

    def view(self):
        return [self.odd[:, None]]

    def step(self, continuous, discrete):
        return StepBatch.join([self.report(reward=1, done=True, interrupted=self.odd), self.reset()])


def make_constant(head, value):
    head.weight.data.zero_()
    head.bias.data.fill_(value)


def targets_of(learner, rollout):
    """Returns the steps, and what the clipped objective and the critic are given."""
    buffer = OnPolicyBuffer(rollout, learner.spec, learner.settings, learner.device)
    passes = Passes(buffer, learner.parts, 32, lambda done: None)
    valuation = learner.evaluate(passes, Hyperparameters(0.0, epsilon=0.2), np.random.default_rng(0))
    log_prob, advantage, _ = learner.loss_terms(passes, valuation, Hyperparameters(0.0))[1].args
    return buffer.steps, SimpleNamespace(
        returns=torch.tensor(valuation.returns), log_prob=log_prob, advantage=advantage
    )


@pytest.mark.parametrize("kind", ["ppo", "poca"])
def test_only_an_interrupted_episode_adds_its_last_value_to_the_return(kind):
    game = TimeLimit()
    learner = new_learner(game.spec, trainer_type=kind, hyperparameters=SMALL, network_settings=NETWORK)
    make_constant(learner.networks["critic"].head, 5)
    rollout = Loop(game, learner).gather()
    steps, targets = targets_of(learner, rollout)
    interrupted = rollout.observations[0][steps, 0]
    assert targets.returns[steps, 0].numpy() == pytest.approx(1 + 0.99 * 5 * interrupted)


def test_sac_adds_the_soft_value_only_after_an_interruption():
    """With constant Q networks, the loss gives the targets away."""
    game = TimeLimit()
    settings = {"batch_size": 4096, "buffer_size": 4096, "learning_rate": 0, "init_entcoef": 0.5, "tau": 0.0001}
    learner = new_learner(game.spec, trainer_type="sac", hyperparameters=settings, network_settings=NETWORK)
    for network, value in zip([*learner.critics, *learner.targets], (0, 0, 5, 7), strict=True):
        make_constant(network.head, value)
    make_constant(learner.actor.logits, 0)
    loop = Loop(game, learner)
    while learner.replay.written < 4096:
        learner.replay.add(loop.gather())
    rollout = loop.gather()
    rollout.is_step[np.flatnonzero(rollout.is_step)[1:]] = False  # One step pays for one gradient step.
    stats = update(learner, rollout, 0)
    soft_value = 5 + 0.5 * np.log(2)
    assert stats["Losses/Q1 Loss"] == pytest.approx(0.5 * (1**2 + (1 + 0.99 * soft_value) ** 2) / 2, rel=0.05)
    assert stats["Losses/Policy Loss"] == pytest.approx(-0.5 * np.log(2), rel=1e-4)


def test_rows_of_an_older_policy_are_weighed_by_their_likelihood_ratio_up_to_two():
    game = Cue()
    learner = new_learner(game.spec, hyperparameters=SMALL, network_settings=NETWORK)
    rollout = Loop(game, learner).gather()
    steps, fresh = targets_of(learner, rollout)
    ratios = np.resize([0.25, 1.5, 8], len(steps))
    rollout.log_prob[steps, 0] -= np.log(ratios)
    weights = (targets_of(learner, rollout)[1].advantage / fresh.advantage)[steps, 0]
    assert weights.numpy() == pytest.approx(np.minimum(ratios, 2), rel=1e-4)


@pytest.mark.parametrize(("kl", "is_stale"), [(0.015, False), (0.025, True)])
def test_after_a_large_update_the_ratio_is_clipped_around_the_policy_that_played(kl, is_stale):
    game = Cue()
    learner = new_learner(game.spec, hyperparameters=SMALL, network_settings=NETWORK)
    rollout = Loop(game, learner).gather()
    steps, fresh = targets_of(learner, rollout)
    rollout.log_prob += kl
    lagged = targets_of(learner, rollout)[1]
    assert (lagged.log_prob - fresh.log_prob)[steps].numpy() == pytest.approx(kl * is_stale, abs=1e-5)
    assert (lagged.advantage / fresh.advantage)[steps].numpy() == pytest.approx(np.exp(-kl * (not is_stale)), abs=1e-5)


class Outlived(Toy):
    """The first of each pair dies after one decision. Its mate plays on, and the group is paid 1 at each step."""

    agents = 64

    def __init__(self):
        super().__init__(scene((1,)))
        self.first = np.arange(self.agents) % 2 == 0

    def report(self, who, **columns):
        rows = np.flatnonzero(who)
        return batch([np.zeros((len(rows), 1))], rows, group=1 + rows // 2, **columns)

    def reset(self):
        self.tick = 0
        return self.report(np.ones(self.agents))

    def step(self, continuous, discrete):
        self.tick += 1
        dead = [self.report(self.first, done=True)] if self.tick == 1 else []
        return StepBatch.join([*dead, self.report(~self.first, group_reward=1)])


def test_a_dead_agent_takes_the_return_of_a_survivor_whose_segment_is_still_open():
    game = Outlived()
    learner = new_learner(game.spec, trainer_type="poca", hyperparameters=SMALL, network_settings=NETWORK)
    make_constant(learner.networks["critic"].head, 0)
    loop = Loop(game, learner)
    loop.play(4)
    rollout = loop.take()
    steps, targets = targets_of(learner, rollout)
    assert len(steps) == 32
    assert targets.returns[steps, 0].numpy() == pytest.approx(1 + 0.99 * 0.95 + (0.99 * 0.95) ** 2)


def test_sacs_target_entropy_counts_only_legal_actions():
    mask = torch.tensor([[1, 1, 0, 0, 1, 0], [1, 1, 1, 1, 0, 0]], dtype=torch.bool)
    assert target_entropy(mask, 3, (4, 2)).tolist() == pytest.approx([-3, 0.1 * (np.log(2) + np.log(4)), 0])


class FewLegal(Cue):
    def __init__(self):
        super().__init__(scene((3,), branches=(54,)))

    def report(self, **columns):
        return super().report(action_mask=np.tile(np.arange(54) < 2, (self.agents, 1)), **columns)


def test_sac_learns_and_its_temperature_falls_where_two_of_many_actions_are_legal():
    game = FewLegal()
    settings = {"batch_size": 32, "buffer_size": 1000, "learning_rate": 0.02, "steps_per_update": 4}
    learner = new_learner(game.spec, trainer_type="sac", hyperparameters=settings, network_settings=NETWORK)
    assert Loop(game, learner).train(1500)["Policy/Discrete Entropy Coeff"] < 0.6
    assert game.mark > 0.85


def test_normalised_returns_make_an_update_the_same_at_any_scale_of_reward():
    def updated(strength):
        settings = {"hyperparameters": SMALL | {"normalize_returns": True}, "network_settings": NETWORK}
        learner = new_learner(Cue().spec, reward_signals={"extrinsic": {"strength": strength}}, **settings)
        Loop(Cue(), learner).train(200)
        return learner.state()["critic.head.weight"]

    assert updated(0.001) == pytest.approx(updated(1000), abs=1e-5)


def test_a_first_reward_after_a_long_drought_is_scaled_to_at_most_ten():
    game = Cue(paid=False)
    learner = new_learner(game.spec, hyperparameters=SMALL | {"normalize_returns": True}, network_settings=NETWORK)
    learner.counters["return_count"] += 100_000
    rollout = Loop(game, learner).gather()
    rollout.reward[np.flatnonzero(rollout.is_step)[0]] = 0.01
    assert targets_of(learner, rollout)[1].returns.max() == pytest.approx(10)

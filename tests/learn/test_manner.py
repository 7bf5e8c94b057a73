"""`reaction_time` and `steadiness`, in training and in the export."""

import numpy as np
import pytest
import torch

from tests.harness.loop import Loop, batch, new_learner, scene
from trainer.experience import Transitions
from trainer.export.model import unity_model
from trainer.learn.advantages import delayed_advantages
from trainer.rollout.policies import UnityModelPolicy
from trainer.rollout.sampler import Sampler

AGENTS = 32
FAST = {"batch_size": 128, "buffer_size": 512, "learning_rate": 0.003}
ALGORITHMS = {
    "ppo": {"hyperparameters": FAST},
    "poca": {"trainer_type": "poca", "hyperparameters": FAST},
    "sac": {
        "trainer_type": "sac",
        "hyperparameters": {"batch_size": 64, "steps_per_update": 16, "learning_rate": 0.003, "init_entcoef": 0.05},
    },
}


class Chase:
    """Pays for naming a cue that moves in about every other decision. Episodes end out of step with each other."""

    def __init__(self, length=50):
        self.rng, self.length = np.random.default_rng(0), length
        self.cues, self.clock = self.rng.integers(3, size=AGENTS), np.arange(AGENTS) % length
        self.mask = np.ones((AGENTS, 3), bool)

    def reset(self):
        return batch([np.eye(3)[self.cues]], action_mask=self.mask)

    def step(self, continuous, discrete):
        reward = discrete[:, 0] == self.cues
        self.cues = np.where(self.rng.random(AGENTS) < 0.75, self.rng.integers(3, size=AGENTS), self.cues)
        self.clock = (self.clock + 1) % self.length
        agents = np.r_[np.flatnonzero(self.clock == 0), np.arange(AGENTS)]
        done = np.arange(len(agents)) < len(agents) - AGENTS
        columns = {"done": done, "interrupted": done, "reward": reward[agents], "action_mask": self.mask[agents]}
        return batch([np.eye(3)[self.cues[agents]]], agents, **columns)


def exported_play(learner, deterministic, decisions=200):
    """Returns the share of decisions that change the choice, and of those that name the cue."""
    policy = UnityModelPolicy("it", unity_model(learner.actor), deterministic, np.random.default_rng(0))
    game, memory = Chase(length=10_000), np.zeros((AGENTS, policy.memory_size), np.float32)
    steps, choices, right = game.reset(), [], []
    for _ in range(decisions):
        continuous, discrete, memory = policy.act(steps.observations, steps.action_mask, memory)
        choices.append(discrete[:, 0])
        right.append(discrete[:, 0] == game.cues)
        steps = game.step(continuous, discrete)
    return np.mean(np.diff(choices, axis=0) != 0), np.mean(right)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_game_that_pays_for_changing_gets_no_more_changes_than_allowed_and_they_are_well_spent(algorithm):
    given = {
        "steadiness": 0.8,
        "network_settings": {"hidden_units": 32},
        "reward_signals": {"extrinsic": {"gamma": 0.5}},
    }
    learner = new_learner(scene((3,), branches=(3,)), **given, **ALGORITHMS[algorithm])
    Loop(Chase(), learner).train(25_000)
    for deterministic in (False, True):
        changes, right = exported_play(learner, deterministic)
        assert 0.1 < changes < 0.21
        assert right > 0.48  # where chance has a third


@pytest.mark.parametrize("memory", [None, {"memory_size": 8, "sequence_length": 4}])
@pytest.mark.parametrize("given", [{"reaction_time": 3}, {"steadiness": 0.7}, {"reaction_time": 2, "steadiness": 0.7}])
def test_the_export_acts_as_the_policy_does_in_training(given, memory):
    branches = () if "steadiness" in given else (3,)  # Steady choices have their own deterministic rule.
    spec = scene((3,), (1, 20, 20), continuous=2, branches=branches)
    learner = new_learner(spec, **given, network_settings={"hidden_units": 16, "memory": memory})
    with torch.no_grad():
        learner.actor.recall.output.weight.normal_()
    rng, mask = np.random.default_rng(0), np.ones((4, sum(branches)), bool)

    class Noise:
        def reset(self):
            return batch([rng.normal(size=(4, 3)), rng.random((4, 1, 20, 20))], action_mask=mask)

    loop = Loop(Noise(), learner)
    loop._sampler = Sampler(spec.action_spec, False, True, rng)
    loop.publish()
    exported = UnityModelPolicy("it", unity_model(learner.actor), True, rng)
    state = np.zeros((4, exported.memory_size), np.float32)
    for decision in range(20):
        if decision == 9:
            loop.runner.act(batch(Noise().reset().observations, action_mask=mask, done=True)).record()
            state[:] = 0
        steps = Noise().reset()
        trained = loop.runner.act(steps)
        trained.record()
        continuous, discrete, state = exported.act(steps.observations, mask, state)
        np.testing.assert_allclose(continuous, trained.continuous, atol=1e-4)
        np.testing.assert_array_equal(discrete, trained.discrete)


def test_rows_hold_what_was_seen_earlier_in_the_same_episode_and_the_present_mask():
    class Clock(Chase):
        """Shows the agent's age, and forbids one choice by it."""

        def step(self, continuous, discrete):
            steps = super().step(continuous, discrete)
            self.ages = getattr(self, "ages", np.zeros(AGENTS, int)) + 1
            ended = self.ages[self.clock == 0]
            self.ages[self.clock == 0] = 0
            ages = np.r_[ended, self.ages]
            steps.observations[0][:], steps.action_mask[:, 2] = ages[:, None], ages % 2 == 0
            return steps

        def reset(self):
            return batch([np.zeros((AGENTS, 3))], choices=3)

    rollout = Loop(
        Clock(length=7), new_learner(scene((3,), branches=(3,)), reaction_time=2, hyperparameters=FAST)
    ).gather()
    assert rollout.done.any()
    np.testing.assert_array_equal(rollout.observations[0][:, 0], np.maximum(rollout.step_index - 2, 0))
    np.testing.assert_array_equal(rollout.action_mask[:, 2], rollout.step_index % 2 == 0)


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_continuous_action_moves_by_at_most_its_free_share_of_the_range(deterministic):
    learner = new_learner(scene((3,), continuous=2, branches=()), steadiness=0.9)
    with torch.no_grad():
        learner.actor.mean.weight *= 1000
    rng = np.random.default_rng(0)
    policy = UnityModelPolicy("it", unity_model(learner.actor), deterministic, rng)
    memory, sent = np.zeros((8, policy.memory_size), np.float32), []
    for _ in range(50):
        continuous, _, memory = policy.act([rng.normal(size=(8, 3)).astype(np.float32)], np.ones((8, 0), bool), memory)
        sent.append(continuous)
    assert 0.1 < abs(np.diff(sent, axis=0)).max() <= 0.2


def test_a_late_agents_action_is_credited_from_the_row_that_shows_its_moment():
    # Two agents in turns: one has rows 0, 2, 4, 6 and its end in row 8, and the other 1, 3, 5 and its end in row 7.
    following = np.array([2, 3, 4, 5, 6, 7, 8, -1, -1])
    rewards = np.array([1.0, 0, 4, 0, 0, 9, 9, 0, 0])
    advantages = np.array([10.0, 20, 30, 40, 50, 60, 70])
    found = delayed_advantages(advantages, rewards, following, np.arange(7), gamma=0.5, delay=2)
    mean_pay = (3 + 0 + 4) / 3
    expected = [3 - mean_pay + 50 / 4, 0 - mean_pay + 60 / 4, 4 - mean_pay + 70 / 4, 40, 50, 60, 70]
    assert found == pytest.approx(expected)
    assert delayed_advantages(advantages, rewards, following, np.arange(7), 0.5, delay=5) == pytest.approx(advantages)


def test_demonstrations_are_delayed_within_each_episode():
    last, nothing = np.array([0, 0, 0, 1, 0, 0], bool), np.zeros((6, 0))
    delayed = Transitions([np.arange(6)], nothing, nothing, last, last).delayed(2)
    assert delayed.observations[0].tolist() == [0, 0, 0, 1, 4, 4]

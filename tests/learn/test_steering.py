"""Hyperparameters that follow what a run measures."""

import json

import numpy as np
import pytest

from tests.harness.loop import Loop, batch, behavior_settings, new_learner, scene
from tests.harness.toys import Cue, Toy
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.rewards.novelty import novelty_rewards
from trainer.learn.schedule import Hyperparameters, Schedule
from trainer.learn.steering import KL, RANDOMNESS, Steering
from trainer.spec import StepBatch

SPEC = scene((1,))
STEERED = {"steered": ["learning_rate", "beta", "lambd", "gamma"], "novelty": 0.03, "beta": 0.04, "settling": 0.02}


class Walk(Toy):
    """Each step pays `pay(rng, agents)`. Agent 0 stands far from the others."""

    def __init__(self, length, pay):
        super().__init__(SPEC)
        self.length, self.pay = length, pay

    def begin(self):
        pass

    def view(self):
        return [self.rng.normal(size=(self.agents, 1)) * np.where(np.arange(self.agents), 1, 100)[:, None]]

    def advance(self, choice):
        return self.pay(self.rng, self.agents)


class Race(Walk):
    """Every step costs the same, and only ending early shows success."""

    def step(self, continuous, discrete):
        done = self.rng.random(self.agents) < 0.05
        starts = batch([self.view()[0][done]], agent=np.flatnonzero(done))
        return StepBatch.join([self.report(reward=-1, done=done), starts])


def never(rng, agents):
    return -1


def always(rng, agents):
    return rng.normal(size=agents)


def played(game, rows=8000):
    learner = new_learner(SPEC, hyperparameters={"buffer_size": rows})
    return learner, Loop(game, learner).gather()


def after(game, rows=8000):
    schedule = Schedule(behavior_settings(max_steps=1000, hyperparameters=STEERED))
    schedule.observe_play(played(game, rows)[1])
    return schedule


@pytest.mark.parametrize(("length", "gamma"), [(5, 0.99), (125, 0.996), (600, 0.999)])
def test_the_horizon_is_two_episodes_within_limits(length, gamma):
    assert after(Walk(length, never), 32 * length + 50).hyperparameters(0, 1).gamma == pytest.approx(gamma)


def test_a_game_without_episodes_has_the_shortest_horizon():
    assert after(Walk(10**6, never)).hyperparameters(0, 1).gamma == pytest.approx(0.99)


class Sloped(Walk):
    """Pays noise, and `gain` more after an episode's first 100 steps."""

    def __init__(self, gain):
        super().__init__(500, always)
        self.gain, self.clock = gain, 0

    def advance(self, choice):
        self.clock = self.clock % 500 + 1
        return super().advance(choice) + self.gain * (self.clock > 100)


def rare_prize(rng, agents):
    return 100.0 * (rng.random(agents) < 0.003)


@pytest.mark.parametrize(
    ("game", "gamma"),
    [(Sloped(1.0), 0.99), (Sloped(0.0), 0.999), (Sloped(-1.0), 0.999), (Walk(500, rare_prize), 0.999)],
)
def test_the_horizon_is_short_only_where_later_rewards_beat_the_opening_ones(game, gamma):
    schedule, rollout = after(Walk(500, never), 17_000), played(game, 17_000)[1]
    for _ in range(8):
        schedule.observe_play(rollout)
    assert schedule.hyperparameters(0, 1).gamma == pytest.approx(gamma, abs=2e-4)


def test_novelty_is_paid_only_while_rewards_are_not_found_and_never_at_the_end():
    lost = after(Walk(50, never))
    assert [lost.hyperparameters(step, 1).novelty for step in (0, 500, 750)] == pytest.approx([0.03, 0.015, 0])
    assert after(Walk(50, always)).hyperparameters(0, 1).novelty == 0
    assert after(Race(0, never)).hyperparameters(0, 1).novelty == 0


def test_novelty_does_not_come_back_when_every_episode_earns_the_same_again():
    schedule = after(Walk(50, always))
    for _ in range(60):
        schedule.steering.observe_play(played(Walk(50, never), 1500)[1])
    assert schedule.hyperparameters(0, 1).novelty == 0


def test_novelty_pays_for_remote_observations_and_nothing_on_average():
    learner, rollout = played(Walk(10, never), 600)
    buffer = OnPolicyBuffer(rollout, learner.spec, learner.settings, learner.device)
    rewards = novelty_rewards(buffer, np.random.default_rng(0))
    is_remote = abs(rollout.observations[0][rollout.next[buffer.steps], 0]) > 20
    assert rewards[is_remote].min() > 1 > abs(np.median(rewards))
    assert rewards.mean() == pytest.approx(0, abs=1e-5)


def test_lambda_falls_only_where_rewards_are_dense_and_the_horizon_is_short():
    games = Walk(10, always), Walk(10, never), Walk(500, always)
    lambdas = [after(game, 17_000).hyperparameters(0, 1).lambd for game in games]
    assert lambdas == pytest.approx([0.71, 0.95, 0.95], abs=0.01)


@pytest.mark.parametrize(("kl_at_full_rate", "share"), [(0.001, 1.0), (0.032, 0.5), (0.128, 0.25)])
def test_the_rate_settles_where_the_policy_moves_by_its_target(kl_at_full_rate, share):
    steering = Steering()
    for _ in range(50):
        steering.observe_update({KL: kl_at_full_rate * steering.rate_share**2}, remaining=1.0)
    assert steering.rate_share == pytest.approx(share, rel=0.01)


@pytest.mark.parametrize("kl", [-1e-8, 0.0, 1e-13])
def test_a_policy_that_stood_still_leaves_the_rate_alone(kl):
    steering = Steering()
    steering.observe_update({KL: kl}, remaining=1.0)
    assert steering == Steering()


def settled(remaining):
    """Returns the randomness and beta of a policy that drifts toward 0.4 with no bonus, and toward 1 with all of it."""
    steering, randomness = Steering(), 1.0
    for _ in range(300):
        randomness += 0.1 * (0.4 + 15 * steering.beta(0.04, 0.02) - randomness)
        steering.observe_update({RANDOMNESS: randomness}, remaining)
    return randomness, steering.beta(0.04, 0.02)


def test_the_bonus_settles_where_the_randomness_meets_its_target():
    assert settled(remaining=0.729) == pytest.approx((0.9, 0.5 / 15), rel=0.01)


def test_only_a_policy_that_is_too_random_late_in_the_run_pays_a_penalty():
    assert settled(remaining=0.01) == pytest.approx((0.111, -0.0193), rel=0.01)
    for randomness, remaining in ((1.0, 0.9), (0.1, 0.3)):
        steering = Steering()
        steering.observe_update({RANDOMNESS: randomness}, remaining)
        assert steering.beta(0.04, 0.02) >= 0


class Fight(Walk):
    """Pays 1 or -1 at its end, and smooth shaping of some size on the way."""

    def __init__(self, length, shaping=0.0):
        super().__init__(length, never)
        self.shaping, self.clock = shaping, 0

    def advance(self, choice):
        self.clock = self.clock % self.length + 1
        result = self.rng.choice([-1, 1], self.agents) * (self.clock == self.length)
        return result + self.shaping * np.sin(self.clock / 20)


@pytest.mark.parametrize(
    ("game", "mixing"), [(Fight(2), 1), (Walk(200, always), 1), (Fight(100), 0), (Fight(100, shaping=0.3), 0)]
)
def test_the_magnet_replaces_the_penalty_only_where_single_moves_are_gambles(game, mixing):
    given = STEERED | {"steered": ["beta", "magnet"], "magnet": {"strength": 0.3}}
    schedule = Schedule(behavior_settings(max_steps=1000, hyperparameters=given))
    schedule.observe_play(played(game)[1])
    schedule.steering.observe_update({RANDOMNESS: 0.5}, remaining=0.01)
    values = schedule.hyperparameters(990, 1)
    assert (values.magnet, values.beta) == pytest.approx((0.3 * mixing, -0.02 * (1 - mixing)), abs=1e-3)


def test_a_restored_schedule_goes_on_where_it_was():
    schedule = after(Walk(125, always))
    schedule.steering.observe_update({KL: 0.1, RANDOMNESS: 0.6}, remaining=1.0)
    restored = Schedule.restored(schedule.settings, json.loads(json.dumps(schedule.state())))
    assert restored.hyperparameters(9, 1) == schedule.hyperparameters(9, 1)
    assert restored.hyperparameters(9, 1) != Schedule(schedule.settings).hyperparameters(9, 1)


def test_keys_that_are_not_steered_keep_to_their_schedules():
    steered, settings = after(Walk(125, always)), behavior_settings()
    steered.steering.observe_update({KL: 0.1, RANDOMNESS: 1.0}, remaining=1.0)
    plain = Schedule(settings, steering=steered.steering)
    assert plain.hyperparameters(9, 1) == Schedule(settings).hyperparameters(9, 1)


@pytest.mark.parametrize(
    ("extra", "spare", "rate", "epochs"), [(False, 9, 0, 3), (True, 2, 0, 5), (True, 9, 0, 8), (True, 9, 0.1, 3)]
)
def test_extra_passes_need_spare_time_and_a_policy_that_has_not_moved_far(extra, spare, rate, epochs):
    game, answers = Cue(), iter([True] * spare)
    learner = new_learner(game.spec, hyperparameters={"buffer_size": 100, "batch_size": 32, "extra_updates": extra})
    given = Hyperparameters(rate, epsilon=0.2, has_spare_time=lambda: next(answers, False))
    assert learner.update(Loop(game, learner).gather(), given)["Policy/Epochs"] == epochs

"""SAC's scale of rewards, and its use of spare time."""

import numpy as np
import pytest
import torch

from tests.harness.loop import Loop, new_learner, scene
from tests.harness.toys import Cue, Toy
from trainer.learn.schedule import Hyperparameters

CONTINUOUS = scene((3,), continuous=1, branches=())


def sac(spec=CONTINUOUS, **hyperparameters):
    given = {"batch_size": 32, "steps_per_update": 16, **hyperparameters}
    return new_learner(spec, trainer_type="sac", hyperparameters=given, network_settings={"hidden_units": 16})


def test_normalised_returns_make_it_learn_the_same_at_any_scale_of_reward():
    def updated(scale):
        learner = sac(normalize_returns=True)
        Loop(Cue(CONTINUOUS, paid=scale), learner).train(500)
        return learner.state()["q.0.head.weight"]

    assert updated(0.001) == pytest.approx(updated(1000), abs=1e-4)


@pytest.mark.parametrize(("extra", "spare", "taken"), [(False, 99, 10), (True, 0, 10), (True, 7, 17), (True, 99, 80)])
def test_extra_updates_last_while_there_is_time_and_up_to_a_limit(extra, spare, taken):
    learner, answers = sac(extra_updates=extra), iter([True] * spare)
    rollout = Loop(Cue(CONTINUOUS), learner).gather()
    assert rollout.steps == 160
    learner.update(rollout, Hyperparameters(1e-3, has_spare_time=lambda: next(answers, False)))
    assert learner.state()["adam.q.steps"] == taken


def half_frozen(sensors):
    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.frozen, self.trained = torch.nn.Linear(3, 5).requires_grad_(False), torch.nn.Linear(5, 4)

        def forward(self, observations):
            return self.trained(self.frozen(observations[0]))

    return Encoder()


def test_the_targets_follow_critics_whose_own_encoder_is_partly_frozen():
    network = {"hidden_units": 16, "encoder": {"factory": f"{__name__}:half_frozen"}}
    given = {"batch_size": 32, "steps_per_update": 16, "tau": 1.0}
    learner = new_learner(CONTINUOUS, trainer_type="sac", hyperparameters=given, network_settings=network)
    before = learner.state()["target_q.0.head.weight"]
    Loop(Cue(CONTINUOUS), learner).train(200)
    state = learner.state()
    assert (state["target_q.0.head.weight"] != before).any()
    assert state["target_q.0.head.weight"] == pytest.approx(state["q.0.head.weight"])


def test_a_target_adds_up_the_rewards_of_n_steps_and_stops_at_an_episodes_end():
    learner = sac(n_step=3, batch_size=200)
    rollout = Loop(Cue(CONTINUOUS, delay=4), learner).gather()
    rollout.reward[:] = 1
    rollout.observations[0][:, 0] = rollout.step_index
    learner.replay.add(rollout)
    sample = learner._sample(0.5, np.random.default_rng(0))
    now, then = (sample.observations[0][rows, 0].tolist() for rows in (sample.now, sample.then))
    ends = sample.columns["final"][sample.then].tolist()
    assert set(zip(now, then, sample.rewards.tolist(), sample.discounts.tolist(), ends, strict=True)) == {
        (0, 3, 1.75, 0.125, False),
        (1, 4, 1.75, 0.125, False),
        (2, 5, 1.75, 0.125, True),
        (3, 5, 1.5, 0.25, True),
        (4, 5, 1.0, 0.5, True),
    }


def test_the_policy_takes_one_step_for_several_of_the_critics():
    learner = sac(policy_delay=2)
    Loop(Cue(CONTINUOUS), learner).train(160)
    assert [learner.state()[f"adam.{name}.steps"] for name in ("q", "actor")] == [10, 5]


def test_it_learns_with_a_flat_critic():
    learner, game = sac(flat_critic=True, learning_rate=0.01, init_entcoef=0.02, steps_per_update=8), Cue(CONTINUOUS)
    Loop(game, learner).train(2500)
    assert not [name for name in learner.state() if name.startswith("q.0.body.layers")]
    assert game.mark > 0.9


def test_no_target_exceeds_what_the_rewards_so_far_allow():
    learner = sac(normalize_returns=True)
    learner.replay.add(Loop(Cue(CONTINUOUS, delay=4, paid=7), learner).gather())
    sample = learner._sample(0.5, np.random.default_rng(0))
    targets = learner._target("extrinsic", sample, torch.full((32,), 1000.0))
    assert set(targets[~sample.columns["final"][sample.then]].tolist()) == {0.5 * 7}


@pytest.mark.parametrize(("novelty", "lowest", "highest"), [(0.0, -0.1, 0.1), (0.5, 0.3, 3.0)])
def test_novelty_makes_a_step_toward_a_remote_observation_worth_more(novelty, lowest, highest):
    class Outskirts(Toy):
        """Nothing pays. Agent 0 is told apart by its first value, and its episodes end far from all others."""

        def begin(self):
            pass

        def view(self):
            is_first = np.arange(self.agents) == 0
            return [np.c_[is_first, self.rng.normal(size=self.agents) * np.where(is_first & (self.tick > 0), 50, 1)]]

        def advance(self, choice):
            return 0

    spec = scene((2,), continuous=1, branches=())
    learner = new_learner(spec, trainer_type="sac", hyperparameters={"novelty": novelty, "learning_rate": 0.01})
    Loop(Outskirts(spec), learner).train(300)
    critic, seen = learner.critics[0], torch.tensor([[1.0, 0.0], [0.0, 0.0]])
    before_action = critic.before_action(critic.state([seen], None), torch.zeros(2, 0))
    remote, usual = critic(before_action, torch.zeros(2, 1)).flatten().tolist()
    assert lowest < remote - usual < highest

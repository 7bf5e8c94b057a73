"""The charge for time in a game that beginners seldom finish."""

import json

import numpy as np
import pytest

from tests.harness.loop import Loop, batch, behavior_settings, new_learner, scene
from tests.harness.toys import Toy
from trainer.learn.gentle_start import GentleStart
from trainer.learn.schedule import Schedule
from trainer.spec import StepBatch

SPEC = scene((1,))
CLOCK = 20


class Standoff(Toy):
    """Each step starts a fight with the chance `risk`, or with no `risk` when the agent picks 1.

    A fight is won with the chance `skill`, and ends the episode. Mark: the share of episodes with a fight.
    """

    def __init__(self, risk=None, skill=0.5, pay=(1.0, -1.0, 0.0), step_pay=0.0, interrupts=True):
        super().__init__(SPEC)
        self.risk, self.skill, self.pay, self.step_pay, self.interrupts = risk, skill, pay, step_pay, interrupts

    def begin(self):
        self.age = np.zeros(self.agents, int)

    def view(self):
        return [np.zeros((self.agents, 1))]

    def step(self, continuous, discrete):
        self.age += 1
        fights = self.rng.random(self.agents) < (0.02 * discrete[:, 0] if self.risk is None else self.risk)
        done = fights | (self.age == CLOCK)
        win, loss, draw = self.pay
        ending = np.where(fights, np.where(self.rng.random(self.agents) < self.skill, win, loss), draw)
        self.age[done] = 0
        self.marks.append(discrete.mean())
        rewards = np.where(done, ending, self.step_pay)
        report = self.report(reward=rewards, done=done, interrupted=done & ~fights & self.interrupts)
        return StepBatch.join([report, batch([self.view()[0][done]], agent=np.flatnonzero(done))])


def schedule_after(*games, gentle_start=None):
    schedule = Schedule(behavior_settings(hyperparameters={"contempt": 0.8}), gentle_start)
    for game in games:
        schedule.observe_play(Loop(game, new_learner(SPEC, hyperparameters={"buffer_size": 6000})).gather())
    return schedule


def step_cost(*games):
    return schedule_after(*games).hyperparameters(0, 1).step_cost


@pytest.mark.parametrize("interrupts", [True, False])
def test_waiting_for_ever_costs_the_given_share_of_a_loss(interrupts):
    assert step_cost(Standoff(0.01, pay=(50, -5, 0), interrupts=interrupts)) / (1 - 0.99) == pytest.approx(0.8 * 5)


def test_the_games_own_charge_counts_so_that_giving_up_never_pays():
    assert step_cost(Standoff(0.01, step_pay=-0.003)) == pytest.approx(0.005)
    assert step_cost(Standoff(0.01, step_pay=-0.02)) == 0


@pytest.mark.parametrize(
    "game",
    [
        Standoff(0.3),
        Standoff(0.0),
        Standoff(0.01, pay=(1, 0, 0)),
        Standoff(0.01, skill=0),
        Standoff(0.01, pay=(1, -1, 1)),
    ],
    ids=["beginners finish", "nobody wins", "a loss is a draw", "it never wins", "lasting is a win"],
)
def test_time_is_free_where_a_charge_would_not_help(game):
    assert step_cost(game) == 0


def test_only_the_first_games_decide():
    assert step_cost(Standoff(0.3), Standoff(0.01), Standoff(0.01)) == 0
    assert step_cost(Standoff(0.01), Standoff(0.3), Standoff(0.3)) == pytest.approx(0.008)


def test_a_policy_from_another_run_is_not_taken_for_a_beginner():
    schedule = schedule_after(Standoff(0.01), gentle_start=GentleStart(1000, 0))
    assert schedule.hyperparameters(0, 1).step_cost == 0


def test_the_charge_survives_a_resume():
    schedule = schedule_after(Standoff(0.01))
    restored = Schedule.restored(schedule.settings, json.loads(json.dumps(schedule.state())))
    assert restored.hyperparameters(0, 1).step_cost == pytest.approx(0.008)


@pytest.mark.parametrize(("contempt", "attacks"), [(0.0, False), (0.85, True)])
def test_with_contempt_an_agent_prefers_a_slightly_unfair_fight_to_a_draw(contempt, attacks):
    given = {"contempt": contempt, "buffer_size": 8192, "learning_rate": 0.01, "shared_critic": True}
    learner, game = new_learner(SPEC, hyperparameters=given, network_settings={"hidden_units": 8}), Standoff(skill=0.33)
    learner.schedule = Schedule(learner.settings)
    learner.schedule.observe_play(Loop(Standoff(0.01), learner).gather())
    Loop(game, learner).train(300_000)
    assert (game.mark > 0.5) == attacks

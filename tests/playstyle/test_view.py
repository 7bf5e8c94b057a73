"""Habits are planted in real models, which then play a small game."""

import json

import numpy as np
import pytest
import torch

from ghost.lineup import LIVE
from tests.harness.editor import Duel, Editor
from tests.harness.loop import Loop, batch, new_learner, scene
from trainer.export.model import unity_model
from trainer.learn.introspection import insight_of
from trainer.playstyle.view import habits, insight
from trainer.rollout.agent_runner import AgentRunner, WorkerState
from trainer.rollout.policies import UnityModelPolicy

AGENTS, CLOCK = 16, 40
SCENE = scene((2,), (3,), (2,), continuous=1, branches=(3,))


class Track:
    """Walk left or right to a goal, while the continuous action points at it.

    The sensors are the way to the goal with a tick that alternates, a slow wind that does nothing, and a constant.
    """

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.way, self.wind, self.clock = self._goals(), self.rng.normal(size=(AGENTS, 3)), np.zeros(AGENTS, int)

    def _goals(self):
        return self.rng.choice([-1, 1], AGENTS) * self.rng.uniform(0.5, 1, AGENTS)

    def _sensors(self):
        return [np.stack([self.way, 0.1 - 0.2 * (self.clock % 2)], 1), self.wind.copy(), np.ones((AGENTS, 2))]

    def reset(self):
        return batch(self._sensors(), choices=3)

    def step(self, continuous, discrete):
        self.way = self.way - np.array([0, -0.05, 0.05])[discrete[:, 0]]
        self.wind, self.clock = self.wind + 0.05 * self.rng.normal(size=self.wind.shape), self.clock + 1
        arrived = abs(self.way) < 0.06
        over, last = np.flatnonzero(arrived | (self.clock >= CLOCK)), self._sensors()
        self.way[over], self.clock[over] = self._goals()[over], 0
        self.wind[over] = self.rng.normal(size=(len(over), 3))
        sensors = [np.r_[old[over], new] for old, new in zip(last, self._sensors(), strict=True)]
        going = np.zeros(AGENTS, bool)
        columns = {"reward": np.r_[arrived[over], going], "interrupted": np.r_[~arrived[over], going]}
        return batch(sensors, np.r_[over, range(AGENTS)], 3, done=np.r_[np.ones(len(over), bool), going], **columns)


def planted(stay=3.0, walk=10.0, tick=0.0, push=0.0, wobble=0.0):
    """With the defaults it mostly walks to the goal, and sometimes pauses near it."""
    actor = new_learner(SCENE, network_settings={"hidden_units": 4, "num_layers": 1}).actor
    with torch.no_grad():
        layer = actor.body.layers[0]
        layer.weight.zero_()
        layer.weight[:, :2] = torch.tensor([[1.0, 0], [-1, 0], [0, 10], [0, -10]])
        # The difference between silu(x) and silu(-x) is x.
        way, clock = torch.tensor([1.0, -1, 0, 0]), torch.tensor([0.0, 0, 1, -1])
        actor.logits.weight[:] = torch.stack([0 * way, -walk * way + tick * clock, walk * way - tick * clock]) * 5
        actor.logits.bias[:] = torch.tensor([stay, 0, 0])
        actor.mean.weight[0], actor.mean.bias[0] = 0.2 * walk * way + wobble * clock, push
        actor.log_sigma.fill_(-4.0)
    return unity_model(actor)


def view_of(model):
    runner, game, rng = AgentRunner("Toy", SCENE, WorkerState(), None), Track(), np.random.default_rng(0)
    number = runner.set_policy(LIVE, UnityModelPolicy("it", model, False, rng))
    runner.recorder.followed[number], steps, recordings = 4, game.reset(), []
    for decision in range(1, 321):
        actions = runner.act(steps)
        actions.record()
        steps = game.step(actions.continuous, actions.discrete)
        if decision % 16 == 0:
            recordings.append(runner.recorder.take()[number])
    recording, policy = sum(recordings[1:], recordings[0]), UnityModelPolicy("it", model, True, rng)
    asked = insight(recording.clips, SCENE, True, policy.act, policy.memory_size, lambda clip: None)
    return json.loads(json.dumps(habits(recording, SCENE.action_spec) | asked, allow_nan=False))


def test_a_sound_model_gets_no_warning_and_its_sensors_are_told_apart():
    view = view_of(planted())
    assert view["warnings"] == []
    assert [sensor["use"] for sensor in view["sensors"]] == ["used", "ignored", "constant"]
    assert view["decisions"] == 320 * AGENTS
    assert view["actions"][1]["shares"][1:] == pytest.approx([0.5, 0.5], abs=0.08)


@pytest.mark.parametrize(
    ("habit", "kinds", "words"),
    [
        ({"stay": -30}, {"never used"}, "uses action 0 of branch 0"),
        ({"push": 30}, {"held at its limit"}, "continuous action 0 at its limit of +1"),
        ({"wobble": 2}, {"jitter"}, "jitters in continuous action 0:"),
        ({"tick": 30}, {"jitter", "never used", "ends by the clock"}, "jitters in branch 0:"),
        ({"stay": 30, "walk": 0}, {"standing still", "never used", "ends by the clock"}, "stand still"),
        ({"stay": 200}, {"never used", "ends by the clock"}, "100% of its games end only by the clock"),
    ],
)
def test_a_planted_habit_is_named(habit, kinds, words):
    warnings = view_of(planted(**habit))["warnings"]
    assert {warning["kind"] for warning in warnings} == kinds
    assert words in " ".join(warning["text"] for warning in warnings)


def test_a_timeline_is_one_agents_game_with_each_reward_beside_the_action_that_earned_it():
    for game in view_of(planted())["games"]:
        (choices,), rewards = game["discrete"], game["rewards"]
        assert (game["outcome"], rewards) == ("won", [0] * (len(choices) - 1) + [1])
        assert len(set(choices) - {0}) == 1
        assert choices[-1] != 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"hyperparameters": {"shared_critic": True, "normalize_returns": True}, "reaction_time": 1},
        {"trainer_type": "poca", "network_settings": {"hidden_units": 32, "memory": {"memory_size": 16}}},
        {"trainer_type": "poca", "hyperparameters": {"shared_critic": True}},
        {"trainer_type": "sac", "hyperparameters": {"steps_per_update": 8, "init_entcoef": 1e-3}, "steadiness": 0.3},
    ],
)
def test_the_agents_estimate_is_the_reward_to_come_in_the_games_units(given):
    class Countdown:
        """Pays 5 after four decisions, and shows how many have been made."""

        clock = 0

        def reset(self):
            return batch([np.eye(5)[[self.clock] * AGENTS]], done=self.clock == 4, reward=5 * (self.clock == 4))

        def step(self, continuous, discrete):
            self.clock = (self.clock + 1) % 5
            return self.reset()

    fast = {"batch_size": 64, "buffer_size": 256, "learning_rate": 0.01, **given.get("hyperparameters", {})}
    settings = {"network_settings": {"hidden_units": 32}, **given, "hyperparameters": fast}
    if settings.get("trainer_type") == "sac":
        fast["tau"] = 0.2
    if "reaction_time" in given:
        fast["lambd"] = 1.0
    learner = new_learner(scene((5,)), **settings, reward_signals={"extrinsic": {"gamma": 0.5}})
    loop = Loop(Countdown(), learner)
    loop.train(6000)
    loop.runner.recorder.followed[number := loop.publish()] = 1
    loop.play(12)
    game = insight_of(learner, loop.runner.recorder.take()[number].clips, has_rivals=False)["games"][0]
    assert game["expected"][2:] == pytest.approx([2.5, 5], abs=0.5)


def test_a_run_shows_its_play_in_the_report_and_in_eval(trained):
    stored = json.loads((trained.folder().logs / "play.json").read_text())["behaviors"]["Duel"]
    process = trained.trainer("eval", "run", "random", "--games", 600, "--port", 0, "--json")
    Editor(process.port).play(Duel())
    assert process.json()["play"].keys() == {"run"}
    for view in (stored, process.json()["play"]["run"]["Duel"]):
        assert view["warnings"] == []
        assert view["sensors"][0]["use"] == "used"
        assert view["actions"][0]["shares"] == pytest.approx([0.5, 0.5], abs=0.1)
        assert all(len(game["expected"]) == 2 for game in view["games"])
    assert process.json()["play"]["run"]["Duel"]["games"][0]["outcome"] == "won"
    trained.trainer("report", "run", "--output", "play.html").succeeds()
    assert "The sensors that it relies on" in (trained.path / "play.html").read_text(encoding="utf-8")

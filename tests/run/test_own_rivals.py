"""The user's scripts and recordings, as pinned opponents and in `trainer eval`."""

import numpy as np
import pytest

from tests.harness.demos import duel_demo
from tests.harness.editor import Duel, Editor
from tests.harness.workspace import config
from trainer.errors import TrainerError
from trainer.models.resolve import ModelLoader
from trainer.models.rivals import open_script
from trainer.rollout.policies import UnityModelPolicy

RIVALS = """
def perfect(seen):
    return seen[0][:, 1]

def tiring(seen, memory):
    memory[:, 0] += 1
    return (seen[0][:, 1] == 1) == (memory[:, 0] == 1)

def broken(seen):
    return seen[5]
"""


@pytest.fixture
def rivals(workspace):
    (workspace.path / "my_rivals.py").write_text(RIVALS)
    return workspace


def pinning(model):
    return config(self_play={"pinned": [{"model": model, "share": 0.5}]}, hyperparameters={"learning_rate": 0})


def evaluated(workspace, *players):
    process = workspace.trainer("eval", *players, "--games", 600, "--json", "--port", 0)
    Editor(process.port).play(Duel())
    return process


@pytest.mark.parametrize("rival", ["python:my_rivals:perfect", "tester.demo"])
def test_a_script_or_a_recording_can_be_pinned_and_played(rivals, rival):
    (rivals.path / "tester.demo").write_bytes(duel_demo(300))
    rivals.train(pinning(rival), steps=4000)
    (games,) = (each for each in rivals.stored()["opponents"] if each["name"] == f"pinned {rival}")
    # Naming both cues beats chance three times in four, and draws otherwise.
    assert games["games"] > 300 and games["score"] == pytest.approx(0.125, abs=0.06)
    assert evaluated(rivals, rival, "random").json()["pairs"][0]["score"] == pytest.approx(0.875, abs=0.04)


def test_a_scripts_memory_is_each_agents_own_and_starts_anew_with_each_episode(rivals):
    # It names the first cue and misses the second, so it always has one point. Chance has one in half of the games.
    pair = evaluated(rivals, "python:my_rivals:tiring", "random").json()["pairs"][0]
    assert (pair["score"], pair["draws"] / pair["games"]) == pytest.approx((0.5, 0.5), abs=0.07)


def test_a_pinned_script_that_fails_does_not_end_the_run_and_one_in_eval_does(rivals):
    rivals.train(pinning("python:my_rivals:broken")).says("failed at line 10 of .*my_rivals.py.* goes on without it")
    evaluated(rivals, "python:my_rivals:broken", "random").fails("failed at line 10", "IndexError")


def test_a_stored_run_imports_its_script_only_with_permission(rivals):
    rivals.train(pinning("python:my_rivals:perfect"), steps=600)
    resume = "serve", "--run-id", "run", "--resume", "--max-steps", 1200, "--port", 0
    rivals.trainer(*resume).fails("--allow-code my_rivals:perfect")
    allowed = rivals.trainer(*resume, "--allow-code", "my_rivals:perfect")
    Editor(allowed.port).play(Duel())
    allowed.succeeds()


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("python:my_rivals", "write python:rivals:camp"),
        ("python:folder/my_rivals.py:play", "is not a script"),
        ("python:no_such_module:play", 'cannot import "no_such_module"'),
        ("python:json:play", 'has no function or class "play"'),
        ("python:half_written:play", "SyntaxError"),
    ],
)
def test_a_script_that_cannot_be_opened_is_refused_by_name(tmp_path, monkeypatch, name, phrase):
    (tmp_path / "half_written.py").write_text("def play(")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(TrainerError, match=phrase):
        open_script(name)


@pytest.mark.parametrize(("actions", "shape"), [((1, (2,)), (4,)), ((2, ()), (4,)), ((0, (2,)), (3, 6, 6))])
def test_a_folder_of_recordings_is_copied_with_any_kind_of_action_and_sensor(tmp_path, actions, shape):
    for name in ("a.demo", "b.demo"):
        (tmp_path / name).write_bytes(duel_demo(150, actions=actions, shapes=[shape]))
    warnings = []
    model = ModelLoader("results", warnings.append).open(str(tmp_path)).models[""]
    assert "only 200 decisions" in warnings[0]
    cues, seen = np.arange(200) % 2, np.zeros((200, *shape), np.float32)
    seen[np.arange(200), ..., cues] = 1
    policy = UnityModelPolicy("copy", model.data, False, np.random.default_rng(0))
    decision = policy.act([seen], np.ones((200, sum(actions[1])), bool), np.zeros((200, 0), np.float32))
    assert (decision.discrete != cues[:, None]).sum() <= 2
    assert abs(decision.continuous - (cues[:, None] - 0.5)).max(initial=0) < 0.15


def test_a_recording_that_is_too_short_or_damaged_is_refused(tmp_path):
    for data, phrase in ((duel_demo(30), "too few to copy"), (duel_demo(300)[:500], "cut short")):
        (tmp_path / "tester.demo").write_bytes(data)
        with pytest.raises(TrainerError, match=phrase):
            ModelLoader("results", print).open(str(tmp_path / "tester.demo"))

import json

import pytest

from tests.harness.editor import Duel, Editor


def played(workspace, *arguments, scene=None):
    process = workspace.trainer("eval", *arguments, "--port", 0, "--seed", 1)
    editor = Editor(process.port)
    editor.play(scene or Duel())
    return process, editor


@pytest.mark.parametrize(("players", "status"), [(("run", "random"), 0), (("random", "run"), 3)])
def test_a_clear_gate_ends_early_with_its_own_status(trained, players, status):
    process, _ = played(trained, *players, "--fail-below", 0.55, "--json")
    assert process.exit_code() == status
    gate = json.loads(process.stdout)["gate"]
    assert (gate["passed"], gate["is_sure"]) == (not status, True)
    assert gate["games"] < 400


def test_a_close_gate_plays_all_its_games_and_says_that_it_is_close(trained):
    process, _ = played(trained, "random", "random", "--fail-below", 0.5, "--games", 300)
    assert process.exit_code() in (0, 3)
    assert "too close to be sure" in process.output


def test_a_gate_that_cannot_be_judged_is_an_error(trained):
    trained.trainer("eval", "run", "random", "--fail-below", 55).fails("between 0 and 1")
    trained.trainer("eval", "run", "absent", "--fail-below", 0.5).fails('no run "absent"')


def test_parameters_reach_the_game(trained):
    process, editor = played(trained, "run", "--games", 10, "--param", "wind=2.5")
    process.succeeds()
    assert editor.parameters[-1] == ("wind", 2.5)
    trained.trainer("eval", "run", "--param", "wind=strong").fails("wind")


@pytest.mark.parametrize("model", ["run", "results/run/Duel.onnx"])
def test_an_adapted_model_keeps_its_skill_in_a_game_that_has_grown(trained, model):
    def grown():
        return Duel(shapes=((6,), (2, 3)), actions=(1, (3, 2)))

    played(trained, model, "random", scene=grown())[0].fails("--adapt")
    process, _ = played(trained, model, model, "--adapt", "--games", 100, scene=(scene := grown()))
    assert 'does not see the sensor "Sensor1"' in process.succeeds().output
    assert max(scene.marks) == 1


def test_a_model_is_not_adapted_to_a_game_that_has_lost_inputs(trained):
    played(trained, "run", "--adapt", scene=Duel(shapes=((3,),)))[0].fails("does not fit")

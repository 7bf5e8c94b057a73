import subprocess
import sys
from pathlib import Path

import pytest

from trainer.errors import TrainerError
from trainer.games.__main__ import main
from trainer.games.catalog import make_game, write_launcher
from trainer.unity.generated import unity_pb2 as wire

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def in_the_examples_folder(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(("flags", "handshake", "arenas"), [([], 1, 128), ([], 5, 5), (["--areas", "1"], 5, 1)])
def test_arenas_come_from_the_flag_then_the_trainer_then_the_game(trainer, flags, handshake, arenas):
    trainer.welcome.num_areas, trainer.welcome.seed = handshake, -1
    unitys = ["-batchmode", "-nographics", "-logFile", "game.log", "-screen-width", "84"]
    assert main(["builtin:soccer", *unitys, "--mlagents-port", str(trainer.port), *flags]) == 0
    assert len(trainer.steps[0].agents["Soccer?team=1"].entries) == 2 * arenas


def test_the_example_game_plays_from_the_present_folder(trainer):
    hands = {f"Hand?team={team}": {"entries": [{"discrete": [hand]}]} for team, hand in enumerate([1, 0])}
    trainer.answers.append(wire.Answer(actions=hands))
    assert main(["python:own_game:make", "--mlagents-port", str(trainer.port), "--areas", "1"]) == 0
    assert [trainer.steps[1].agents[key].entries[0].reward for key in hands] == [1, -1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["builtin:hockey"], "builtin:soccer"),
        (["python:own_game"], "python:MODULE:FACTORY"),
        (["python:no_such_game:make"], "cannot import"),
        (["python:own_game:build"], '"build"'),
        (["python:os:getcwd"], "must return"),
        (["python:json:loads"], "TypeError at"),
        (["builtin:soccer", "--areas", "0"], "at least one arena"),
        (["builtin:soccer", "--areas", "many"], "--areas"),
    ],
)
def test_an_error_is_one_line_and_a_failing_exit(trainer, capsys, arguments, words):
    assert main([*arguments, "--mlagents-port", str(trainer.port)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ")
    assert words in line


@pytest.mark.parametrize(("module", "extra"), [("pyspiel", "openspiel"), ("pettingzoo", "pettingzoo")])
def test_a_missing_extra_is_named(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(TrainerError, match=rf"selfplay-trainer\[{extra}\]"):
        make_game(f"{extra}:anything", 0, None)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="mlagents-learn starts scripts only on Linux")
def test_a_launcher_plays_from_any_folder(trainer, tmp_path):
    launcher = write_launcher("python:own_game:make", tmp_path / "my games" / "hands")
    subprocess.run([launcher, "-batchmode", "--mlagents-port", str(trainer.port)], cwd=tmp_path, check=True, timeout=60)
    assert set(trainer.steps[0].agents) == {"Hand?team=0", "Hand?team=1"}


@pytest.mark.skipif(sys.platform != "linux", reason="launchers are for Linux")
def test_a_launcher_replaces_an_earlier_one_and_no_other_file(tmp_path):
    path = write_launcher("python:own_game:make", tmp_path / "game")
    assert "builtin:soccer" in write_launcher("builtin:soccer", path).read_text()
    path.write_text("the user's own")
    with pytest.raises(TrainerError, match="would be lost"):
        write_launcher("builtin:soccer", path)
    assert path.read_text() == "the user's own"

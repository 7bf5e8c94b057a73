"""The referee in a real run."""

import shutil

import numpy as np
import pytest

from tests.harness.editor import Duel, Editor
from tests.harness.process import ROOT
from tests.harness.workspace import config

STEADY = {"learning_rate": 0.003, "learning_rate_schedule": "constant", "log_barrier": 0.1}


def measured(*names, share=0.4, **changes):
    return config(*names, self_play={"referee_share": share}, **{"hyperparameters": STEADY} | changes)


def test_a_fall_is_reported_while_the_run_is_live_and_the_champion_is_from_before_it(workspace):
    # The last reward decides the game. Halfway, the step before it starts to pay more for the losing move.
    # The run is serial, since a learner that lags behind the games would still be good long after that turn.
    duel, trainer = Duel(), workspace.serve(measured(max_steps=30_000), "--serial")
    editor, advance = Editor(trainer.port), duel.advance
    editor.play(duel, 450)
    turn = workspace.trainer("status", "run", "--json").json()["behaviors"]["Duel"]["step"]
    bribes = {}

    def bribe(given):
        cues = dict(zip(duel.ids.ravel().tolist(), duel.cues.ravel().tolist(), strict=True))
        first = set(duel.ids[duel.clock == 0].ravel().tolist())
        bribes.update({n: 5.0 * (n in first and given[n].discrete[0] != cue) for n, cue in cues.items()})
        advance(given)

    duel.advance, duel.spoil = bribe, lambda entry: entry.done or setattr(entry, "reward", bribes.get(entry.id, 0))
    assert editor.play(duel, until=lambda: editor.exchanges % 20 == 0 and "Duel: falling." in trainer.output), (
        trainer.output
    )
    trainer.stop().says(r"the model to ship is \S+Duel-best.onnx")
    champion = workspace.stored()["champion"]
    assert 0 < champion["step"] <= turn + 600

    best = workspace.folder().best_model("Duel", []).read_bytes()
    exported = workspace.trainer("export", "run", "--best", "--output", "x.onnx", "--json").json()["Duel"]
    assert (exported["step"], (workspace.path / "x.onnx").read_bytes()) == (champion["step"], best)
    before = workspace.stored()["step"]
    resumed = workspace.serve(measured(keep_checkpoints=1, checkpoint_interval=200), "--resume")
    Editor(resumed.port).play(duel, 70)
    resumed.stop()
    assert workspace.stored()["step"] >= before + 600
    champion = workspace.stored()["champion"]
    assert champion["is_older"] and 0 < champion["step"] <= turn + 600
    inspected = workspace.trainer("inspect", champion["path"], "--json").json()
    assert inspected["step"] == champion["step"]
    evaluation = workspace.trainer("eval", "run@best", "run", "--port", 0, "--json")
    Editor(evaluation.port).play(Duel())
    assert evaluation.json()["pairs"][0]["score"] > 0.6


@pytest.mark.parametrize("names", [("Duel", "Duel"), ("Striker", "Goalie"), ("Duel",) * 3, ("Duel",)])
def test_each_behaviour_gets_a_champion_and_a_progress_that_names_a_stored_step(workspace, names):
    duel = Duel(names)
    if len(names) == 1:
        duel.results = lambda points: np.sign(points - 1)
    workspace.train(measured(*names, share=0.2), "--serial", steps=2000 * max(2, len(names)), scene=duel)
    status = workspace.trainer("status", "run", "--json").json()
    assert 0.15 < status["refereed_share"] <= 0.21
    for name, entry in status["behaviors"].items():
        progress = entry["progress"]
        assert progress["step"] == entry["step"] and 0.3 < progress["against"] / entry["step"] < 0.7
        assert entry["champion"]["step"] > 500 and (workspace.path / entry["champion"]["path"]).exists()
        workspace.trainer("export", "run", "--behavior", name, "--step", progress["against"]).succeeds()


def test_its_games_are_not_learned_from_and_one_key_turns_it_off(workspace):
    def exchanges(run, share):
        trainer = workspace.serve(measured(share=share, max_steps=3000), "--serial", run=run)
        (editor := Editor(trainer.port)).play(Duel())
        trainer.succeeds()
        return editor.exchanges

    assert exchanges("on", 0.4) > 1.4 * exchanges("off", 0)
    on, off = (workspace.stored(run=run) for run in ("on", "off"))
    assert on["updates"] == pytest.approx(off["updates"], abs=1)
    assert (off["verdict"], off["champion"]["step"]) == (None, off["step"])


def test_stop_when_flat_ends_a_run_that_has_mastered_its_game_with_its_schedules_run_out(workspace):
    settings = measured(hyperparameters={"learning_rate": 0.01}, summary_freq=200)
    workspace.train(settings, "--stop-when-flat", "--serial", steps=10**8).says("stopped gaining")
    assert workspace.checkpoint().manifest.status["state"] == "finished"
    rates = workspace.curve("Policy/Learning Rate")
    assert rates[-1] < 0.3 * rates[0] < 0.9 * rates[len(rates) // 2]


def test_a_behaviour_named_like_a_champions_file_keeps_its_model(workspace):
    workspace.train(measured("A", "A-best"), steps=600, scene=Duel(("A", "A-best")))
    assert workspace.stored("A")["champion"]["path"] == str(
        workspace.folder().behavior("A").relative_to(workspace.path) / "A-best.onnx"
    )
    assert (
        workspace.folder().model("A-best").read_bytes()
        == workspace.folder().model("A-best", workspace.stored("A-best")["step"]).read_bytes()
    )


def test_a_lesson_gated_on_the_rating_waits_until_the_interval_has_passed_it(workspace):
    criteria = {"measure": "rating", "behavior": "Duel", "threshold": 1201}
    lessons = [{"name": "a", "value": 0, "completion_criteria": criteria}, {"name": "b", "value": 1}]
    top = {"environment_parameters": {"level": {"curriculum": lessons}}}
    for run, rate, lesson in (("idle", 0, 0), ("learning", 0.01, 1)):
        workspace.train(config(top=top, hyperparameters={"learning_rate": rate}), "--serial", steps=5000, run=run)
        assert workspace.checkpoint(run).manifest.status["lessons"]["level"]["number"] == lesson


def test_rank_names_a_trained_model_and_its_file_in_a_run_of_format_1(workspace):
    shutil.copytree(ROOT / "tests/run/stored/format-1-ppo", workspace.folder("old").path)
    duel = Duel(("Striker", "Goalie"), actions=(1, (2,)))
    idle = config("Striker", "Goalie", hyperparameters={"learning_rate": 0}, checkpoint_interval=200)
    workspace.train(idle, "--serial", steps=1500, scene=duel)
    ranking = workspace.trainer("rank", "run", "old", "--games", 60, "--port", 0, "--json")
    Editor(ranking.port).play(duel)
    result = ranking.json()
    assert result["winner"].startswith("old@") and result["is_clear"]
    assert len(result["ranking"]) > 4 and result["ranking"][0]["games"] > result["ranking"][-1]["games"]
    assert [(workspace.path / path).is_file() for path in result["files"].values()] == [True, True]

"""The model that a run hands over."""

from tests.harness.editor import Duel, Editor
from tests.harness.process import eventually
from tests.harness.workspace import config
from trainer.models.candidates import stored_candidates
from trainer.models.resolve import ModelLoader
from trainer.origin import origin_of
from trainer.store.checkpoints import checkpoint_paths
from trainer.store.manifest import Manifest


def best_file(workspace, run="run"):
    return workspace.folder(run).best_model("Duel", [])


def test_after_a_resume_and_ctrl_c_the_newest_model_ships_and_its_file_names_its_run_and_step(workspace):
    workspace.train(config(), "--serial", steps=300)
    trainer = workspace.serve(config(), "--resume")
    Editor(trainer.port).play(Duel(), 60)
    trainer.stop()
    entry = workspace.stored()
    assert entry["champion"]["step"] == entry["step"] > 600
    assert tuple(origin_of(best_file(workspace))) == ("run", entry["step"])


def test_the_starting_model_ships_when_training_on_makes_it_worse(trained):
    bribed = Duel()
    advance, bribes = bribed.advance, {}

    def bribe(given):
        pairs = zip(bribed.ids.ravel().tolist(), bribed.cues.ravel().tolist(), strict=True)
        is_first = set(bribed.ids[bribed.clock == 0].ravel().tolist())
        bribes.update({n: 5.0 * (n in is_first and given[n].discrete[0] != cue) for n, cue in pairs})
        advance(given)

    bribed.advance = bribe
    bribed.spoil = lambda entry: entry.done or setattr(entry, "reward", bribes.get(entry.id, 0))
    settings = config(hyperparameters={"log_barrier": 0.3}, self_play={"result": "final_reward"})
    trainer = trained.train(settings, "--initialize-from", "run", "--serial", steps=12_000, scene=bribed, run="new")
    assert "Duel: improving" not in trainer.output
    assert trained.stored(run="new")["champion"]["is_older"]
    evaluation = trained.trainer("eval", "new@best", "run", "--games", 400, "--port", 0, "--json")
    Editor(evaluation.port).play(Duel())
    assert evaluation.json()["pairs"][0]["score"] > 0.45
    trained.train(config(), "--initialize-from", "new@best", steps=200, scene=(duel := Duel()), run="third")
    assert min(duel.marks[:5]) > 0.8


def test_exporting_the_best_of_a_live_run_leaves_its_file_at_the_step_that_the_run_names(workspace):
    trainer = workspace.serve(config())
    editor = Editor(trainer.port)
    editor.play(duel := Duel(), 40)
    workspace.trainer("save", "run").succeeds()
    eventually(best_file(workspace).exists)
    editor.play(duel, 100)
    workspace.trainer("export", "run", "--best").succeeds()

    def named_step():
        champion = workspace.trainer("status", "run", "--json").json()["behaviors"]["Duel"]["champion"]
        return champion and champion["step"]  # The status names it a moment after its file exists.

    assert eventually(lambda: origin_of(best_file(workspace)).step == named_step())
    trainer.stop()


def test_a_run_that_ended_as_flat_stays_finished(workspace):
    settings = config(self_play={"referee_share": 0.4})
    workspace.train(settings, "--stop-when-flat", "--serial", steps=10**8).says("stopped gaining")
    files = workspace.files()
    workspace.serve(settings, "--resume", "--max-steps", 10**8).succeeds()
    assert workspace.files() == files


def test_opening_all_of_a_runs_models_reads_each_manifest_at_most_twice(trained, monkeypatch):
    decode, read = Manifest.decode, []
    monkeypatch.setattr(Manifest, "decode", lambda data, path: read.append(path) or decode(data, path))
    candidates = stored_candidates("run", ModelLoader(trained.path / "results", print))
    assert len(candidates) > len(checkpoint_paths(trained.folder())) > 2
    assert max(map(read.count, read)) <= 2

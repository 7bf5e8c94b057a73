"""A flag acts on a resume as it does on a first start."""

import shutil

import pytest

from tests.harness.editor import Duel, Editor
from tests.harness.workspace import Workspace, config
from trainer.config.loader import ASSIGNMENTS
from trainer.observer import Observer
from trainer.run.resumed_settings import settings_to_resume
from trainer.run.stored_settings import settings_for_start

pytestmark = pytest.mark.slow
RATE = "hyperparameters.learning_rate"


class Heard(Observer):
    def __init__(self):
        self.text = ""

    def warn(self, text):
        self.text += text

    notice = warn


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    """A run that began with --recipe auto over a file that has tuning keys, and with one key of the user's."""
    workspace = Workspace(tmp_path_factory.mktemp("auto"))
    workspace.train(config(), "--recipe", "auto", "--set", "hyperparameters.lambd=0.5", "--timeout-wait", 99, steps=300)
    return workspace


def resumed(workspace, assignments, with_file, observer=None, **flags):
    start = {"run_id": "run", "results_dir": str(workspace.path / "results"), "resume": True}
    file = next(workspace.path.glob("config-*.yaml")) if with_file else None
    overrides = {"checkpoint_settings": start, ASSIGNMENTS: assignments, **flags}
    settings, _ = settings_for_start(file, overrides, 300, observer or Heard())
    manifest = workspace.checkpoint().manifest
    settings = settings_to_resume(manifest, settings)
    chosen = manifest.behaviors["Duel"].resumed_with(settings.behaviors["Duel"])
    return settings.model_copy(update={"behaviors": {"Duel": chosen}})


def stored(workspace):
    return workspace.checkpoint().manifest.behaviors["Duel"].behavior_settings()


@pytest.mark.parametrize("with_file", [True, False])
def test_an_assigned_key_changes_and_the_other_choices_stay(begun, with_file):
    before = stored(begun)
    assert resumed(begun, {}, with_file).behaviors["Duel"] == before
    learning = before.hyperparameters.model_copy(update={"learning_rate": 1e-5, "steered": ("beta", "magnet")})
    after = resumed(begun, {RATE: "1e-5"}, with_file).behaviors["Duel"]
    assert after == before.model_copy(update={"hyperparameters": learning})


def test_the_keys_of_the_file_that_the_recipe_still_replaces_are_named(begun):
    resumed(begun, {}, True, heard := Heard())
    assert "--recipe auto replaces trainer_type, batch_size" in heard.text


def test_a_default_reaches_the_stored_behaviours_and_the_patience_is_kept(begun):
    settings = resumed(begun, {f"default_settings.{RATE}": "1e-5"}, False)
    assert settings.behaviors["Duel"].hyperparameters.learning_rate == 1e-5
    assert settings.env_settings.timeout_wait == 99


@pytest.mark.parametrize("with_file", [True, False])
def test_bluffing_has_the_recipe_choose_again_around_the_users_keys(begun, with_file):
    before = stored(begun)
    assignments = {"bluffing": "true", "hyperparameters.beta": "0.3", "hyperparameters.magnet.rate": "0.5"}
    after = resumed(begun, assignments, with_file).behaviors["Duel"]
    learning = after.hyperparameters
    assert (after.reward_signals.extrinsic.gamma, after.self_play.play_against_latest_model_ratio) == (1.0, 1.0)
    assert (learning.magnet.strength_end, learning.magnet.rate) == (0.6, 0.5)
    assert (learning.beta, learning.lambd) == (0.3, 0.5)
    assert after.network_settings == before.network_settings


def test_a_run_trains_on_with_bluffing_keeps_it_and_can_drop_it(begun, workspace):
    shutil.copytree(begun.folder().path, workspace.folder().path)
    shutil.copy(next(begun.path.glob("config-*.yaml")), workspace.path / "config-first.yaml")
    flags = ("--resume", "--run-id", "run", "--port", 0, "--max-steps", 1500, "--set", "bluffing=true")
    process = workspace.trainer("serve", *flags)
    Editor(process.port).play(Duel())
    process.succeeds()
    assert stored(workspace).hyperparameters.magnet
    kept = resumed(workspace, {}, True).behaviors["Duel"]
    assert kept.bluffing
    assert kept.hyperparameters == stored(workspace).hyperparameters
    dropped = resumed(workspace, {"bluffing": "false"}, True).behaviors["Duel"]
    assert dropped.hyperparameters == stored(begun).hyperparameters


def test_the_recipe_says_that_it_cannot_choose_for_a_run_that_began_without_it(trained):
    resumed(trained, {}, False, heard := Heard(), behavior={"recipe": "auto"})
    assert "chooses only as a run begins" in heard.text

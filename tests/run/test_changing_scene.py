"""A run keeps looking at its scene, and nothing binds until something has been trained."""

import pytest

from tests.harness.editor import Duel, Editor, agent
from tests.harness.workspace import config

pytestmark = pytest.mark.slow
AUTO = {"default_settings": {"recipe": "auto"}}
NO_REFEREE = {"evaluation": {"referee_share": 0}}  # Its old models would lower the scene's marks.


class Joined:
    """Several scenes as one. Each plays in a range of exchanges, and must use agent ids of its own."""

    side_channel, actions = b"", (0, (2,))

    def __init__(self, *parts):
        self.parts, self.exchange = parts, 0

    def _playing(self):
        return [scene for scene, exchanges in self.parts if self.exchange in exchanges]

    def reports(self):
        return {key: own for scene in self._playing() for key, own in scene.reports().items()}

    def advance(self, given):
        for scene in self._playing():
            scene.advance(given)
        self.exchange += 1


class Bystander:
    def reports(self):
        return {"Bystander?team=0": [agent(9999)]}

    def advance(self, given):
        pass


def alone(name="Duel", team=0, **given):
    scene = Duel((name,), **given)
    scene.keys, scene.ids = [f"{name}?team={team}"], scene.ids + 1000 * team
    scene.results = lambda points: points
    return scene


def settings_of(workspace, behavior="Duel"):
    return workspace.checkpoint().manifest.behaviors[behavior].behavior_settings()


@pytest.mark.parametrize("rival", ["Duel", "Seeker"])
def test_a_rival_that_appears_late_brings_self_play_which_survives_a_resume(workspace, rival):
    scene = Joined((alone(), range(10**6)), (alone(rival, team=1), range(150, 10**6)))
    workspace.train(AUTO, steps=6000, scene=scene)
    assert settings_of(workspace).self_play and settings_of(workspace, rival).self_play
    assert workspace.stored()["pool"] > 1
    workspace.train(AUTO, "--resume", steps=7000, scene=scene)
    assert settings_of(workspace).self_play


def test_a_user_who_turned_self_play_off_keeps_it_off_when_a_rival_appears(workspace):
    scene = Joined((alone(), range(10**6)), (alone(team=1), range(100, 10**6)))
    workspace.train({"default_settings": {"recipe": "auto", "self_play": None}}, steps=4000, scene=scene)
    assert settings_of(workspace).self_play is None


def test_groups_that_register_late_are_learned_from_with_poca_by_the_same_actor(workspace):
    scene = alone(mates=2, areas=8)

    def register_late(entry):
        if len(scene.marks) < 150:
            entry.group, entry.group_reward = 0, 0

    scene.spoil = register_late
    workspace.train(AUTO | NO_REFEREE, "--serial", steps=12_000, scene=scene)
    assert settings_of(workspace).trainer_type == "poca"
    assert sum(scene.marks[-20:]) / 20 > 0.8
    workspace.train(AUTO, "--resume", steps=13_000, scene=scene)


def test_a_short_try_that_is_resumed_for_long_gets_the_sizes_of_a_long_run(workspace):
    workspace.train(AUTO, "--set", "self_play.swap_steps=77", steps=600)
    short = settings_of(workspace)
    process = workspace.serve(AUTO, "--resume", "--max-steps", 5_000_000)
    editor = Editor(process.port)
    editor.play(Duel(), 30)
    editor.stop()
    workspace.trainer("stop", "run").succeeds()
    process.succeeds()
    long = settings_of(workspace)
    assert (short.hyperparameters.buffer_size, long.hyperparameters.buffer_size) == (512, 4096)
    assert (short.self_play.save_steps, long.self_play.save_steps) == (30, 250_000)
    assert long.self_play.swap_steps == 77


@pytest.mark.parametrize(
    ("settings", "exchanges"),
    [(AUTO, 5), ({"default_settings": {"hyperparameters": {"buffer_size": 1000, "batch_size": 100}}}, 20)],
    ids=["in the probe", "before an update"],
)
@pytest.mark.parametrize("change", [{"shapes": ((6,),)}, {"names": ("Renamed",) * 2}], ids=["sensors", "name"])
def test_a_scene_may_change_while_nothing_has_been_trained(workspace, settings, exchanges, change):
    process = workspace.serve(settings, "--max-steps", 1500)
    first = Editor(process.port)
    first.play(Duel(), exchanges)
    first.stop()
    Editor(process.port).play(Duel(**change))
    process.succeeds()
    ((name, entry),) = workspace.checkpoint().manifest.behaviors.items()
    assert (name, entry.spec["sensors"][0]["shape"]) == (("Duel", [6]) if "shapes" in change else ("Renamed", [4]))
    assert {model.name for model in workspace.folder().path.glob("*.onnx")} == {f"{name}.onnx", f"{name}-best.onnx"}


def test_a_stored_run_that_never_learned_takes_a_changed_scene_and_its_files_are_kept(workspace):
    settings = config(hyperparameters={"batch_size": 1000, "buffer_size": 1000})
    workspace.train(settings, steps=10)
    assert workspace.stored()["updates"] == 0
    workspace.train(settings, "--resume", steps=1500, scene=Duel(shapes=((6,),)))
    assert workspace.checkpoint().manifest.behaviors["Duel"].spec["sensors"][0]["shape"] == [6]
    assert list(workspace.folder().path.glob("rewound/*/checkpoints/*/manifest.json"))


@pytest.mark.parametrize("settings", [AUTO, config("Duel", "Bystander", self_play=None)], ids=["auto", "tuned"])
@pytest.mark.parametrize("arrives", [0, 60])
def test_a_run_ends_and_names_a_behaviour_that_decides_four_times_and_leaves(workspace, settings, arrives):
    scene = Joined((Duel(), range(10**6)), (Bystander(), range(arrives, arrives + 4)))
    process = workspace.train(settings, steps=4000, scene=scene)
    assert "Bystander has stopped asking for decisions" in process.output


def test_a_run_that_is_never_paid_says_so_early_in_its_log_and_its_status(workspace):
    scene = alone()
    scene.results = lambda points: 0 * points
    process = workspace.train(config(self_play=None), steps=7000, scene=scene)
    assert process.output.count("seems stuck at step 5,") == 1
    assert "never been given a reward" in workspace.trainer("status", "run").succeeds().output


def test_one_team_with_continuous_actions_learns_with_sac_and_resumes_with_its_replay(workspace):
    scene = alone(actions=(1, ()))
    workspace.train(AUTO | NO_REFEREE, "--serial", steps=12_000, scene=scene)
    assert settings_of(workspace).trainer_type == "sac"
    assert sum(scene.marks[-50:]) / 50 > 0.75  # Chance gives 0.5, and in training it still explores.
    workspace.train(AUTO, "--resume", "--set", "hyperparameters.learning_rate=1e-4", steps=13_000, scene=scene)
    assert settings_of(workspace).hyperparameters.learning_rate == 1e-4
    assert len(workspace.checkpoint().replay("Duel")["reward"]) > 12_000

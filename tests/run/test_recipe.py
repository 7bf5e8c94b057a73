"""`recipe: auto` in a real run."""

import numpy as np
import pytest

from tests.harness.editor import Duel, Editor, agent, sensor
from tests.harness.workspace import config
from trainer.learn.schedule import Schedule

AUTO = {"default_settings": {"recipe": "auto"}}


def chosen(workspace, behavior="Duel"):
    return workspace.checkpoint().manifest.behaviors[behavior].behavior_settings()


def without_sizes(settings):
    """Leaves out what follows max_steps."""
    intervals = {"save_steps", "team_change", "swap_steps"}
    sizes = {"hyperparameters": {"buffer_size", "batch_size"}, "self_play": intervals}
    return settings.model_dump(exclude={"max_steps": True, "time_horizon": True, **sizes})


def test_with_no_file_it_learns_explains_itself_and_resumes_from_its_choices(workspace):
    trainer = workspace.trainer("serve", "--recipe", "auto", "--run-id", "run", "--max-steps", 6000, "--port", 0)
    Editor(trainer.port).play(duel := Duel(mates=2))
    trainer.succeeds().says(r"64 agents play.*Teams play each other")
    first = chosen(workspace)
    assert (first.trainer_type, bool(first.self_play)) == ("poca", True)
    assert sum(duel.marks[-20:]) / 20 > 0.8

    trainer = workspace.serve(AUTO, "--resume", "--max-steps", 10**7)
    Editor(trainer.port).play(Duel(mates=2), 40)
    assert "has chosen" not in trainer.stop().output
    assert without_sizes(chosen(workspace)) == without_sizes(first)
    assert chosen(workspace).hyperparameters.buffer_size == 4096


def test_a_team_that_moves_second_is_seen_before_it_chooses(workspace):
    trainer = workspace.serve(AUTO)
    editor, duel = Editor(trainer.port), Duel(("Striker", "Goalie"))
    editor.step({duel.keys[0]: duel.reports()[duel.keys[0]]})
    editor.play(duel, 80)
    trainer.stop()
    assert chosen(workspace, "Striker").self_play and chosen(workspace, "Goalie").self_play


def test_a_single_team_gets_no_self_play(workspace):
    workspace.train(AUTO, steps=600, scene=Duel(("Duel",)))
    assert chosen(workspace).self_play is None


def test_a_run_that_began_with_the_flag_resumes_without_it(workspace):
    workspace.train(config(), "--recipe", "auto", steps=600).says("replaces trainer_type")
    first = chosen(workspace)
    workspace.train(config(), "--resume", steps=1500)
    assert without_sizes(chosen(workspace)) == without_sizes(first)


def test_a_config_with_no_recipe_hears_of_it_once(workspace):
    trainer = workspace.train(config("Striker", "Goalie"), steps=300, scene=Duel(("Striker", "Goalie")))
    assert trainer.output.count("--recipe auto") == 1


@pytest.mark.parametrize("mates", [1, 2])
def test_a_board_trains_exports_and_starts_another_run_exactly(workspace, mates):
    settings = {"default_settings": {"recipe": "auto", "board": [2, 2, 3]}}
    workspace.train(settings, steps=600, scene=Duel(shapes=[(13,)], mates=mates))
    assert workspace.trainer("inspect", workspace.folder().model("Duel"), "--json").json()["network"]["board"] == [
        2,
        2,
        3,
    ]
    wider = Duel(shapes=[(30,)], mates=mates)
    workspace.train(settings, "--initialize-from", "run", steps=300, scene=wider, run="next").says("are unchanged")


def test_a_board_that_is_larger_than_the_observation_is_refused(workspace):
    trainer = workspace.serve({"default_settings": {"recipe": "auto", "board": [3, 6, 7]}})
    Editor(trainer.port).play(Duel())
    trainer.fails("takes 126 numbers", "has 4")


@pytest.mark.parametrize("changing", [False, True], ids=["step penalty", "shaping"])
def test_rewards_that_change_all_the_time_are_told_from_a_step_penalty_and_a_resume_knows(workspace, changing):
    duel = Duel()
    duel.length = 20
    duel.spoil = lambda entry: setattr(entry, "reward", duel.rng.random() if changing else -0.01)
    workspace.train(AUTO, steps=1500, scene=duel)
    entry = workspace.checkpoint().manifest.behaviors["Duel"]
    schedule = Schedule.restored(entry.behavior_settings(), entry.schedule)
    assert schedule.hyperparameters(0, 1).lambd == pytest.approx(0.675 if changing else 0.9)


class Forgetful(Duel):
    """The cue shows only at an episode's first decision."""

    def __init__(self):
        super().__init__()
        self.length, self.clock[:], self.blank = 6, 0, sensor(np.zeros(4, np.float32), "Sensor0")

    def _entry(self, place, **fields):
        if self.clock[place[0]]:
            return agent(int(self.ids[place]), self.blank, **fields)
        return super()._entry(place, **fields)


@pytest.mark.parametrize(("game", "size"), [(Duel, 0), (Forgetful, 64)])
def test_a_scene_that_hides_its_cue_gets_a_memory_that_is_resumed_and_exported(workspace, game, size):
    workspace.train(AUTO, steps=600, scene=game())
    workspace.train(AUTO, "--resume", steps=1500, scene=game())
    assert workspace.trainer("inspect", workspace.folder().model("Duel"), "--json").json()["memory_size"] == size


def test_wins_count_however_small_the_rewards_are(workspace):
    duel = Duel()
    duel.results = lambda points: 0.001 * np.sign(points - points.mean())
    workspace.train(AUTO, steps=1500, scene=duel)
    assert sum(seat["wins"] for seat in workspace.stored()["seats"]) > 20

import pytest

from tests.harness.editor import Duel, Editor
from tests.harness.loop import Loop, behavior_settings, new_learner, scene
from tests.harness.toys import Cue
from trainer.learn.factory import build_learner
from trainer.learn.setup import Setup, policy_spec
from trainer.spec import StoredPolicy

QUICK = {"hyperparameters": {"batch_size": 128, "buffer_size": 500, "learning_rate": 0.005}, "time_horizon": 16}
SAC = {"trainer_type": "sac", "hyperparameters": {"learning_rate": 0.005, "steps_per_update": 12, "init_entcoef": 0.05}}


def test_a_small_model_matches_its_teacher_with_one_press_of_play_and_trains_on(trained):
    before = trained.files()
    flags = ("--hidden-units", 4, "--run-id", "small", "--max-steps", 20000, "--games", 400, "--port", 0, "--json")
    process = trained.trainer("distill", "run", "--seed", 1, *flags)
    Editor(process.port).play(Duel(areas=64))
    result = process.json()
    assert result["score"] > 0.42
    assert (result["student"]["parameters"], result["student"]["multiply_adds"]) == (5 * 4 + 5 * 2, 4 * 4 + 4 * 2)
    assert result["student"]["bytes"] == (trained.path / result["files"]["Duel"]).stat().st_size
    assert result["teacher"]["parameters"] == 5 * 16 + 17 * 2
    assert trained.files() == before
    resumed = trained.trainer("serve", "--resume", "--run-id", "small", "--max-steps", 22000, "--port", 0)
    Editor(resumed.port).play(duel := Duel())
    resumed.succeeds()
    assert trained.stored(run="small")["step"] >= 22000
    assert sum(duel.marks) / len(duel.marks) > 0.9


def test_the_teacher_is_never_replaced(trained):
    before = trained.files()
    trained.trainer("distill", "run", "--run-id", "run", "--force").fails("holds the teacher")
    assert trained.files() == before


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["memory", "sac", "poca"])
def test_a_student_learns_from_its_teacher_alone(kind):
    spec, delay = scene((3,), continuous=1, branches=()) if kind == "sac" else None, 2 * (kind == "memory")
    network = {"num_layers": 1, "memory": {"memory_size": 16, "sequence_length": 4} if delay else None}
    given = QUICK | {"network_settings": network | {"hidden_units": 32}}
    game = Cue(spec, delay)
    teacher = new_learner(game.spec, **given | (SAC if kind == "sac" else {}))
    Loop(game, teacher).train(2500 if kind == "sac" else 25000 if delay else 5000)
    assert game.mark > 0.9
    algorithm = "poca" if kind == "poca" else "ppo"
    settings = behavior_settings(trainer_type=algorithm, network_settings=network | {"hidden_units": 8})
    taught = StoredPolicy(teacher.spec, teacher.acting_weights())
    unpaid = Cue(spec, delay, paid=False)
    Loop(unpaid, build_learner(Setup(policy_spec(game.spec, settings), settings, teacher=taught))).train(25000)
    assert unpaid.mark > 0.85

"""`reaction_time` and `steadiness` through the life of a run."""

from tests.harness.editor import Duel, Editor
from tests.harness.workspace import config
from trainer.report.curves import RunCurves
from trainer.store.tags import stat_of_tag

LIMITS = "--set", "reaction_time=1", "--set", "steadiness=0.5"


def limits(workspace, run):
    network = workspace.checkpoint(run).manifest.behaviors["Duel"].policy_spec().network
    return network.reaction_time, network.steadiness


def test_they_are_added_to_a_trained_agent_and_then_hold_on_a_resume_and_for_a_student(trained):
    trained.train(config(), "--initialize-from", "run", *LIMITS, run="calm")
    assert limits(trained, "calm") == (1, 0.5)
    tags = RunCurves("calm", trained.folder("calm")).update()["Duel"].points
    assert "Policy/Changes in Branch 0" in tags
    assert [tag for tag in tags if stat_of_tag(tag)] == []

    trained.train(config(), "--resume", steps=2000, run="calm")
    assert limits(trained, "calm") == (1, 0.5)
    changed = trained.serve(config(), "--resume", "--set", "reaction_time=3", run="calm")
    changed.fails("reaction_time", "--initialize-from")

    flags = "--hidden-units", 4, "--run-id", "small", "--max-steps", 2000, "--games", 50, "--port", 0
    student = trained.trainer("distill", "calm", *flags)
    Editor(student.port).play(Duel(areas=64))
    student.succeeds()
    assert limits(trained, "small") == (1, 0.5)

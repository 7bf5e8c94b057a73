import signal
import socket
import time
from contextlib import suppress
from functools import partial
from itertools import count

import psutil
import pytest

from tests.harness import fault_hooks
from tests.harness.editor import Duel, Editor
from tests.harness.process import eventually, is_gone
from tests.harness.workspace import config
from trainer.learn.algorithms.ppo import Ppo


def endless_update():
    """Only a request to stop ends it."""

    def go_on(learner, rollout, step, rng, pulse):
        print("updating")
        while True:
            pulse(0.01)
            time.sleep(0.01)

    fault_hooks.before(Ppo, "learn", go_on)


@pytest.mark.parametrize(("prepare", "moment"), [(endless_update, "updating"), (fault_hooks.slow_saves, "saving")])
@pytest.mark.parametrize("signals", [["SIGTERM"], ["SIGINT"], ["SIGINT", "SIGINT"]], ids="+".join)
def test_a_signal_saves_exports_releases_the_game_and_exits(workspace, signals, prepare, moment):
    trainer = workspace.serve(config(checkpoint_interval=400), prepare=prepare)
    editor, duel = Editor(trainer.port), Duel(areas=4)
    editor.play(duel, until=lambda: moment in trainer.output)
    for name in signals:
        trainer.signal(getattr(signal, name))
        editor.play(duel, 1)
    assert not editor.play(duel)
    trainer.succeeds()
    assert workspace.stored()["step"] > 0
    assert workspace.folder().model("Duel").exists()


def test_after_a_kill_no_player_lives_on_and_the_port_is_free_at_once(workspace):
    trainer = workspace.serve(None, "--num-envs", 2, *workspace.player())
    trainer.says("Duel: step")
    eventually(lambda: len(workspace.players()) == 2)
    trainer.kill()
    workspace.serve(None, "--resume", "--port", workspace.players()[0][0]).says("Listening")
    eventually(lambda: all(is_gone(pid) for _, pid in workspace.players()), "the players to end")


def test_players_end_with_the_run(workspace):
    workspace.serve(None, "--max-steps", 600, *workspace.player()).succeeds()
    assert [is_gone(pid) for _, pid in workspace.players()] == [True]


def test_a_save_that_is_cut_at_any_file_operation_leaves_a_run_that_resumes(workspace):
    settings = config(keep_checkpoints=1, self_play={"save_steps": 60, "window": 2})
    for steps in (100, 800, 1500):
        workspace.train(settings, "--resume", steps=steps)
    for operation in count(1):
        before = workspace.stored()
        trainer = workspace.serve(settings, "--resume", prepare=partial(fault_hooks.die_at_file_operation, operation))
        Editor(trainer.port).play(Duel(), 6)
        with suppress(ProcessLookupError):  # A new champion is written at once, which may be the cut.
            trainer.signal(signal.SIGTERM)
        code = trainer.exit_code()
        assert f"Resuming Duel at step {before['step']:,}," in trainer.output
        assert "warning" not in trainer.output, operation
        assert workspace.stored()["step"] >= before["step"]
        if code != 9:
            break
    assert code == 0
    assert operation > 25
    assert not list(workspace.folder().path.rglob("*.partial"))


def test_a_full_disk_leaves_the_earlier_checkpoint_whole_and_training_goes_on(trained):
    before = trained.checkpoint().path
    trainer = trained.serve(config(checkpoint_interval=500), "--resume", prepare=fault_hooks.full_disk)
    editor, duel = Editor(trainer.port), Duel()
    (trained.path / "full").touch()
    assert editor.play(duel, until=lambda: "cannot write a checkpoint" in trainer.output)
    assert trained.checkpoint().path == before
    (trained.path / "full").unlink()
    trainer.stop()
    assert trained.stored()["step"] > 4400


def test_a_failed_export_loses_no_checkpoint(workspace):
    trainer = workspace.serve(config(checkpoint_interval=500), "--max-steps", 1500, prepare=fault_hooks.failing_export)
    Editor(trainer.port).play(Duel())
    trainer.fails("but not exported", "Duel.onnx has not been written")
    assert workspace.trainer("export", "run", "--json").json()["Duel"]["step"] >= 1500


def test_a_network_that_cannot_be_exported_fails_at_the_first_connection(workspace):
    trainer = workspace.serve(config(network_settings={"encoder": {"factory": "tests.export.test_model:sorts"}}))
    assert not Editor(trainer.port).play(Duel(), 1)
    trainer.fails("cannot be exported")


def test_a_failure_in_the_learner_saves_releases_the_game_and_exits_non_zero(workspace):
    trainer = workspace.serve(prepare=fault_hooks.failing_learner)
    assert not Editor(trainer.port).play(Duel())
    trainer.fails("CUDA out of memory", "--resume")
    assert workspace.stored()["updates"] == 2


def test_a_second_trainer_on_the_same_folder_or_port_is_refused(workspace):
    first = workspace.serve()
    workspace.serve(None, "--port", first.port, run="other").fails(f"{first.port}: the port is in use")
    workspace.serve(None, "--resume").fails("another trainer is already using")
    assert Editor(first.port).play(Duel(), 2)


def test_only_loopback_is_listened_on(workspace):
    trainer = workspace.serve()
    assert trainer.port
    listening = [c for c in psutil.Process(trainer.pid).net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 2
    assert {c.laddr.ip for c in listening if c.type == socket.SOCK_STREAM} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

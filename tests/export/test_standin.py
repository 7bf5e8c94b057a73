"""Whole runs against the independent Unity client in ../shared, judged by its own scripts."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.posix  # The client is started by a shell script.


def name_this_python():
    os.environ["STANDIN_PYTHON"] = sys.executable


def train(workspace, shared, config, steps, *arguments):
    standin = shared / "standin"
    flags = ["--run-id", "run", "--seed", 1, "--serial", "--max-steps", steps, "--base-port", 0]
    flags += ["--env", standin / "player", "--env-args", *arguments]
    # One thread, since torch's threads wait for each other while other tests hold the cores.
    (workspace.path / config).write_text((standin / "configs" / config).read_text() + "torch_settings: {threads: 1}\n")
    trainer = workspace.trainer("serve", config, *flags, prepare=name_this_python)
    assert trainer.exit_code(patience=900) == 0, trainer.output
    (behavior,) = workspace.checkpoint().manifest.behaviors
    return workspace.folder().model(behavior)


def judge(shared, script, *arguments):
    command = [sys.executable, "-B", shared / "standin" / script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_model_trained_with_a_buffer_sensor_decides_alike_on_barracuda(workspace, shared):
    model = train(workspace, shared, "gate.yaml", 4000, "--scene", "gate")
    assert judge(shared, "barracuda.py", model).startswith("100.0%")


@pytest.mark.parametrize("version", ["3.0.0", "4.1.0"])
def test_a_model_trained_on_an_uncompressed_camera_plays_well_on_true_pixels(workspace, shared, version):
    model = train(workspace, shared, "beacon.yaml", 20_000, "--scene", "raw-beacon", "--package-version", version)
    assert min(json.loads(judge(shared, "score.py", "raw-beacon", model))["marks"].values()) >= 0.95

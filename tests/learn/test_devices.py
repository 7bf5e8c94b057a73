"""What happens around a GPU, with a CPU standing in for it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.harness.loop import Loop, new_learner, scene, update
from tests.harness.toys import Cue, Sacrifice
from trainer.errors import TrainerError
from trainer.jobs import check_gpu
from trainer.learn.factory import build_learner
from trainer.observer import Observer
from trainer.run import devices

SMALL = {"hyperparameters": {"batch_size": 64, "buffer_size": 128}}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch whose CUDA cannot start")
def test_a_gpu_that_cannot_start_gives_way_unless_it_was_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    warnings = []
    assert devices.choose_device(None, warnings.append) == "cpu"
    assert "goes on with the CPU" in warnings[0]
    with pytest.raises(TrainerError, match="--torch-device cpu"):
        devices.choose_device("cuda", warnings.append)


@pytest.mark.slow
def test_the_check_passes_a_device_that_agrees_and_fails_one_that_does_not(monkeypatch):
    def build(setup):
        learner = build_learner(replace(setup, device="cpu"))
        if setup.device == "faulty" and setup.settings.trainer_type == "poca":
            learn = learner.learn
            learner.learn = lambda rollout, values, *rest: learn(rollout, values._replace(learning_rate=1e-4), *rest)
        return learner

    monkeypatch.setattr(check_gpu, "build_learner", build)
    monkeypatch.setattr(check_gpu, "choose_device", lambda *_: "faulty")
    result = check_gpu.check_gpu("faulty", Observer())
    assert not result["passed"]
    assert {check["case"] for check in result["checks"] if not check["passed"]} == {"POCA"}
    assert max(check["difference"] for check in result["checks"] if check["case"] != "POCA") < 1e-4


@pytest.mark.parametrize(
    ("game", "given"),
    [
        (Cue(scene((3, 20, 20))), {}),
        (Cue(delay=2), {"network_settings": {"memory": {"memory_size": 8, "sequence_length": 4}}}),
        (Sacrifice(), {"trainer_type": "poca", "hyperparameters": SMALL["hyperparameters"] | {"shared_critic": True}}),
    ],
    ids=["camera", "memory", "groups"],
)
@pytest.mark.parametrize("cores", [1, 3])
def test_a_minibatch_taken_in_parts_gives_the_same_gradients_and_losses(game, given, cores):
    whole, in_parts = (new_learner(game.spec, **SMALL | given) for _ in range(2))
    in_parts.parts.most_rows = in_parts.parts.rows_per_thread = 14
    in_parts.parts.cores = cores
    rollout = Loop(game, whole).gather()
    assert update(in_parts, rollout, 0) == pytest.approx(update(whole, rollout, 0), rel=1e-2, abs=1e-5)
    for name, moments in whole.state().items():
        if ".first." in name:
            np.testing.assert_allclose(in_parts.state()[name], moments, atol=1e-6, rtol=1e-2)

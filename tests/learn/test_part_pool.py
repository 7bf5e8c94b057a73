import threading

import numpy as np
import pytest
import torch

from tests.harness.loop import Loop, new_learner
from tests.harness.toys import Cue, Sacrifice
from trainer.config.settings import TorchSettings
from trainer.run.learner import thread

SHARED_POCA = {"trainer_type": "poca", "hyperparameters": {"batch_size": 32, "buffer_size": 128, "shared_critic": True}}


def test_the_groups_critic_learns_the_same_on_a_thread_of_its_own(monkeypatch):
    game = Sacrifice()
    alone, beside = (new_learner(game.spec, **SHARED_POCA) for _ in range(2))
    rollout, threads = Loop(game, alone).gather(), set()
    optimizer = beside.optimizers["group_critic"]
    step = optimizer.step
    monkeypatch.setattr(optimizer, "step", lambda *given: (threads.add(threading.current_thread()), step(*given)))
    assert beside.use_cores(2) == 1
    assert beside.update(rollout, 0) == pytest.approx(alone.update(rollout, 0), rel=1e-4)
    assert threads
    assert threading.current_thread() not in threads
    for name, values in alone.state().items():
        np.testing.assert_allclose(beside.state()[name], values, atol=1e-5)


def test_a_failure_on_the_side_thread_fails_the_update_and_rolls_it_back(monkeypatch):
    game = Sacrifice()
    learner = new_learner(game.spec, **SHARED_POCA)
    rollout, before = Loop(game, learner).gather(), learner.state()
    learner.use_cores(2)
    monkeypatch.setattr(learner.optimizers["group_critic"], "step", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        learner.update(rollout, 0)
    np.testing.assert_equal(learner.state(), before)


@pytest.mark.parametrize(
    ("notes", "for_parts", "for_torch"),
    [
        ([(1.0, 0.0)], 3, 3),
        ([(1.0, 0.0), (0.0, 0.01)], 3, 3),
        ([(1.0, 0.5)], 4, 3),
        ([(1.0, 0.0), (0.0, 2.0)], 4, 4),
        ([(0.0, 2.0), (3.0, 0.0)], 3, 3),
    ],
    ids=["playing", "held once", "throttled", "held for long", "playing again"],
)
def test_the_learner_takes_the_games_core_only_while_they_wait(monkeypatch, notes, for_parts, for_torch):
    counts = []
    monkeypatch.setattr(thread, "Cores", lambda: type("Four", (), {"count": 4, "free": lambda _: 4})())
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    learner, learner_thread = new_learner(Cue().spec), thread.LearnerThread(TorchSettings(device="cpu"), 1, print)
    for played, waited in notes:
        learner_thread.note_games(played, waited)
    learner_thread.on_progress(learner)
    assert (learner.parts.cores, counts[-1]) == (for_parts, for_torch)

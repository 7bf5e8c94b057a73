import pytest

from tests.harness.loop import Loop, new_learner, update
from tests.harness.toys import Sacrifice
from trainer.config.settings import TorchSettings
from trainer.run import cpu_budget

SHARED_POCA = {"trainer_type": "poca", "hyperparameters": {"batch_size": 32, "buffer_size": 128, "shared_critic": True}}


def test_the_groups_critic_learns_from_every_row_once(monkeypatch):
    game = Sacrifice()
    learner, seen = new_learner(game.spec, **SHARED_POCA), []
    rollout, gradients = Loop(game, learner).gather(), learner.parts.gradients

    def spy(kind, objectives_of, batch):
        if kind == "group_critic":
            seen.extend(batch.rows.tolist())
        return gradients(kind, objectives_of, batch)

    monkeypatch.setattr(learner.parts, "gradients", spy)
    update(learner, rollout, 0)
    assert len(seen) == len(set(seen)) == rollout.steps // 32 * 32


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
    monkeypatch.setattr(cpu_budget, "Cores", lambda: type("Four", (), {"count": 4, "free": lambda _: 4})())
    budget = cpu_budget.CpuBudget(TorchSettings(device="cpu"), 1)
    for played, waited in notes:
        budget.note_games(played, waited)
    assert budget.threads() == (for_parts, for_torch)

"""A habit changes how a policy plays, and leaves its weights fit for the same network."""

import numpy as np
import pytest
import torch

from tests.harness.loop import new_learner, scene
from trainer.models.habits import with_habit
from trainer.nets.actor import build_actor

OBSERVATIONS = torch.randn(200, 30, generator=torch.Generator().manual_seed(0))


def actor_for(continuous, branches, **settings):
    return new_learner(scene((30,), continuous=continuous, branches=branches), **settings)


def heads(learner, weights):
    with torch.no_grad():
        return build_actor(learner.spec, weights)([OBSERVATIONS], torch.zeros(200, 0))[0]


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("continuous", "branches", "algorithm"), [(0, (5, 2), "ppo"), (2, (), "ppo"), (1, (3,), "ppo"), (2, (), "sac")]
)
def test_every_habit_changes_the_play_and_not_the_learner(continuous, branches, algorithm, normalize):
    learner = actor_for(continuous, branches, trainer_type=algorithm, network_settings={"normalize": normalize})
    weights = learner.acting_weights()
    before = heads(learner, weights)
    variants = [with_habit(weights, learner.spec.actions, np.random.default_rng(k), k) for k in range(5)]
    for variant in variants:
        assert not torch.allclose(heads(learner, variant.weights), before)
        assert {name: values.dtype for name, values in variant.weights.items()} == {
            name: values.dtype for name, values in weights.items()
        }
    assert torch.equal(heads(learner, weights), before)
    assert ("misjudges what it sees" in {variant.habit for variant in variants}) == normalize


def test_the_first_habit_is_to_stand_still_and_says_so():
    rng = np.random.default_rng(0)
    learner = actor_for(0, (1, 5))
    still = with_habit(learner.acting_weights(), learner.spec.actions, rng, 0)
    assert heads(learner, still.weights)[:, 1:].softmax(1)[:, 0].min() > 0.99
    assert still.habit == "favours action 0 of branch 1"

    learner = actor_for(1, ())
    still = with_habit(learner.acting_weights(), learner.spec.actions, rng, 0)
    assert heads(learner, still.weights)[:, 0].abs().max() == 0
    assert still.habit == "keeps continuous action 0 near 0"

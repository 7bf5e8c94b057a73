import numpy as np
import pytest
import torch
from mlagents_envs.base_env import ActionSpec

from trainer.export.contract import read_model
from trainer.export.handicap import Handicap, with_handicap
from trainer.export.model import unity_model
from trainer.nets.actor import Actor
from trainer.rollout.policies import UnityModelPolicy
from trainer.spec import NetworkSpec, PolicySpec, sensor_spec

AGENTS, DECISIONS = 300, 60
both_outputs = pytest.mark.parametrize("deterministic", [False, True])


def model(**network):
    torch.manual_seed(0)
    actor = Actor(PolicySpec((sensor_spec("Rays", [5]),), ActionSpec(1, (3, 2)), NetworkSpec(16, **network)))
    with torch.no_grad():
        actor.logits.weight *= 100
        actor.mean.weight *= 10
    return unity_model(actor)


def handicapped(data, **handicap):
    made = with_handicap(data, info := read_model(data, "base"), Handicap(**handicap), is_decisive=True)
    after = read_model(made, "level")
    assert (after.problems, after.observations, after.actions) == (info.problems, info.observations, info.actions)
    return made


def play(data, deterministic=True, masked=False, still=False, mirrored_from=DECISIONS):
    """Returns the continuous actions, the discrete ones and the masks, each [decisions, agents, ...]."""
    policy, info = UnityModelPolicy("it", data, deterministic, np.random.default_rng(0)), read_model(data, "it")
    memory, played, rng = np.zeros((AGENTS, policy.memory_size), np.float32), [], np.random.default_rng(1)
    starts = np.cumsum([0, *info.actions.discrete_branches], dtype=int)[:-1]
    for decision in range(DECISIONS):
        if not (still and decision):
            seen = [rng.normal(size=(AGENTS, *shape)).astype(np.float32) for shape in info.observations]
        shown = [-obs for obs in seen] if decision >= mirrored_from else seen
        mask = rng.random((AGENTS, sum(info.actions.discrete_branches))) < (0.5 if masked else 1)
        mask[:, starts] = True
        continuous, discrete, memory = policy.act(shown, mask, memory)
        assert np.take_along_axis(mask, discrete + starts, 1).all()
        played.append((continuous, discrete, mask))
    return [np.array(column) for column in zip(*played, strict=True)]


@both_outputs
@pytest.mark.parametrize("network", [{}, {"memory_size": 8}, {"reaction_time": 1, "steadiness": 0.5}])
def test_a_slower_reaction_plays_the_same_actions_later(deterministic, network):
    base = model(**network)
    for plain, late in zip(play(base)[:2], play(handicapped(base, reaction_time=2), deterministic), strict=False):
        np.testing.assert_allclose(late[2:], plain[:-2], atol=1e-5)


@both_outputs
def test_a_fraction_of_a_decision_is_that_share_of_the_episodes(deterministic):
    plain, late = play(model())[0], play(handicapped(model(), reaction_time=1.25), deterministic)[0]
    by_one, by_two = (np.isclose(late[k:], plain[:-k], atol=1e-5).all((0, 2)) for k in (1, 2))
    assert (by_one ^ by_two).all()
    assert by_two.mean() == pytest.approx(0.25, abs=0.07)


@both_outputs
def test_in_a_lapse_it_holds_its_keys_and_otherwise_plays_its_own(deterministic):
    plain, absent = play(model())[0], play(handicapped(model(), lapses=0.3), deterministic)[0]
    is_held = absent[1:] == absent[:-1]
    assert (is_held | np.isclose(absent[1:], plain[1:], atol=1e-5)).all()
    assert is_held[10:].mean() == pytest.approx(0.3, abs=0.04)


@both_outputs
def test_poor_aim_drifts_and_does_not_tremble(deterministic):
    off = play(handicapped(model(), aim_error=0.2), deterministic, still=True)[0] - play(model(), still=True)[0]
    assert off.std() > 0.05
    assert np.diff(off, axis=0).std() < 0.5 * off.std()


def test_nothing_that_it_sees_reaches_its_actions_sooner_than_its_reaction_time():
    level = handicapped(model(reaction_time=2), reaction_time=1, lapses=0.3, aim_error=0.2)
    is_different = (play(level)[0] != play(level, mirrored_from=20)[0]).any((1, 2))
    assert is_different.argmax() == 23


def test_only_the_deterministic_outputs_repeat_and_neither_breaks_a_mask():
    level = handicapped(model(), reaction_time=2.5, lapses=0.4, aim_error=0.3)
    first, again, sampled = (play(level, deterministic, masked=True)[1] for deterministic in (True, True, False))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, sampled)


def test_unitys_own_models_take_a_handicap(shared):
    models = [path.read_bytes() for path in sorted((shared / "unity/models").glob("*.onnx"))]
    playable = [data for data in models if read_model(data, "it").api == 3]
    assert len(playable) > 3
    for data in playable:
        continuous, discrete, _ = play(handicapped(data, reaction_time=1.5, lapses=0.2, aim_error=0.1), masked=True)
        assert np.isfinite(continuous).all()
        assert continuous.size or discrete.size

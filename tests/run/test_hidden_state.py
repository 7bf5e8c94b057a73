"""Whether random play shows that a scene hides something."""

import numpy as np
import pytest

from trainer.run.hidden_state import hides_a_cue, hides_motion

SEEDS = range(3)


def sliding(rng, view):
    """Pucks that are pushed at random. `view` makes the observations from their positions and speeds."""
    traces = []
    for _ in range(12):
        pushes = rng.uniform(-1, 1, (24, 2))
        speeds = rng.normal(size=2) + np.cumsum(0.3 * pushes, 0) - 0.3 * pushes
        traces.append((view(rng.normal(size=2) + np.cumsum(0.1 * speeds, 0), speeds), pushes))
    return traces


@pytest.mark.parametrize("seed", SEEDS)
def test_positions_without_speeds_hide_motion(seed):
    rng, whole = np.random.default_rng(seed), [slice(None)]
    assert hides_motion(sliding(rng, lambda at, speed: at), whole)
    assert not hides_motion(sliding(rng, lambda at, speed: np.c_[at, speed]), whole)
    assert not hides_motion(sliding(rng, lambda at, speed: np.c_[at - 0.1 * speed, at]), whole)  # stacked


@pytest.mark.parametrize("seed", SEEDS)
def test_each_sensor_is_judged_with_what_the_others_show(seed):
    rng, two = np.random.default_rng(seed), [slice(2), slice(2, None)]
    assert not hides_motion(sliding(rng, lambda at, speed: np.c_[at, speed]), two)
    assert hides_motion(sliding(rng, lambda at, speed: np.c_[at, rng.normal(size=(len(at), 100))]), two)


def test_noise_constants_and_too_few_steps_hide_nothing():
    rng, whole = np.random.default_rng(0), [slice(None)]
    for traces in (
        sliding(rng, lambda at, speed: rng.normal(size=at.shape)),
        sliding(rng, lambda at, speed: np.ones_like(at)),
        sliding(rng, lambda at, speed: at)[:1],
        [],
    ):
        assert not hides_motion(traces, whole)
        assert not hides_a_cue(traces)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cue_is_hidden_only_if_it_goes_out_of_sight(seed):
    def episodes(shown_for):
        cues = np.eye(4)[np.random.default_rng(seed).integers(4, size=40)]
        return [(cue * (np.arange(8) < shown_for)[:, None], np.zeros((8, 1))) for cue in cues]

    assert [hides_a_cue(episodes(steps)) for steps in (1, 3, 8)] == [True, True, False]


@pytest.mark.parametrize("seed", SEEDS)
def test_rare_sights_of_a_wide_sensor_are_no_cue(seed):
    rng = np.random.default_rng(seed)
    sights = [np.repeat(rng.random((4, 400)) < 0.01, 8, 0).astype(float) for _ in range(16)]
    assert not hides_a_cue([(obs, np.zeros((32, 1))) for obs in sights])

import numpy as np
import pytest

from tests.harness.demos import duel_demo
from tests.harness.loop import scene
from trainer.errors import TrainerError
from trainer.unity.demo import load_demonstrations, read_demo


@pytest.mark.parametrize(
    ("name", "records", "ended", "shapes", "actions"),
    [
        ("ExpertBasic", 73, 10, [(20,)], (0, (3,))),
        ("Expert3DBall", 549, 0, [(8,)], (2, ())),
        ("test4", 25, 0, [(8,)], (2, ())),
        ("testdcvis", 38, 0, [(3, 84, 84), (0,)], (0, (3, 3, 3, 2))),
        ("testhybridvis", 25, 0, [(3, 84, 84), (1,)], (3, (2,))),
    ],
)
def test_unitys_demonstrations_load(shared, name, records, ended, shapes, actions):
    path = shared / "unity/demos" / f"{name}.demo"
    demo = read_demo(path)
    assert (len(demo.steps), demo.steps.done.sum(), tuple(demo.spec.action_spec)) == (records, ended, actions)
    assert [sensor.shape for sensor in demo.spec.observation_specs] == shapes
    loaded = load_demonstrations(path, demo.spec)
    assert [seen.shape[1:] for seen in loaded.observations] == shapes


def test_each_observation_is_paired_with_the_action_that_answered_it(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.demo").write_bytes(duel_demo())
    loaded = load_demonstrations(tmp_path, scene((4,)))
    assert len(loaded) > 70
    assert np.array_equal(loaded.observations[0].argmax(1), loaded.discrete[:, 0])


@pytest.mark.parametrize(
    ("data", "phrase"),
    [(duel_demo()[:-9], "cut short"), (b"", "cut short"), (duel_demo(shapes=[(6,)]), "6 -> 4")],
    ids=["torn", "empty", "other sensors"],
)
def test_an_unusable_demonstration_is_explained(tmp_path, data, phrase):
    (tmp_path / "bad.demo").write_bytes(data)
    with pytest.raises(TrainerError, match=phrase):
        load_demonstrations(tmp_path / "bad.demo", scene((4,)))

"""The hand-written encoder and decoder, against protobuf's own."""

import numpy as np
import pytest
from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DecisionSteps,
    ObservationSpec,
    ObservationType,
    TerminalSteps,
)

from trainer.errors import ProtocolError, TrainerError
from trainer.games.decoding import read_actions
from trainer.games.encoding import EntryWriter
from trainer.spec import sensor_spec
from trainer.unity.generated import unity_pb2 as wire


def encoded(spec, decisions, endings=None):
    parts = EntryWriter("Key", spec).entries(decisions, endings or TerminalSteps.empty(spec))
    return wire.AgentList.FromString(b"".join(parts)).entries


def seeing(values):
    return DecisionSteps([values], [0.0], [0], None, [0], [0.0])


def test_every_field_of_an_entry_parses_to_its_value():
    spec = BehaviorSpec([sensor_spec("goal", [40], goal=True), sensor_spec("things", [2, 3])], ActionSpec(0, (2, 3)))
    goal, things = np.arange(80.0).reshape(2, 40), np.arange(12.0).reshape(2, 2, 3)
    masks = [np.array([[0, 1], [0, 0]], bool), np.array([[1, 0, 0], [0, 0, 1]], bool)]
    decisions = DecisionSteps([goal, things], [0.5, -1], [2**31 - 1, -3], masks, [300, 0], [2, 0])
    endings = TerminalSteps([goal, things], [1, 0], [True, False], [0, 128], [1, 1], [-1, -1])
    entries = encoded(spec, decisions, endings)
    assert [(e.id, e.done, e.interrupted, e.reward, e.group, e.group_reward) for e in entries] == [
        (0, True, True, 1, 1, -1),
        (128, True, False, 0, 1, -1),
        (2**31 - 1, False, False, 0.5, 300, 2),
        (-3, False, False, -1, 0, 0),
    ]
    assert [list(entry.forbidden) for entry in entries] == [[], [], [0, 1, 1, 0, 0], [0, 0, 0, 0, 1]]
    assert list(entries[3].observations) == [
        wire.Observation(shape=[40], dimension_properties=[1], type=1, name="goal", floats={"values": goal[1]}),
        wire.Observation(shape=[2, 3], dimension_properties=[4, 1], name="things", floats={"values": range(6, 12)}),
    ]


@pytest.mark.parametrize("properties", [(2, 2, 1), (0, 0, 0), (1, 2, 2)])
@pytest.mark.parametrize("as_bytes", [False, True])
def test_images_are_declared_channels_first_and_written_channels_last(properties, as_bytes):
    pixels = np.arange(24, dtype=np.uint8).reshape(1, 2, 4, 3)
    given = pixels.transpose(0, 3, 1, 2) if properties[0] == 1 else pixels
    spec = BehaviorSpec([ObservationSpec(given.shape[1:], properties, ObservationType.DEFAULT, "")], ActionSpec(1, ()))
    (image,) = encoded(spec, seeing(given if as_bytes else given / 255))[0].observations
    assert (image.shape, image.dimension_properties) == ([3, 2, 4], [1, 2, 2])
    np.testing.assert_allclose(image.floats.values, np.arange(24) / 255, rtol=1e-6)


def test_an_observation_of_the_wrong_shape_is_refused_by_name():
    with pytest.raises(TrainerError, match=r'Key.*"eye" has shape \(1, 1\), not \(1, 2\)'):
        encoded(BehaviorSpec([sensor_spec("eye", [2])], ActionSpec(1, ())), seeing(np.zeros((1, 1))))


def read(entries, spec, agents):
    return read_actions("Key", wire.ActionList(entries=entries).SerializeToString(), spec, agents)


@pytest.mark.parametrize(
    "discrete",
    [[[], []], [[0, 2], [1, 0]], [[200, 1], [300, 2]], [[200, 1], [1, 200]], [[1, 1], [20000, 1]], [[-1, 0], [-2, 1]]],
)
@pytest.mark.parametrize("floats", [0, 2, 40])
@pytest.mark.parametrize("old_values", [[], [1.0, 2.0]])
def test_actions_decode_however_their_widths_fall(discrete, floats, old_values):
    continuous = np.random.default_rng(0).normal(size=(2, floats)).astype(np.float32).tolist()
    entries = [
        wire.Action(old_values=old_values, continuous=c, discrete=d) for c, d in zip(continuous, discrete, strict=True)
    ]
    actions = read(entries, ActionSpec(floats, (30000,) * len(discrete[0])), 2)
    assert (actions.continuous.tolist(), actions.discrete.tolist()) == (continuous, discrete)


@pytest.mark.parametrize(
    "entries",
    ["0a06 3a04 8100 8201  0a06 3a04 8000 8300", "0a05 3801 388201  0a05 3800 388300"],
    ids=["padded", "unpacked"],
)
def test_other_legal_encodings_decode(entries):
    assert read_actions("Key", bytes.fromhex(entries), ActionSpec(0, (2, 200)), 2).discrete.tolist() == [
        [1, 130],
        [0, 3],
    ]


def test_surplus_actions_are_ignored_and_empty_ones_are_zeros():
    entries = [{"discrete": [2]}, {}, {"discrete": [1]}, {}]
    assert read(entries, ActionSpec(0, (3,)), 2).discrete.tolist() == [[2], [0]]


@pytest.mark.parametrize("entries", [[{"discrete": [1]}], [{"discrete": [1, 1]}] * 2], ids=["too few", "too long"])
def test_actions_that_unity_would_throw_on_are_refused(entries):
    with pytest.raises(ProtocolError, match="Key"):
        read(entries, ActionSpec(0, (3,)), 2)

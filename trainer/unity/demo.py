"""Reads the .demo files that Unity's Demonstration Recorder writes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from trainer.errors import ProtocolError, TrainerError
from trainer.experience import Transitions
from trainer.spec import StepBatch, scene_differences
from trainer.unity import limits
from trainer.unity.agents import AgentReader, ImageRules, read_actions
from trainer.unity.framing import read_varint
from trainer.unity.generated import unity_pb2

_BEHAVIOR_OFFSET = 33
_FILE_BYTES = 2**30
_DECODED_VALUES = 8 * limits.DECODED_VALUES_PER_MESSAGE


@dataclass(frozen=True)
class Demo:
    name: str
    behavior: str
    spec: BehaviorSpec
    steps: StepBatch
    # Row i holds the answer to observation i - 1, as in the file.
    previous_continuous: np.ndarray
    previous_discrete: np.ndarray

    def transitions(self) -> Transitions:
        """Each observation with the action that answered it. Continuous values are as the game got them."""
        rows = np.flatnonzero(~self.steps.done[:-1])
        seen = [values for values in self.steps.observations if values.size]
        ended = self.steps.done & ~self.steps.interrupted
        actions = self.previous_continuous[rows + 1], self.previous_discrete[rows + 1]
        return Transitions([values[rows] for values in seen], *actions, ended[rows + 1], self.steps.done[rows + 1])


def read_demo(path: Path, float_order: str = "hwc") -> Demo:
    try:
        if path.stat().st_size > _FILE_BYTES:
            raise ProtocolError("it is larger than 1 GiB. Record several shorter ones into a folder")
        return parse_demo(path.read_bytes(), float_order)
    except OSError as error:
        raise TrainerError(f"cannot read the demonstration {path}: {error.strerror}. Check demo_path.") from None
    except ProtocolError as error:
        raise TrainerError(f"{path} is not a usable demonstration: {error}.") from None


def parse_demo(data: bytes, float_order: str = "hwc") -> Demo:
    try:
        return _parse(data, float_order)
    except DecodeError:
        raise ProtocolError("its bytes are damaged. Record it again") from None


def _delimited(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = read_varint(data, at)
    if at + size > len(data):
        raise ProtocolError("it is cut short. Record it again")
    return data[at : at + size], at + size


def _parse(data: bytes, float_order: str) -> Demo:
    header = unity_pb2.DemoHeader.FromString(_delimited(data, 0)[0])
    if header.api_version not in (0, 1):
        raise ProtocolError(f"it has format version {header.api_version}, and only 0 and 1 are known")
    if header.steps < 2:
        raise ProtocolError("it holds no steps, as when the game was killed while recording. Record it again")
    encoded, at = _delimited(data, _BEHAVIOR_OFFSET)
    behavior = unity_pb2.Behavior.FromString(encoded)
    actions = read_actions(behavior)
    records = []
    for _ in range(header.steps):  # Stray bytes often follow the last record.
        encoded, at = _delimited(data, at)
        records.append(unity_pb2.DemoRecord.FromString(encoded))
    # Files without dimension properties are older than the channels-first layout.
    reader = AgentReader(records[0].agent, actions, ImageRules(False, float_order))
    if (reader.values + actions.continuous_size) * len(records) > _DECODED_VALUES:
        raise ProtocolError(f"it would decode to over {_DECODED_VALUES:,} values. Record a shorter one")
    batches = []
    for start in range(0, len(records), 4096):
        agents = unity_pb2.AgentList(entries=[r.agent for r in records[start : start + 4096]]).SerializeToString()
        entries = reader.count(agents)
        batches.append(reader.read(agents, entries, 0, np.zeros(len(entries), np.int64)))
    steps = StepBatch.join(batches)
    continuous, discrete = _actions([record.previous_action for record in records], actions)
    if not all(np.isfinite(values).all() for values in (continuous, *steps.observations)):
        raise ProtocolError("it holds NaN or infinite values. Fix the sensor, and record it again")
    return Demo(header.name, behavior.key.partition("?team=")[0], reader.spec, steps, continuous, discrete)


def _actions(recorded: list[unity_pb2.Action], spec: ActionSpec) -> tuple[np.ndarray, np.ndarray]:
    table = np.zeros((len(recorded), spec.continuous_size + spec.discrete_size), np.float32)
    for row, action in zip(table, recorded, strict=True):
        if values := [*action.continuous, *action.discrete] or action.old_values[:]:
            if len(values) != len(row):
                raise ProtocolError(f"a record has {len(values)} actions, but its behaviour has {len(row)}")
            row[:] = values
    continuous, discrete = table[:, : spec.continuous_size], table[:, spec.continuous_size :]
    if not ((discrete >= 0) & (discrete < np.array(spec.discrete_branches))).all():
        raise ProtocolError("a record's discrete action lies outside its branch")
    return continuous, discrete.astype(np.int64)


def _without_empty_sensors(spec: BehaviorSpec) -> BehaviorSpec:
    return BehaviorSpec([sensor for sensor in spec.observation_specs if all(sensor.shape)], spec.action_spec)


def load_demonstrations(path: Path, scene: BehaviorSpec, float_order: str = "hwc") -> Transitions:
    """A file, or all in a folder, checked against the scene and laid out with the scene's sensors."""
    files = sorted(path.glob("*.demo")) if path.is_dir() else [path]
    parts = []
    for file in files:
        demo = read_demo(file, float_order)
        # Old recordings do not mark goals, so only the shapes must agree.
        recorded, wanted = _without_empty_sensors(demo.spec), _without_empty_sensors(scene)
        shapes = [[sensor.shape for sensor in spec.observation_specs] for spec in (recorded, wanted)]
        if shapes[0] != shapes[1] or recorded.action_spec != wanted.action_spec:
            raise TrainerError(
                f"{file} does not fit the game (recording -> game: {'; '.join(scene_differences(recorded, wanted))}).\n"
                "Record it again with the current sensors and actions."
            )
        parts.append(demo.transitions())
    if not sum(map(len, parts)):
        raise TrainerError(f"{path} holds no recorded steps. Point demo_path at a .demo file or a folder of them.")
    joined = Transitions.join(parts)
    for position, sensor in enumerate(scene.observation_specs):
        if not all(sensor.shape):
            joined.observations.insert(position, np.zeros((len(joined), 0), np.float32))
    return joined

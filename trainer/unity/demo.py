"""Reads the .demo files that Unity's Demonstration Recorder writes."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import psutil
from google.protobuf.message import DecodeError
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from trainer.errors import ProtocolError, TrainerError
from trainer.experience import Transitions
from trainer.filetypes import DEMO, UNKNOWN, describe_file
from trainer.spec import StepBatch, spec_differences
from trainer.unity import limits
from trainer.unity.agents import AgentReader, ImageRules, read_actions
from trainer.unity.framing import clean_name, read_varint
from trainer.unity.generated import unity_pb2

_BEHAVIOR_OFFSET = 33
_FILE_BYTES = 2**30
_STEPS = 2**22
_RECORDS_PER_BATCH = 4096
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
    # False where that answer is not finite or lies outside its branch. It is then stored as zeros.
    previous_valid: np.ndarray
    depends_on_float_order: bool

    def transitions(self, only_valid: bool = False) -> Transitions:
        """Returns each observation with the action that answered it. Continuous values are as the game got them."""
        kept = ~self.steps.done[:-1]
        if only_valid:
            kept &= self.previous_valid[1:]
        rows = np.flatnonzero(kept)
        return Transitions(
            observations=[values[rows] for values in self.steps.observations if values.size],
            continuous=self.previous_continuous[rows + 1],
            discrete=self.previous_discrete[rows + 1],
            ended=(self.steps.done & ~self.steps.interrupted)[rows + 1],
            # A skipped row ends a sequence too, so that a memory never runs across the gap.
            last=~np.append(kept, False)[rows + 1],
        )


def read_demo(path: Path, float_order: str = "hwc") -> Demo:
    try:
        if not os.path.isfile(path):  # Reading a pipe could wait for ever.
            raise TrainerError(f"cannot read the demonstration {path}: it is {describe_file(path)}. Check the path.")
        if path.stat().st_size > _FILE_BYTES:
            raise ProtocolError("it is larger than 1 GiB. Record several shorter ones into a folder")
        return parse_demo(path.read_bytes(), float_order)
    except OSError as error:
        raise TrainerError(f"cannot read the demonstration {path}: {error.strerror}. Check the path.") from None
    except ProtocolError as error:
        found = describe_file(path)
        why = error if found in (DEMO, UNKNOWN) else f"it is {found}"
        raise TrainerError(f"{path} is not a usable demonstration: {why}.") from None


def parse_demo(data: bytes, float_order: str = "hwc") -> Demo:
    try:
        return _parse(data, float_order)
    except DecodeError:
        raise ProtocolError("its bytes are damaged. Record it again") from None


def _delimited(data: bytes, at: int) -> tuple[bytes, int]:
    """Returns the length-prefixed message that starts at `at`, and the offset after it."""
    size, at = read_varint(data, at)
    if at + size > len(data):
        raise ProtocolError("it is cut short. Record it again")
    return data[at : at + size], at + size


def _parse(data: bytes, float_order: str) -> Demo:
    header = unity_pb2.DemoHeader.FromString(_delimited(data, 0)[0])
    if header.api_version not in (0, 1):
        raise ProtocolError(f"it has format version {header.api_version}, and only 0 and 1 are known")
    if not 0 <= header.steps <= min(_STEPS, len(data)):
        raise ProtocolError(
            f"its header claims {header.steps % 2**32:,} steps in {len(data):,} bytes, and the limit is {_STEPS:,} "
            "steps. Record it again, as several shorter files if it is long"
        )
    if header.steps < 2:
        raise ProtocolError("it holds no steps, as when the game was killed while recording. Record it again")
    encoded, at = _delimited(data, _BEHAVIOR_OFFSET)
    behavior = unity_pb2.Behavior.FromString(encoded)
    actions = read_actions(behavior)
    # Stray bytes often follow the last record.
    records: Iterator[unity_pb2.DemoRecord] = islice(_records(data, at), header.steps)
    first = next(records)
    # Files without dimension properties are older than the channels-first layout.
    reader = AgentReader(first.agent, actions, ImageRules(False, "chw" if float_order == "chw" else "hwc"))
    _require_room(reader, header.steps)
    records, batches, tables = chain([first], records), [], []
    while batch := list(islice(records, _RECORDS_PER_BATCH)):
        agents = unity_pb2.AgentList(entries=[record.agent for record in batch]).SerializeToString()
        batches.append(reader.read(agents, reader.scalars(agents), 0, np.zeros(len(batch), np.int64)))
        tables.append(_action_table([record.previous_action for record in batch], actions))
    steps, table = StepBatch.join(batches), np.concatenate(tables)
    if not all(np.isfinite(values).all() for values in steps.observations if values.dtype.kind == "f"):
        raise ProtocolError("it holds NaN or infinite values. Fix the sensor, and record it again")
    continuous, discrete = table[:, : actions.continuous_size], table[:, actions.continuous_size :]
    valid = np.isfinite(continuous).all(1) & ((discrete >= 0) & (discrete < actions.discrete_branches)).all(1)
    table[~valid] = 0
    names = clean_name(header.name), clean_name(behavior.key.partition("?team=")[0])
    return Demo(*names, reader.spec, steps, continuous, discrete.astype(np.int64), valid, reader.depends_on_float_order)


def _records(data: bytes, at: int) -> Iterator[unity_pb2.DemoRecord]:
    while True:
        encoded, at = _delimited(data, at)
        record = unity_pb2.DemoRecord.FromString(encoded)
        if not record.agent.observations:
            raise ProtocolError("a record holds no observations, so the file is damaged. Record it again")
        yield record


def _require_room(reader: AgentReader, steps: int) -> None:
    """Refuses a file that would not fit in memory. Its size does not tell: images and zeros take few bytes."""
    continuous, branches = reader.spec.action_spec
    if (reader.values + continuous) * steps > _DECODED_VALUES:
        raise ProtocolError(f"it would decode to over {_DECODED_VALUES:,} values. Record a shorter one")
    row_bytes = sum(sensor.size * (sensor.png.dtype.itemsize if sensor.png else 4) for sensor in reader.sensors)
    # Joining and selecting rows each hold a second copy for a moment.
    needed = 2 * steps * (row_bytes + reader.choices + 4 * continuous + 12 * len(branches))
    if needed > (free := psutil.virtual_memory().available):
        raise ProtocolError(
            f"loading it would take {needed / 1e6:,.0f} MB of memory, and {free / 1e6:,.0f} MB are free. "
            "Use fewer or shorter recordings"
        )


def _action_table(recorded: list[unity_pb2.Action], spec: ActionSpec) -> np.ndarray:
    """Returns the actions as float32 [records, continuous values + branches]."""
    table = np.zeros((len(recorded), spec.continuous_size + spec.discrete_size), np.float32)
    for row, action in zip(table, recorded, strict=True):
        if values := [*action.continuous, *action.discrete] or action.old_values[:]:
            if len(values) != len(row):
                raise ProtocolError(f"a record has {len(values)} actions, but its behaviour has {len(row)}")
            row[:] = values
    return table


def _without_empty_sensors(spec: BehaviorSpec) -> BehaviorSpec:
    return BehaviorSpec([sensor for sensor in spec.observation_specs if all(sensor.shape)], spec.action_spec)


def demo_files(path: Path) -> list[Path]:
    """Returns the recordings in a folder, or else the path itself."""
    # macOS writes a ._ file beside each file on some disks.
    return sorted(file for file in path.glob("*.demo") if file.name[:2] != "._") if os.path.isdir(path) else [path]


def load_demonstrations(
    path: Path,
    spec: BehaviorSpec,
    float_order: str = "hwc",
    *,
    reads_actions: bool = True,
    warn: Callable[[str], object] = lambda message: None,
) -> Transitions:
    """Returns the transitions of a file, or of all in a folder, checked against the scene and with its sensors."""
    parts = []
    for file in demo_files(path):
        demo = read_demo(file, float_order)
        # Old recordings do not mark goals, so only the shapes must agree.
        recorded, wanted = _without_empty_sensors(demo.spec), _without_empty_sensors(spec)
        shapes = [[sensor.shape for sensor in spec.observation_specs] for spec in (recorded, wanted)]
        if shapes[0] != shapes[1] or recorded.action_spec != wanted.action_spec:
            raise TrainerError(
                f"{file} does not fit the game (recording -> game: {'; '.join(spec_differences(recorded, wanted))}).\n"
                "Record it again with the current sensors and actions."
            )
        parts.append(demo.transitions(only_valid=reads_actions))
        recorded_steps = np.count_nonzero(~demo.steps.done[:-1])
        if skipped := recorded_steps - len(parts[-1]):
            warn(
                f"{file}: skipped {skipped:,} of {recorded_steps:,} steps, whose action lies outside its branch or is "
                "not finite. Check what the agent's Heuristic writes."
            )
        if demo.depends_on_float_order and float_order == "auto":
            warn(
                f"{file} does not tell the order of its uncompressed images, so they are read as hwc.\nSet "
                "env_settings.float_image_order: hwc if package 4.0.0 or older recorded it, and chw if a later one did."
            )
    if not sum(map(len, parts)):
        raise TrainerError(f"{path} holds no usable steps. Point demo_path at a .demo file or a folder of them.")
    joined = Transitions.join(parts)
    for position, sensor in enumerate(spec.observation_specs):
        if not all(sensor.shape):
            joined.observations.insert(position, np.zeros((len(joined), 0), np.float32))
    return joined

"""The types that all packages share: sensors, actions, the description of a policy and a batch of steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import product
from math import prod
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType

SensorKind = Literal["vector", "buffer", "image"]
Array = TypeVar("Array")  # numpy's or torch's
Table = TypeVar("Table", bound=Any)  # a dataclass of arrays [rows, ...], whose `observations` is a list of them
Weights = Mapping[str, np.ndarray]

# Images stay integers until a network reads them. 16 bits hold the mean of up to six colour planes exactly.
FULL_BRIGHTNESS = {"uint8": 255, "int16": 255 * 120}

_PROPERTIES = {1: (1,), 2: (4, 1), 3: (1, 2, 2)}  # Unity's DimensionProperty of each axis, by the sensor's rank
_STACKED = re.compile(r"^StackingSensor_size(\d{1,9})_")


def sensor_spec(name: str, shape: Sequence[int], goal: bool = False) -> ObservationSpec:
    """Describes a sensor of the shape that networks see: [n], [entities, features] or [channels, height, width]."""
    properties = tuple(DimensionProperty(flag) for flag in _PROPERTIES[len(shape)])
    return ObservationSpec(tuple(int(size) for size in shape), properties, ObservationType(int(goal)), name)


def sensor_kind(sensor: ObservationSpec) -> SensorKind:
    kinds: tuple[SensorKind, ...] = ("vector", "buffer", "image")
    return kinds[len(sensor.shape) - 1]


def is_goal(sensor: ObservationSpec) -> bool:
    return sensor.observation_type == ObservationType.GOAL_SIGNAL


def as_floats(values: np.ndarray) -> np.ndarray:
    """Returns observations as a network takes them: images from 0 to 1, and everything else unchanged."""
    if values.dtype.kind == "f":
        return values
    return np.divide(values, FULL_BRIGHTNESS[values.dtype.name], dtype=np.float32)


def _join_observations(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenates one sensor's batches. Their types differ if only some games compress it."""
    if len(parts) == 1:
        return parts[0]
    if any(part.dtype != parts[0].dtype for part in parts):
        parts = [as_floats(part) for part in parts]
    return np.concatenate(parts)


def join_rows(parts: Sequence[Table]) -> Table:
    """Returns one table with the rows of all parts, in order."""
    names = [name for name in parts[0].__dataclass_fields__ if name != "observations"]
    columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    sensors = zip(*(part.observations for part in parts), strict=True)
    columns["observations"] = [_join_observations(sensor) for sensor in sensors]
    return type(parts[0])(**columns)


def select_rows(table: Table, rows: slice | np.ndarray) -> Table:
    """Returns a table of some rows: views for a slice, and copies for indices."""
    columns = {name: getattr(table, name)[rows] for name in table.__dataclass_fields__ if name != "observations"}
    columns["observations"] = [obs[rows] for obs in table.observations]
    return type(table)(**columns)


@dataclass(frozen=True)
class NetworkSpec:
    """An exported model may name only some of these. The rest take their defaults, so those never change."""

    hidden_units: int = 128
    num_layers: int = 2
    normalize: bool = False
    vis_encode_type: str = "simple"
    goal_conditioning_type: str = "hyper"
    memory_size: int = 0
    encoder_factory: str | None = None
    encoder_options: Mapping[str, Any] = field(default_factory=dict)
    board: tuple[int, ...] | None = None  # planes, height, width
    board_order: str = "planes"  # or "cells"; see nets/board_layout.py
    reaction_time: int = 0  # in decisions
    steadiness: float = 0.0


@dataclass(frozen=True)
class PolicySpec:
    """All that is needed to build a policy. Every checkpoint and exported model stores it."""

    sensors: tuple[ObservationSpec, ...]
    actions: ActionSpec
    network: NetworkSpec
    # SAC squashes continuous actions with tanh and learns their deviation per state; the others clip.
    squashed: bool = False

    @property
    def behavior_spec(self) -> BehaviorSpec:
        return BehaviorSpec(list(self.sensors), self.actions)

    @property
    def action_size(self) -> int:
        """The width of an action as a network's input: the continuous values, and then each branch one-hot."""
        return int(self.actions.continuous_size + sum(self.actions.discrete_branches))

    @property
    def recent_steps(self) -> int:
        """How many of its own last actions the policy is told."""
        return max(self.network.reaction_time, int(self.network.steadiness > 0))

    @property
    def recent_size(self) -> int:
        return self.recent_steps * self.action_size

    @property
    def memory_size(self) -> int:
        """What an agent carries between decisions in training: its LSTM's state, and then its recent actions."""
        return self.network.memory_size + self.recent_size

    def steadied(self, wished: Any, recent: Any) -> Any:
        """Returns the continuous actions to send, as arrays or tensors. Each keeps a share of its last value."""
        kept = self.network.steadiness
        return recent[:, : self.actions.continuous_size] * kept + wished * (1 - kept) if kept else wished

    def to_json(self) -> dict[str, Any]:
        return {
            "sensors": [{"name": s.name, "shape": list(s.shape), "goal": is_goal(s)} for s in self.sensors],
            "continuous": self.actions.continuous_size,
            "branches": list(self.actions.discrete_branches),
            "network": asdict(self.network),
            "squashed": self.squashed,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> PolicySpec:
        network = NetworkSpec(**stored["network"])
        return cls(
            tuple(sensor_spec(**sensor) for sensor in stored["sensors"]),
            ActionSpec(stored["continuous"], tuple(stored["branches"])),
            replace(network, board=tuple(network.board) if network.board else None),  # JSON has no tuples.
            stored["squashed"],
        )


class StoredPolicy(NamedTuple):
    spec: PolicySpec
    weights: Weights


def describe_sensor(sensor: ObservationSpec | None) -> str:
    if sensor is None:
        return "absent"
    return " x ".join(map(str, sensor.shape)) + (" (goal)" if is_goal(sensor) else "")


def describe_actions(actions: ActionSpec) -> str:
    parts = [f"{actions.continuous_size} continuous"] if actions.continuous_size else []
    if actions.discrete_branches:
        parts.append(f"branches {list(actions.discrete_branches)}")
    return " and ".join(parts) or "none"


def stacked_frames(sensor: ObservationSpec) -> int:
    """Returns how many frames the sensor stacks along its first axis, oldest first, which Unity writes in its name."""
    stacked = _STACKED.match(sensor.name)
    frames = int(stacked[1]) if stacked else 1
    return frames if frames and sensor.shape[0] % frames == 0 else 1


def frame_shape(sensor: ObservationSpec) -> tuple[int, ...]:
    return (sensor.shape[0] // stacked_frames(sensor), *sensor.shape[1:])


def plain_name(sensor: ObservationSpec) -> str:
    """Returns the name without the sizes that Unity writes into it. It is empty for a model that stores only shapes."""
    return re.sub(r"_size\d+$|^obs_\d+$", "", _STACKED.sub("", sensor.name))


def pair_sensors(old: Sequence[ObservationSpec], new: Sequence[ObservationSpec]) -> dict[int, int]:
    """Returns the old position for each new one: matched by name, and then by shape, as if the sensor was renamed.

    Among sensors with no name, or with the same one, the nearest size wins. An agent's only sensor is always paired.
    """
    clues: list[Callable[[ObservationSpec, ObservationSpec], bool]] = [
        lambda before, after: before.name == after.name and before.shape == after.shape,
        lambda before, after: plain_name(before) == plain_name(after) != "",
        lambda before, after: before.shape == after.shape,
        lambda before, after: frame_shape(before) == frame_shape(after),
        lambda before, after: not (plain_name(before) and plain_name(after)) or len(old) == len(new) == 1,
    ]

    def size_gap(pair: tuple[int, int]) -> int:
        return abs(prod(new[pair[0]].shape) - prod(old[pair[1]].shape))

    candidates = sorted(product(range(len(new)), range(len(old))), key=size_gap)
    paired: dict[int, int] = {}
    taken: set[int] = set()
    for clue in clues:
        for position, source in candidates:
            is_free = position not in paired and source not in taken
            if is_free and sensor_kind(old[source]) == sensor_kind(new[position]) and clue(old[source], new[position]):
                paired[position] = source
                taken.add(source)
    return dict(sorted(paired.items()))


def _sensor_differences(old: Sequence[ObservationSpec], new: Sequence[ObservationSpec]) -> list[str]:
    paired, changes = pair_sensors(old, new), []
    for position, sensor in enumerate(new):
        before = old[paired[position]] if position in paired else None
        if describe_sensor(before) != describe_sensor(sensor):
            changes.append(f'sensor "{sensor.name}": {describe_sensor(before)} -> {describe_sensor(sensor)}')
    gone = (sensor for source, sensor in enumerate(old) if source not in paired.values())
    changes += [f'sensor "{sensor.name}": {describe_sensor(sensor)} -> absent' for sensor in gone]
    if changes:
        return changes
    moved = ((position, source) for position, source in paired.items() if position != source)
    return [f'sensor "{new[position].name}": place {source + 1} -> {position + 1}' for position, source in moved]


def spec_differences(before: BehaviorSpec, after: BehaviorSpec) -> list[str]:
    """Lists what keeps a policy made for `before` from playing `after`. A sensor may be renamed if it stays put."""
    changes = _sensor_differences(before.observation_specs, after.observation_specs)
    old_size, new_size = (sum(prod(sensor.shape) for sensor in spec.observation_specs) for spec in (before, after))
    if old_size != new_size:
        changes.insert(0, f"observations: {old_size} -> {new_size}")
    if before.action_spec != after.action_spec:
        changes.append(f"actions: {describe_actions(before.action_spec)} -> {describe_actions(after.action_spec)}")
    return changes


def network_differences(before: NetworkSpec, after: NetworkSpec) -> Iterator[str]:
    for setting in fields(NetworkSpec):
        old, new = getattr(before, setting.name), getattr(after, setting.name)
        if old != new:
            yield f"{setting.name}: {old} -> {new}"


@dataclass(slots=True)
class StepBatch:
    """One behaviour's agent entries, a row each, in the order in which their actions are expected."""

    game: np.ndarray  # int64: which connection, since agent and group ids repeat between games
    team: np.ndarray  # int64
    agent: np.ndarray  # int64
    group: np.ndarray  # int64; 0 means none
    done: np.ndarray  # bool
    interrupted: np.ndarray  # bool
    reward: np.ndarray  # float32; pays for the agent's previous action
    group_reward: np.ndarray  # float32
    action_mask: np.ndarray  # bool [rows, sum of branch sizes]
    observations: list[np.ndarray]  # per sensor [rows, *shape]; see `as_floats`

    def __len__(self) -> int:
        return len(self.agent)

    def part(self, rows: slice) -> StepBatch:
        return select_rows(self, rows)

    @classmethod
    def join(cls, batches: Sequence[StepBatch]) -> StepBatch:
        return batches[0] if len(batches) == 1 else join_rows(batches)


def acting_weights(state: Mapping[str, Array]) -> dict[str, Array]:
    """Returns the actor's tensors from a learner's state. They are what plays, becomes a snapshot and is exported."""
    return {name.removeprefix("actor."): values for name, values in state.items() if name.startswith("actor.")}

"""Finds a policy's old sensors and values among those of a game that has changed."""

import re
from collections.abc import Sequence

import numpy as np
from mlagents_envs.base_env import ObservationSpec

from trainer.spec import is_goal, sensor_kind, sensor_spec

Indices = tuple[np.ndarray, np.ndarray]  # old positions, and the new ones of the same features


def _frames(sensor: ObservationSpec) -> int:
    stacked = re.match(r"StackingSensor_size(\d+)_", sensor.name)
    frames = int(stacked[1]) if stacked else 1
    return frames if frames and sensor.shape[0] % frames == 0 else 1


def match_sensors(old: Sequence[ObservationSpec], new: Sequence[ObservationSpec]) -> dict[int, int]:
    """New position -> old position. Unity writes sizes into names, so names are also compared without them."""
    clues = (
        lambda sensor: sensor.name,
        lambda sensor: re.sub(r"StackingSensor_size\d+_|_size\d+", "", sensor.name),
        lambda sensor: sensor.shape,
        lambda sensor: None,
    )
    matched: dict[int, int] = {}
    for clue in clues:
        for position, sensor in enumerate(new):
            wanted = (sensor_kind(sensor), clue(sensor))
            free = (k for k, s in enumerate(old) if k not in matched.values() and (sensor_kind(s), clue(s)) == wanted)
            if position not in matched and (found := next(free, None)) is not None:
                matched[position] = found
    return matched


def match_values(old: ObservationSpec, new: ObservationSpec) -> Indices:
    """Of two vectors. New values are taken to follow the old ones in each frame, and new frames to be the oldest."""
    if old.shape == new.shape:
        return np.arange(old.shape[0]), np.arange(old.shape[0])
    grids = [np.arange(sensor.shape[0]).reshape(_frames(sensor), -1) for sensor in (old, new)]
    frames, size = np.minimum(grids[0].shape, grids[1].shape)
    return grids[0][-frames:, :size].ravel(), grids[1][-frames:, :size].ravel()


def named_like(shapes: Sequence[Sequence[int]], live: Sequence[ObservationSpec]) -> list[ObservationSpec]:
    """For a model that stores only shapes. Names, and which are goals, come from the sensors that they match."""
    old = [sensor_spec(f"obs_{k}", shape) for k, shape in enumerate(shapes)]
    for position, source in match_sensors(old, live).items():
        old[source] = sensor_spec(live[position].name, old[source].shape, is_goal(live[position]))
    return old

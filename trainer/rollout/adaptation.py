"""Lets a model play a game that has since gained sensors or actions. It sees and does only what it knew."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

from trainer.rollout.policies import Decision, FixedPolicy
from trainer.sensor_matching import match_sensors, match_values
from trainer.spec import describe_actions, describe_sensor, sensor_kind


@dataclass(frozen=True)
class Adaptation:
    old: BehaviorSpec
    new: BehaviorSpec

    def positions(self) -> dict[int, int]:
        """Old position -> new position."""
        return {old: new for new, old in match_sensors(self.old.observation_specs, self.new.observation_specs).items()}

    def losses(self) -> list[str]:
        """What the model needs and the game lacks. With any, it cannot play."""
        lost, positions = [], self.positions()
        for k, old in enumerate(self.old.observation_specs):
            new = self.new.observation_specs[positions[k]] if k in positions else None
            if new is None or sensor_kind(old) == "image":
                is_kept = new is not None and old.shape == new.shape
            elif sensor_kind(old) == "vector":
                is_kept = len(match_values(old, new)[0]) == old.shape[0]
            else:
                is_kept = all(np.less_equal(old.shape, new.shape))
            lost += [] if is_kept else [f'sensor "{old.name}": {describe_sensor(old)} -> {describe_sensor(new)}']
        before, after = self.old.action_spec, self.new.action_spec
        sizes = [(spec.continuous_size, spec.discrete_size, *spec.discrete_branches) for spec in (before, after)]
        if any(old_size > new_size for old_size, new_size in zip(*sizes, strict=False)):
            lost.append(f"actions: {describe_actions(before)} -> {describe_actions(after)}")
        return lost

    def gains(self) -> list[str]:
        lines, sources = [], {new: self.old.observation_specs[old] for old, new in self.positions().items()}
        for k, sensor in enumerate(self.new.observation_specs):
            if k not in sources:
                lines.append(f'it does not see the sensor "{sensor.name}"')
            elif sources[k].shape != sensor.shape:
                sizes = f"{describe_sensor(sources[k])} of {describe_sensor(sensor)}"
                lines.append(f'it sees {sizes} in "{sensor.name}", with the old values taken to come first')
        if self.old.action_spec != self.new.action_spec:
            lines.append("it leaves new actions at 0, or at the first choice that is allowed")
        return lines


class AdaptedPolicy:
    def __init__(self, policy: FixedPolicy, adaptation: Adaptation) -> None:
        self.policy, self.memory_size = policy, policy.memory_size
        old, new, positions = adaptation.old, adaptation.new, adaptation.positions()
        self._views: list[tuple[int, Sequence[np.ndarray | slice]]] = []
        for k, sensor in enumerate(old.observation_specs):
            is_vector, live = sensor_kind(sensor) == "vector", new.observation_specs[positions[k]]
            view = [match_values(sensor, live)[1]] if is_vector else [slice(size) for size in sensor.shape]
            self._views.append((positions[k], view))
        self._old_sizes, self._dimensions = old.action_spec.discrete_branches, new.action_spec.continuous_size
        self._branches = [slice(*ends) for ends in pairwise([0, *accumulate(new.action_spec.discrete_branches)])]

    def act(self, observations: Sequence[np.ndarray], action_mask: np.ndarray, memory: np.ndarray) -> Decision:
        masks = [action_mask[:, branch] for branch in self._branches]
        known = [mask[:, :size] for mask, size in zip(masks, self._old_sizes, strict=False)]
        seen = [np.ascontiguousarray(observations[position][(slice(None), *view)]) for position, view in self._views]
        old = self.policy.act(seen, np.concatenate([action_mask[:, :0], *known], 1), memory)
        continuous = np.pad(old.continuous, ((0, 0), (0, self._dimensions - old.continuous.shape[1])))
        discrete = np.zeros((len(action_mask), len(masks)), np.int64)
        for k, mask in enumerate(masks):
            first = mask.argmax(1)
            discrete[:, k] = np.where(known[k].any(1), old.discrete[:, k], first) if k < len(known) else first
        return Decision(continuous, discrete, old.memory)

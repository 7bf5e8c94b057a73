"""Carries weights into a network whose sensors, actions or widths have changed.

Old units keep their weights and take zero from anything new, so they compute what they did before.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from trainer.nets.actor import Actor, branch_segments
from trainer.nets.layers import Segments
from trainer.sensor_matching import Indices, match_sensors, match_values
from trainer.spec import PolicySpec, describe_actions, describe_sensor, network_differences, sensor_kind

TOLERANCE = 1e-5


def _prefix(old: int, new: int) -> Indices:
    return np.arange(min(old, new)), np.arange(min(old, new))


@dataclass
class Widening:
    old: PolicySpec
    new: PolicySpec

    def __post_init__(self) -> None:
        self.matched = match_sensors(self.old.sensors, self.new.sensors)

    def copy_weights(self, source_net: nn.Module, target_net: nn.Module) -> list[str]:
        """Fills `target_net` in place. Returns the names of its tensors that got nothing."""
        stored, source_axes, target_axes = source_net.state_dict(), _axes(source_net), _axes(target_net)
        fresh = []
        for name, target in target_net.state_dict().items():
            source_name = re.sub(r"(?<=sensors\.)\d+", lambda found: str(self.matched.get(int(found[0]))), name)
            source = stored.get(source_name)
            if source is None or source.dim() != target.dim():
                fresh.append(name)
            elif not source.dim():
                target.copy_(source)
            else:
                pairs = zip(source_axes[source_name], target_axes[name], strict=True)
                old, new = zip(*(self._follow(*pair) for pair in pairs), strict=True)
                if target.dim() > 1:
                    target[new[0]] = 0
                target[np.ix_(*new)] = source[np.ix_(*old)].to(target.device)
        return fresh

    def _follow(self, old: Segments | int, new: Segments | int) -> Indices:
        old, new = ([("all", axis)] if isinstance(axis, int) else axis for axis in (old, new))
        starts = {label: (start, size) for label, start, size in _spans(old)}
        sources, targets = [np.zeros(0, int)], [np.zeros(0, int)]
        for label, start, size in _spans(new):
            if (before := starts.get(self.matched.get(label, "") if isinstance(label, int) else label)) is not None:
                is_vector = isinstance(label, int) and sensor_kind(self.new.sensors[label]) == "vector"
                source, target = self._vector(int(label)) if is_vector else _prefix(before[1], size)
                sources.append(source + before[0])
                targets.append(target + start)
        return np.concatenate(sources), np.concatenate(targets)

    def _vector(self, position: int) -> Indices:
        return match_values(self.old.sensors[self.matched[position]], self.new.sensors[position])

    @torch.no_grad()
    def max_output_change(self, source_net: Actor, target_net: Actor) -> float:
        """The largest change of an old action's mean or logit on old inputs, whatever the new inputs hold."""
        generator = torch.Generator().manual_seed(0)
        memories = [torch.zeros(16, spec.network.memory_size) for spec in (self.old, self.new)]
        old_heads, new_heads = self._follow(*(_head_segments(spec) for spec in (self.old, self.new)))
        worst = 0.0
        for _ in range(3):
            # Away from zero, or an entity could pass for padding in one network and not in the other.
            before, after = (
                [0.1 + torch.rand(16, *sensor.shape, generator=generator) for sensor in spec.sensors]
                for spec in (self.old, self.new)
            )
            for position, source in self.matched.items():
                self._show_again(before[source], after[position], position)
            was, memories[0] = source_net(before, memories[0])
            now, memories[1] = target_net(after, memories[1])
            # Relative to large logits, whose float32 rounding alone passes the tolerance.
            change = (was[:, old_heads] - now[:, new_heads]).abs().numpy().max(initial=0.0)
            worst = max(worst, float(change) / max(1.0, float(was.abs().max())))
        return worst

    def _show_again(self, before: torch.Tensor, after: torch.Tensor, position: int) -> None:
        if before.dim() == 2:
            source, target = self._vector(position)
            after[:, target] = before[:, source]
            return
        if before.dim() == 3:
            after[:, before.shape[1] :] = 0  # Room for more entities stays empty.
        overlap = tuple(slice(min(sizes)) for sizes in zip(before.shape, after.shape, strict=True))
        after[overlap] = before[overlap]

    def changes(self) -> list[str]:
        lines = []
        for position, sensor in enumerate(self.new.sensors):
            before = self.old.sensors[self.matched[position]] if position in self.matched else None
            if before is None:
                lines.append(f'new sensor "{sensor.name}" ({describe_sensor(sensor)})')
            elif describe_sensor(before) != describe_sensor(sensor):
                lines.append(
                    f'sensor "{sensor.name}": {describe_sensor(before)} -> {describe_sensor(sensor)}, '
                    "with the old values taken to come first"
                )
        kept = set(self.matched.values())
        lines += [f'sensor "{s.name}" is gone' for k, s in enumerate(self.old.sensors) if k not in kept]
        if self.old.actions != self.new.actions:
            lines.append(f"actions: {describe_actions(self.old.actions)} -> {describe_actions(self.new.actions)}")
        return lines + list(network_differences(self.old.network, self.new.network))


def _head_segments(spec: PolicySpec) -> Segments:
    """Log sigmas have no counterpart between SAC and the others, so they are labelled apart."""
    dimensions = spec.actions.continuous_size
    return [("mean", dimensions), (f"log sigma {spec.squashed}", dimensions), *branch_segments(spec.actions)]


def _spans(segments: Segments) -> Iterator[tuple[int | str, int, int]]:
    start = 0
    for label, size in segments:
        yield label, start, size
        start += size


def _axes(network: nn.Module) -> dict[str, Sequence[Segments | int]]:
    axes: dict[str, Sequence[Segments | int]] = {name: tuple(t.shape) for name, t in network.state_dict().items()}
    for path, module in network.named_modules():
        if type(module).__module__.startswith("trainer."):
            axes |= {f"{path}.{name}".lstrip("."): named for name, named in getattr(module, "segments", {}).items()}
    return axes

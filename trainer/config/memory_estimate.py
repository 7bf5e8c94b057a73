"""The least memory that training a behaviour takes, so that settings which cannot fit are refused at the start."""

from contextlib import suppress
from pathlib import Path

import psutil

from trainer.config.sections.scalars import shown
from trainer.config.settings import BehaviorSettings, NetworkSettings, Settings
from trainer.errors import TrainerError

_FLOAT_BYTES = 4
# A weight, its gradient and Adam's two moments.
_TRAINED_WEIGHT_BYTES = 4 * _FLOAT_BYTES
# One observation, one action, the reward, the link to the next row and two flags.
_SMALLEST_ROW_BYTES = 22
# An ONNX model is one protobuf message.
_LARGEST_MODEL_BYTES = 2**31
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_memory() -> int:
    """Bytes of RAM, or a container's limit if that is lower, plus swap."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_bytes()))
    try:
        return min(limits) + psutil.swap_memory().total
    except (RuntimeError, OSError):  # Windows reports swap through performance counters, which may be turned off.
        return min(limits)


def require_memory_for_config(settings: Settings) -> None:
    """Each behaviour is judged alone, since a game may use only some of those that are listed."""
    behaviors = settings.behaviors or {"default_settings": settings.default_settings or BehaviorSettings()}
    for name in {max(behaviors, key=lambda name: measure(behaviors[name])) for measure in (_total, _model_bytes)}:
        require_memory(name, behaviors[name])


def require_memory(
    behavior: str, settings: BehaviorSettings, bytes_per_row: int = 0, inputs: int = 0, has_goal: bool = False
) -> None:
    """The last three are known once a game has connected. `inputs` counts the vector observations."""
    parts = _parts(settings, bytes_per_row, inputs, has_goal)
    needed, available = sum(parts.values()), machine_memory()
    cause = max(parts, key=parts.__getitem__)
    need = f"{shown(behavior)} would need at least {_size(needed)} of memory to train"
    if needed > available:
        raise TrainerError(
            f"{need}, and this machine has {_size(available)}.\nOf that, {_size(parts[cause])} is for {cause}."
        )
    if (model := _model_bytes(settings, inputs, has_goal)) > _LARGEST_MODEL_BYTES:
        raise TrainerError(
            f"{need}, and its model would take {_size(model)}, where an ONNX file holds {_size(_LARGEST_MODEL_BYTES)}."
            f"\nLower {_shape(settings.network_settings, has_goal)}."
        )


def _total(settings: BehaviorSettings) -> int:
    return sum(_parts(settings, 0, 0, False).values())


def _parts(settings: BehaviorSettings, bytes_per_row: int, inputs: int, has_goal: bool) -> dict[str, int]:
    """Bytes, by what takes them and how to lower it."""
    network, learning, self_play = settings.network_settings, settings.hyperparameters, settings.self_play
    model = _model_bytes(settings, inputs, has_goal)
    actor = model // _FLOAT_BYTES
    if settings.trainer_type == "sac":
        critics, batch = 2 * actor, learning.batch_size
    else:
        # POCA's critic has no hypernetwork.
        critic = actor if settings.trainer_type == "ppo" else _weights(network, inputs, False)
        critics = 0 if getattr(learning, "shared_critic", False) and not settings.uses_groups else critic
        batch = min(learning.batch_size, learning.buffer_size)
    row = max(bytes_per_row, _SMALLEST_ROW_BYTES + _FLOAT_BYTES * (network.memory.memory_size if network.memory else 0))
    activations = _FLOAT_BYTES * network.hidden_units * max(network.num_layers, 1)
    parts = {
        f"the networks: lower {_shape(network, has_goal)}": _TRAINED_WEIGHT_BYTES * (actor + critics),
        f"a full buffer: lower buffer_size ({learning.buffer_size:,})": learning.buffer_size * row,
        f"one batch: lower batch_size ({learning.batch_size:,})": batch * (row + activations),
    }
    for name, signal in settings.reward_signals.active().items():
        if name != "extrinsic":
            own = signal.network_settings.model_copy(update={"memory": None})
            cause = f"the {name} network: under reward_signals.{name}, lower {_shape(own, has_goal)}"
            parts[cause] = _TRAINED_WEIGHT_BYTES * _weights(own, inputs, has_goal)
    if self_play:
        if exploiters := self_play.exploiters:
            cause = f"the exploiters: lower their count ({exploiters.count}) or {_shape(network, has_goal)}"
            parts[cause] = exploiters.count * _TRAINED_WEIGHT_BYTES * (actor + critics)
        snapshots = min(self_play.window + self_play.keep_old, 1 + settings.max_steps // self_play.save_steps)
        cause = f"{snapshots:,} snapshots: lower window ({self_play.window:,}) or keep_old ({self_play.keep_old:,})"
        parts[cause] = snapshots * model
    return parts


def _model_bytes(settings: BehaviorSettings, inputs: int = 0, has_goal: bool = False) -> int:
    return _FLOAT_BYTES * _weights(settings.network_settings, inputs, has_goal)


def _weights(network: NetworkSettings, inputs: int, has_goal: bool) -> int:
    """Of the body and the LSTM. Heads, image encoders and attention are left out."""
    width, layers = network.hidden_units, max(network.num_layers, 1)
    first = 1 if network.encoder else max(inputs, 1)
    weights = width * first + (layers - 1) * width**2
    if _has_hypernetwork(network, has_goal):
        weights += width**2 * (width if layers > 1 else first)
    lstm = network.memory.memory_size // 2 if network.memory else 0
    return weights + 4 * lstm * (width + lstm)


def _has_hypernetwork(network: NetworkSettings, has_goal: bool) -> bool:
    return has_goal and network.goal_conditioning_type == "hyper" and not network.encoder


def _shape(network: NetworkSettings, has_goal: bool) -> str:
    text = f"hidden_units ({network.hidden_units:,}) or num_layers ({network.num_layers:,})"
    text += f" or memory_size ({network.memory.memory_size:,})" if network.memory else ""
    return text + ", or set goal_conditioning_type: none" * _has_hypernetwork(network, has_goal)


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"

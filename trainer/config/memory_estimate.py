"""Refuses a buffer that cannot fit in memory, or an absurdly large network, before either is built."""

from contextlib import suppress
from pathlib import Path

import psutil

from trainer.config.sections.scalars import shown
from trainer.config.settings import BehaviorSettings, NetworkSettings, Settings
from trainer.errors import TrainerError

# An ONNX model is one protobuf message, which cannot be larger.
MAX_NETWORK_BYTES = 2**31

_FLOAT_BYTES = 4
# One observation, one action, the reward, the link to the next row and two flags.
_SMALLEST_ROW_BYTES = 22
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _ram() -> int:
    """Returns the machine's bytes, or a container's limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_bytes()))
    return min(limits)


def free_memory(own: int) -> int:
    """Returns the bytes of RAM that are still to be had, for a run that has taken `own` bytes."""
    return min(psutil.virtual_memory().available, _ram() - own)


def machine_memory() -> int:
    """Returns the bytes of RAM and swap."""
    try:
        return _ram() + psutil.swap_memory().total
    except (RuntimeError, OSError):  # Windows reports swap through performance counters, which may be turned off.
        return _ram()


def require_memory_for_config(settings: Settings) -> None:
    """Checks each behaviour alone, since a game may use only some of those that are listed."""
    behaviors = settings.behaviors or {"default_settings": settings.default_settings or BehaviorSettings()}
    for name, behavior in behaviors.items():
        require_memory(name, behavior)


def require_memory(
    behavior: str, settings: BehaviorSettings, bytes_per_row: int = 0, inputs: int = 0, has_goal: bool = False
) -> None:
    """Checks a behaviour's networks and buffer. The last three arguments are known once a game has connected.

    `bytes_per_row` is the size of one agent's observations as they are stored, and `inputs` counts its vector values.
    """
    network = settings.network_settings
    _require_small_network(behavior, "network_settings", network, inputs, has_goal)
    for name, signal in settings.reward_signals.active().items():
        if name != "extrinsic":
            encoder = signal.network_settings.model_copy(update={"memory": None})
            _require_small_network(behavior, f"reward_signals.{name}.network_settings", encoder, inputs, has_goal)
    rows = settings.hyperparameters.buffer_size
    lstm_bytes = _FLOAT_BYTES * network.memory.memory_size if network.memory else 0
    needed, available = rows * max(bytes_per_row, _SMALLEST_ROW_BYTES + lstm_bytes), machine_memory()
    if needed > available:
        raise TrainerError(
            f"{shown(behavior)} would need at least {_gigabytes(needed)} of memory for a full buffer, and this machine "
            f"has {_gigabytes(available)}.\nLower buffer_size ({rows:,})."
        )


def _require_small_network(behavior: str, key: str, network: NetworkSettings, inputs: int, has_goal: bool) -> None:
    """Counts the weights of the body and the LSTM. Heads, image encoders and attention are left out."""
    width, layers = network.hidden_units, max(network.num_layers, 1)
    first_inputs = 1 if network.encoder else max(inputs, 1)
    weights = width * first_inputs + (layers - 1) * width**2
    advice = f"lower hidden_units ({width:,}) or num_layers ({network.num_layers:,})"
    if network.memory:
        lstm_width = network.memory.memory_size // 2
        weights += 4 * lstm_width * (width + lstm_width)
        advice += f" or memory_size ({network.memory.memory_size:,})"
    if has_goal and network.goal_conditioning_type == "hyper" and not network.encoder:
        # A hypernetwork has an output for each weight of the last layer.
        weights += width**2 * (width if layers > 1 else first_inputs)
        advice += ", or set goal_conditioning_type: none"
    if (needed := _FLOAT_BYTES * weights) > MAX_NETWORK_BYTES:
        raise TrainerError(
            f"{shown(behavior)} would need at least {_gigabytes(needed)} of memory for one network's weights. The "
            f"limit is the {_gigabytes(MAX_NETWORK_BYTES)} that an ONNX file holds.\nUnder {key}, {advice}."
        )


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"

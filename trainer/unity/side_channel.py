"""Side-channel frames: engine settings and environment parameters out, statistics in."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from uuid import UUID

from trainer.config.schema import EngineSettings, Sampler
from trainer.errors import ProtocolError
from trainer.unity import limits

ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
STATS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le

_HEAD = struct.Struct("<16si")
_SAMPLERS = ("uniform", "gaussian", "multirangeuniform")
_AGGREGATIONS = ("average", "latest", "sum", "histogram")


class Stat(NamedTuple):
    name: str
    value: float
    aggregation: str


def _frame(channel: bytes, payload: bytes) -> bytes:
    return _HEAD.pack(channel, len(payload)) + payload


def engine_frames(engine: EngineSettings) -> bytes:
    payloads = (
        struct.pack("<iii", 0, engine.width, engine.height),
        struct.pack("<ii", 1, engine.quality_level),
        struct.pack("<if", 2, engine.time_scale),
        struct.pack("<ii", 3, engine.target_frame_rate),
        struct.pack("<ii", 4, engine.capture_frame_rate),
    )
    return b"".join(_frame(ENGINE, payload) for payload in payloads)


def parameter_frames(samplers: Mapping[str, Sampler]) -> bytes:
    return b"".join(_frame(PARAMETERS, _parameter(name, sampler)) for name, sampler in samplers.items())


def _parameter(name: str, sampler: Sampler) -> bytes:
    key = name.encode("ascii", "replace")
    head = struct.pack("<i", len(key)) + key
    arguments = sampler.arguments()
    floats = struct.pack(f"<{len(arguments)}f", *arguments)
    if sampler.sampler_type == "constant":
        return head + struct.pack("<i", 0) + floats
    count = struct.pack("<i", len(arguments)) if sampler.sampler_type == "multirangeuniform" else b""
    return head + struct.pack("<iii", 1, sampler.seed, _SAMPLERS.index(sampler.sampler_type)) + count + floats


def read_stats(data: bytes) -> list[Stat]:
    """The statistics among a game's frames. Other channels are the game's own business."""
    return [_stat(payload) for channel, payload in _frames(data) if channel == STATS]


def _frames(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    for _ in range(limits.STATS_PER_MESSAGE + 1):
        if at == len(data):
            return
        if at + _HEAD.size > len(data):
            raise ProtocolError("a side-channel frame is cut short")
        channel, size = _HEAD.unpack_from(data, at)
        at += _HEAD.size
        if not 0 <= size <= len(data) - at:
            raise ProtocolError(f"a side-channel frame claims {size} bytes where {len(data) - at} are left")
        yield channel, data[at : at + size]
        at += size
    raise ProtocolError(f"a message holds over {limits.STATS_PER_MESSAGE:,} side-channel frames. Record fewer stats")


def _stat(payload: bytes) -> Stat:
    length = int.from_bytes(payload[:4], "little", signed=True)
    if length < 0 or len(payload) < 4 + length + 8:
        raise ProtocolError("a statistic on the side channel is cut short")
    value, aggregation = struct.unpack_from("<fi", payload, 4 + length)
    name = payload[4 : 4 + min(length, limits.NAME_LENGTH)].decode("ascii", "replace")
    return Stat(name, value, _AGGREGATIONS[aggregation if 0 <= aggregation < len(_AGGREGATIONS) else 0])

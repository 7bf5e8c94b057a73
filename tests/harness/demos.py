"""Writes .demo files as Unity's recorder does."""

from tests.harness.editor import Duel
from trainer.unity.generated import unity_pb2 as wire


def _delimited(message):
    data, size, prefix = message.SerializeToString(), message.ByteSize(), b""
    while size >= 128:
        prefix, size = prefix + bytes([size & 127 | 128]), size >> 7
    return prefix + bytes([size]) + data


def duel_demo(steps=60, **scene):
    """A player who always names the cue."""
    duel, records, previous = Duel(names=("Duel",), areas=1, **scene), [], wire.Action()
    dimensions, branches = duel.actions
    while len(records) < steps:
        records += [wire.DemoRecord(agent=entry, previous_action=previous) for entry in duel.reports()[duel.keys[0]]]
        cue = int(duel.cues.flat[0])
        previous = wire.Action(continuous=[cue - 0.5] * dimensions, discrete=[cue] * len(branches))
        duel.advance({0: previous})
    header = _delimited(wire.DemoHeader(api_version=1, name="Expert", steps=len(records)))
    behavior = wire.Behavior(key=duel.keys[0], actions={"continuous": dimensions, "branches": branches})
    return header.ljust(33, b"\0") + b"".join(map(_delimited, [behavior, *records]))

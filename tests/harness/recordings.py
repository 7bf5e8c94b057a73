"""Reads the transcripts of Unity's own C# code."""

import json
import struct

NAMES = ("teams", "turns", "asymmetric", "visual-3x", "visual-2x")


def read_recording(shared, name):
    """What the game sent, from the handshake to Stop, and the values that went in."""
    data, sent = (shared / "unity/recordings" / f"{name}.wire").read_bytes(), []
    while data:
        direction, size = struct.unpack_from("<BI", data)
        sent += [] if direction else [data[5 : 5 + size]]
        data = data[5 + size :]
    return sent, json.loads((shared / "unity/recordings" / f"{name}.json").read_text())

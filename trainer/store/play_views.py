"""The file that says how each behaviour of a run plays. Training writes it anew, so a damaged one counts as none."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trainer.store.files import atomic_write
from trainer.store.folder import RunFolder


def _path(folder: RunFolder) -> Path:
    return folder.logs / "play.json"


def write_play_views(folder: RunFolder, views: Mapping[str, Any]) -> None:
    atomic_write(_path(folder), json.dumps({"behaviors": views}).encode())


def read_play_views(folder: RunFolder) -> dict[str, Any]:
    try:
        return dict(json.loads(_path(folder).read_bytes())["behaviors"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}

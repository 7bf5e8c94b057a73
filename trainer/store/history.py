"""A run's summaries and results as lines of JSON, which the report is drawn from."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from trainer.store.folder import RunFolder

# The tags that are read back, by the report or the display.
REWARD, GROUP_REWARD = "Environment/Cumulative Reward", "Environment/Group Cumulative Reward"
RATING, RATING_MARGIN = "Self-play/ELO", "Self-play/ELO Margin"
SCORE_AGAINST = "Self-play/Score against "


def append_history(folder: RunFolder, kind: str, behavior: str, step: int, content: Mapping[str, Any]) -> None:
    line = json.dumps({"kind": kind, "behavior": behavior, "step": step, **content}, allow_nan=False)
    with folder.history.open("a", encoding="utf-8") as file:
        # A start begins on a fresh line, in case a kill tore the last one.
        file.write(("\n" if kind == "start" else "") + line + "\n")


def read_history(folder: RunFolder) -> dict[str, list[dict[str, Any]]]:
    """By behaviour, without what a crash or a rewind left beyond the step from which the run went on."""
    records: dict[str, list[dict[str, Any]]] = {}
    with suppress(FileNotFoundError), folder.history.open(encoding="utf-8", errors="replace") as file:
        for line in file:
            with suppress(ValueError, KeyError, TypeError):
                record = json.loads(line)
                own, step = records.setdefault(str(record["behavior"]), []), int(record["step"])
                if record["kind"] == "start":
                    own[:] = [earlier for earlier in own if earlier["step"] <= step]
                else:
                    own.append(record)
    return records

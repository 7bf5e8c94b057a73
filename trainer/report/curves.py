"""One behaviour's history in one run, as curves and as a table of snapshots."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ghost.records import Record

_MOST_POINTS = 600
_MOST_SNAPSHOTS = 60
_FEWEST_GAMES = 10  # a lost game or two would look like a cycle


@dataclass
class Curves:
    run: str
    points: dict[str, dict[int, float]] = field(default_factory=dict)  # by tag, then by step
    meetings: dict[str, dict[str, Record]] = field(default_factory=dict)  # by snapshot, then by opponent

    @classmethod
    def of(cls, run: str, behavior: str, history: Iterable[Mapping[str, Any]]) -> "Curves":
        curves = cls(run)
        for record in history:
            for tag, value in record.get("values", {}).items():
                curves.points.setdefault(tag, {})[record["step"]] = value
            if record["kind"] == "snapshot":
                curves.meetings[record["snapshot"]] = {
                    (name if owner == behavior else f"{owner} {name}"): Record(*counts)
                    for owner, name, *counts in record["results"]
                }
        return curves

    def values(self, tag: str) -> list[float]:
        return list(self.points.get(tag, {}).values())

    def tags(self, prefix: str) -> list[str]:
        return [tag for tag in self.points if tag.startswith(prefix)]

    def drawn(self, tag: str) -> tuple[list[int], list[float]]:
        """Steps and values. Neighbours are averaged where there are more than a chart can show."""
        table = np.array(list(self.points[tag].items()))
        means = [part.mean(0) for part in np.array_split(table, min(len(table), _MOST_POINTS))]
        return [round(step) for step, _ in means], [float(f"{value:.5g}") for _, value in means]

    def recent_meetings(self) -> dict[str, dict[str, Record]]:
        rows = {
            snapshot: {opponent: record for opponent, record in row.items() if record.games >= _FEWEST_GAMES}
            for snapshot, row in list(self.meetings.items())[-_MOST_SNAPSHOTS:]
        }
        return {snapshot: row for snapshot, row in rows.items() if row}


def snapshot_step(name: str) -> int | None:
    """None for an opponent that is no snapshot of this run."""
    label, _, step = name.rpartition(" ")[2].partition("-")
    return int(step) if label == "step" and step.isdecimal() else None

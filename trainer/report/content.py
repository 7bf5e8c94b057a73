"""Everything that the page shows, as plain data. The page sets all of it as text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from trainer.report.charts import charts
from trainer.report.curves import Curves
from trainer.report.diagnosis import diagnose
from trainer.store.folder import RunFolder
from trainer.store.history import RATING, RATING_MARGIN, REWARD, read_history


def report_content(folders: Mapping[str, RunFolder]) -> dict[str, Any]:
    by_behavior: dict[str, list[Curves]] = defaultdict(list)
    for run, folder in folders.items():
        for behavior, history in read_history(folder).items():
            if (curves := Curves.of(run, behavior, history)).points:
                by_behavior[behavior].append(curves)
    sections = [
        {
            "title": behavior,
            "facts": [fact for curves in runs for fact in _facts(curves, len(runs) > 1)],
            "warnings": [f"{curves.run}: " * (len(folders) > 1) + text for curves in runs for text in diagnose(curves)],
            "charts": [chart for chart in charts(runs) if chart["data"]],
        }
        for behavior, runs in by_behavior.items()
    ]
    return {"title": ", ".join(folders), "sections": sections}


def _facts(curves: Curves, overlaid: bool) -> Iterator[tuple[str, str]]:
    steps = f"{max(max(points) for points in curves.points.values()):,}"
    ratings, margins = curves.values(RATING), curves.values(RATING_MARGIN)
    rating = f"{ratings[-1]:.0f} ± {margins[-1]:.0f}" if ratings and margins else None
    if overlaid:
        yield (f"{curves.run}, at {steps} steps", rating) if rating else (f"{curves.run}, steps", steps)
        return
    yield "steps", steps
    if rating:
        yield "rating", rating
    if rewards := curves.values(REWARD):
        yield "mean reward", f"{rewards[-1]:.3g}"
    if speeds := curves.values("Time/Steps per Second"):
        yield "steps a second", f"{speeds[-1]:,.0f}"

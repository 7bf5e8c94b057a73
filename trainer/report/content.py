"""Everything that the page shows, as plain data. The page sets all of it as text.

Figures come from the status that `trainer status` prints, and only the curves from the history.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trainer.report.charts import charts
from trainer.report.curves import Curves, RunCurves
from trainer.report.diagnosis import diagnose
from trainer.report.traces import Shown
from trainer.store.verdict_text import about_champion, grounds

Status = Mapping[str, Any]

_STATES = {
    "waiting": "Waiting for a game: press Play",
    "training": "Training",
    "paused": "Paused",
    "finished": "Finished",
    "stopped": "Stopped before max_steps",
    "failed": "Failed: the terminal has the error",
}
_STATUSLESS = "Stopped before its first checkpoint"


def report_content(runs: Sequence[tuple[RunCurves, Status | None]]) -> dict[str, Any]:
    by_behavior: dict[str, list[Shown]] = defaultdict(list)
    for number, (history, status) in enumerate(runs):
        curves, entries = history.update(), status["behaviors"] if status else {}
        for behavior in dict.fromkeys([*entries, *curves]):
            own, times = curves.get(behavior, Curves(history.run)), status["time"] if status else {}
            label = history.run if len(runs) > 1 else ""
            by_behavior[behavior].append(Shown(label, number, own, entries.get(behavior, {}), times))
    folders = [history.folder for history, _ in runs]
    sections = [
        {
            "title": behavior,
            "answers": [_answer(run, str(folders[run.number].model(behavior))) for run in shown if run.entry],
            "facts": [
                (f"{run.label}: " * bool(run.label) + name, value) for run in shown for name, value in _facts(run)
            ],
            "warnings": [f"{run.label}: " * bool(run.label) + text for run in shown for text in diagnose(run.curves)],
            "charts": [chart for chart in charts(shown) if chart["data"]],
        }
        for behavior, shown in by_behavior.items()
    ]
    states = [_STATES[status["state"]] if status else _STATUSLESS for _, status in runs]
    return {
        "title": ", ".join(history.run for history, _ in runs),
        "state": " · ".join(states),
        "is_over": all(not status or status["state"] in ("finished", "stopped", "failed") for _, status in runs),
        "sections": sections,
    }


def _answer(run: Shown, last_model: str) -> dict[str, str]:
    entry = run.entry
    if entry.get("verdict"):
        found = {"verdict": entry["verdict"], "grounds": grounds(entry)}
        return {"run": run.label, **found, "path": entry["champion"]["path"], "model": about_champion(entry)}
    how = "Go by the reward below." if entry["rating"] is None else "`trainer rank` finds the best stored model."
    found = {"verdict": "not measured", "grounds": f"This run has no referee. {how}"}
    return {"run": run.label, **found, "path": last_model, "model": "It is the last model, written when the run stops."}


def _facts(run: Shown) -> Iterator[tuple[str, str]]:
    if not (entry := run.entry):
        yield "steps", f"{max(series.steps[-1] for series in run.curves.points.values()):,}"
        return
    yield "steps", f"{entry['step']:,}"
    if progress := entry.get("progress"):
        yield f"score against step {progress['against']:,}", "{score:.2f} ({low:.2f} to {high:.2f})".format(**progress)
    for pinned in entry.get("fixed_rivals", ()):
        yield f"score against {pinned['name']}", "{score:.2f} ({low:.2f} to {high:.2f})".format(**pinned)
    if entry["rating"] is not None:
        yield "rating", f"{entry['rating']:.0f} ± {entry['rating_margin']:.0f}"
    if entry["reward"] is not None and not run.label:
        yield "mean reward", f"{entry['reward']:g}"
    if entry["steps_per_second"] and not run.label:
        yield "steps a second", f"{entry['steps_per_second']:,.0f}"

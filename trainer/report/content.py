"""Everything that the page shows, as plain data. The page sets all of it as text.

Figures come from the status that `trainer status` prints, and only the curves from the history.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from trainer.evaluation.wording import about_being_stuck, grounds, score_text
from trainer.report.balance import SCORE_MEANING
from trainer.report.charts import charts, uncharted_stats
from trainer.report.curves import Curves, RunCurves
from trainer.report.play import play_charts
from trainer.report.shipping import model_to_ship
from trainer.report.states import FINAL_STATES, LIVE_STATES, state_text
from trainer.report.traces import Shown
from trainer.report.wording import NO_FIGURE, Status, fixed_rivals, rating, time_left
from trainer.shell import quoted
from trainer.store.folder import RunFolder
from trainer.store.history import GROUP_REWARD, REWARD
from trainer.store.play_views import read_play_views

Run = tuple[RunCurves, Status]


def report_content(runs: Sequence[Run]) -> dict[str, Any]:
    by_behavior: dict[str, list[Shown]] = defaultdict(list)
    for number, (history, status) in enumerate(runs):
        curves, entries = history.update(), status["behaviors"]
        label = history.run if len(runs) > 1 else ""
        for behavior in dict.fromkeys([*entries, *curves, *_exported_behaviors(history.folder, status)]):
            own = curves.get(behavior, Curves())
            by_behavior[behavior].append(Shown(label, number, own, entries.get(behavior, {}), status["time"]))
    prefixes = [f"{history.run}: " if len(runs) > 1 else "" for history, _ in runs]
    statuses = dict(zip(prefixes, (status for _, status in runs), strict=True))
    notes = [prefix + note for prefix, status in statuses.items() for note in status.get("notes", ())]
    return {
        "title": ", ".join(history.run for history, _ in runs),
        "state": " · ".join(prefix + state_text(status) for prefix, status in statuses.items()),
        "tone": runs[0][1]["state"] if len(runs) == 1 else "",
        "is_over": all(status["state"] in FINAL_STATES for _, status in runs),
        "progress": [_progress(behavior, run) for behavior, shown in by_behavior.items() for run in shown],
        "notes": [*notes, *_about_comparing(runs)],
        "empty": "" if by_behavior else _why_empty(runs),
        "sections": [_section(behavior, shown, runs) for behavior, shown in by_behavior.items()],
    }


def _exported_behaviors(folder: RunFolder, status: Status) -> list[str]:
    """Returns the behaviours that have left a model, in a run that has no status to name them."""
    if status["behaviors"] or status["state"] in LIVE_STATES:
        return []
    final = [path.stem.removesuffix("-best") for path in folder.path.glob("[!.]*.onnx")]
    numbered = [path.parent.name for path in folder.path.glob("*/*-[0-9]*.onnx")]
    return sorted({unquote(name) for name in (*final, *numbered)})  # `file_name` escapes as a URL does.


def _why_empty(runs: Sequence[Run]) -> str:
    states = {status["state"] for _, status in runs}
    if states & {"training", "paused"}:
        return "The game has connected, and its first figures are on their way."
    return "No game has played yet." if states <= {"starting", "waiting"} else "There are no figures to show."


def _about_comparing(runs: Sequence[Run]) -> Iterator[str]:
    if len(runs) > 1:
        names = " ".join(quoted(history.folder.path.resolve()) for history, _ in runs)
        yield (
            "This page cannot tell which run is stronger, since each is measured against its own earlier models. "
            f"`trainer rank {names}` has them play each other."
        )


def _progress(behavior: str, run: Shown) -> dict[str, Any]:
    name, entry = run.prefixed(behavior), run.entry
    if not entry:
        steps = f"{run.curves.last_step:,} steps" if run.curves.points else "steps not recorded"
        return {"name": name, "steps": steps, "share": None, "left": ""}
    steps = f"{entry['step']:,} of {entry['max_steps']:,} steps"
    return {"name": name, "steps": steps, "share": entry["step"] / max(1, entry["max_steps"]), "left": time_left(entry)}


def _section(behavior: str, shown: Sequence[Shown], runs: Sequence[Run]) -> dict[str, Any]:
    answers, facts, warnings = [], [], []
    play: dict[str, list[Any]] = {"warnings": [], "charts": []}
    for run in shown:
        history, status = runs[run.number]
        answers.append(_answer(behavior, run, history, status))
        facts += [(run.prefixed(name), value) for name, value in _facts(run, status)]
        warnings += [run.prefixed(text) for text in (*_unsaved_steps(run, status), *diagnose(run.curves))]
        if view := read_play_views(history.folder).get(behavior):
            play["warnings"] += [run.prefixed(warning["text"]) for warning in view["warnings"]]
            play["charts"] += play_charts(run, view)
    return {
        "title": behavior,
        "answers": answers,
        "facts": facts,
        "key": SCORE_MEANING if any(map(_shows_scores, shown)) else "",
        "warnings": warnings,
        "charts": [chart for chart in charts(shown) if chart["data"]],
        "play": play,
        "more_stats": uncharted_stats(shown),
    }


def _shows_scores(run: Shown) -> bool:
    """Whether any figure is a share of games won. A game that is judged by its reward has none."""
    progress = run.entry.get("progress")
    return bool(fixed_rivals(run.entry) or (progress and progress.get("mean_reward") is None))


def _answer(behavior: str, run: Shown, history: RunCurves, status: Status) -> dict[str, str]:
    entry, model = run.entry, model_to_ship(history.folder, behavior, status)
    if entry.get("verdict"):
        verdict, reasons = entry["verdict"], grounds(entry)
    else:
        verdict, reasons = "not measured", "No games between its models are on record. `trainer rank` plays them."
    return {
        "run": run.label,
        "verdict": verdict,
        "grounds": f"{about_being_stuck(entry)} {reasons}".strip(),
        "judging": entry.get("judging") or "",
        "path": str(model.path.resolve()) if model.path else "",  # A page may be read from anywhere.
        "model": model.about,
    }


def _unsaved_steps(run: Shown, status: Status) -> Iterator[str]:
    if run.entry and status["state"] == "stopped" and run.curves.last_step > run.entry["step"]:
        yield (
            f"The curves reach step {run.curves.last_step:,}, but the run was last saved at step "
            f"{run.entry['step']:,}. The figures are from there, and so is a resume."
        )


def diagnose(curves: Curves) -> Iterator[str]:
    """Yields warnings about how the run learns. Verdicts on its strength are the referee's."""
    entropy = curves.values("Policy/Entropy")
    if len(entropy) > 1 and entropy[0] > 0 and entropy[-1] < 0.03 * entropy[0]:
        yield (
            f"The agent has all but stopped trying new things: its entropy has collapsed from {entropy[0]:.2f} to "
            f"{entropy[-1]:.3f}. If it is not yet good, or the game rewards surprise, raise beta."
        )


def _facts(run: Shown, status: Status) -> Iterator[tuple[str, str]]:
    """Yields each card's name and figure. One whose figure is unknown stays, so that a live page does not jump."""
    entry = run.entry
    if not entry:
        return
    for name, figures in fixed_rivals(entry).items():
        yield f"score against {name}", score_text(figures)
    if run.label:  # The other figures do not carry over from one run to another.
        return
    if strangers := entry.get("strangers"):
        yield "score against strangers", score_text(strangers)
        yield "score against the worst stranger", score_text(strangers["worst"])
    reward = _last_reward(run.curves) if entry["reward"] is None else entry["reward"]
    yield "mean reward in an episode", NO_FIGURE if reward is None else f"{reward:,.3f}"
    if entry["rating"] is not None:
        yield "Elo rating, within this run", rating(entry)
    if status.get("is_followed") or entry["steps_per_second"]:
        yield "steps a second", f"{entry['steps_per_second']:,.0f}" if entry["steps_per_second"] else NO_FIGURE


def _last_reward(curves: Curves) -> float | None:
    """Returns the curves' latest mean reward. After a resume the status has none until an episode has ended."""
    if REWARD not in curves.points:
        return None
    return sum(curves.values(tag)[-1] for tag in (REWARD, GROUP_REWARD) if tag in curves.points)

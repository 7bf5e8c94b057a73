"""Shows a run: a live table in a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from trainer.cli.output import labelled
from trainer.errors import one_line, printable
from trainer.evaluation.wording import about_being_stuck, about_champion, grounds, score_text
from trainer.observer import Observer
from trainer.report.wording import Entry, Status, duration, fixed_rivals, opponent, rating, time_left
from trainer.store.history import GROUP_REWARD, REWARD, SCORE_AGAINST


def verdict_lines(behavior: str, entry: Entry) -> list[str]:
    """Returns lines that say whether the behaviour is getting better, and how it scores against fixed rivals."""
    lines = []
    if entry.get("stuck"):
        lines.append(f"{behavior}: {about_being_stuck(entry)}")
    if entry.get("verdict"):
        lines.append(f"{behavior}: {entry['verdict']}. {grounds(entry)}")
    for name, figures in fixed_rivals(entry).items():
        lines.append(f"{behavior} scores {score_text(figures)} against {name}.")
    return lines


def model_lines(behavior: str, path: object, about: str) -> list[str]:
    return [f"{behavior}: the model to ship is {path}", f"  {about}"]


def answers(behavior: str, entry: Entry) -> list[str]:
    """Returns the lines of the verdict, and those that name the model to ship."""
    lines = verdict_lines(behavior, entry)
    if champion := entry.get("champion"):
        lines += model_lines(behavior, champion["path"], about_champion(entry))
    return lines


def time_split(status: Status) -> str:
    return "Time: " + ", ".join(f"{part} {share:.0%}" for part, share in status["time"].items()) + "."


def _rival_scores(entry: Entry, values: Mapping[str, float]) -> dict[str, float]:
    """Returns the score against each rival but the run's own versions. The referee's beats one from training."""
    scores = {}
    for tag, score in values.items():
        rival = opponent(tag.removeprefix(SCORE_AGAINST)) if tag.startswith(SCORE_AGAINST) else None
        if rival and rival.kind != "past":
            scores[rival.name] = score
    return scores | {name: figures["score"] for name, figures in fixed_rivals(entry).items()}


def summary_line(behavior: str, values: Mapping[str, float], status: Status) -> str:
    entry = status["behaviors"][behavior]
    parts = [f"{behavior}: step {entry['step']:,} of {entry['max_steps']:,}"]
    if entry.get("verdict"):
        parts.append(entry["verdict"])
    elif entry["rating"] is not None:
        parts.append(f"rating {rating(entry)}")
    parts += [f"scores {score:.2f} against {name}" for name, score in _rival_scores(entry, values).items()]
    for word, tag in (("reward", REWARD), ("group reward", GROUP_REWARD)):
        if tag in values:
            parts.append(f"{word} {values[tag]:.3f}")
    if entry["steps_per_second"]:
        parts.append(f"{entry['steps_per_second']:,.0f} steps/s")
    return " | ".join(filter(None, [*parts, time_left(entry)]))


def _panel(status: Status) -> Group:
    table = Table(box=None, padding=(0, 2, 0, 0), header_style="dim")
    for title in ("behaviour", "", "step", "reward", "steps/s", "time left"):
        table.add_column(title, justify="left" if title in ("behaviour", "") else "right", no_wrap=bool(title))
    findings = []
    for behavior, entry in status["behaviors"].items():
        table.add_row(
            Text(one_line(behavior), "bold"),
            ProgressBar(max(1, entry["max_steps"]), entry["step"], width=16),
            f"{entry['step']:,} of {entry['max_steps']:,}",
            "-" if entry["reward"] is None else f"{entry['reward']:.3f}",
            f"{entry['steps_per_second']:,.0f}",
            duration(entry["eta_seconds"]) if entry["eta_seconds"] else "-",
        )
        findings += verdict_lines(behavior, entry)
        # Its steps stand still meanwhile, which would look like a fault.
        if status["state"] == "training" and entry.get("learning_teams") == [] and entry["step"] < entry["max_steps"]:
            findings.append(f"{behavior} waits while the other team learns.")
    states = {"training": status["advice"], "waiting": "Waiting for a game.", "paused": "Paused."}
    lines = [*(Text(one_line(line)) for line in findings), Text(states.get(status["state"], ""), "dim")]
    return Group(Text(), table, *lines) if status["behaviors"] else Group(Text(), *lines)


class Display(Observer):
    """With `keep_stdout`, everything goes to standard error, so that only a command's result is on standard output."""

    exits_after_run = True

    def __init__(self, keep_stdout: bool = False) -> None:
        self._console = Console(stderr=keep_stdout, highlight=False, markup=False, emoji=False)
        self.status: Status | None = None  # the newest
        self.attended = self._console.is_interactive
        self._live = (
            Live(console=self._console, auto_refresh=False, transient=True) if self._console.is_interactive else None
        )

    def __enter__(self) -> "Display":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
            self._live = None

    def notice(self, text: str) -> None:
        self._print(one_line(text), self._console.file, "")

    def waiting_for_play(self, text: str) -> None:
        self._print(printable(text), self._console.file, "")

    def warn(self, text: str) -> None:
        self._print(labelled("warning", text), sys.stderr, "yellow")

    def summary(self, behavior: str, values: Mapping[str, float], status: Status) -> None:
        if not self._live:
            self.notice(summary_line(behavior, values, status))

    def progress(self, status: Status) -> None:
        self.status = status
        if self._live:
            with suppress(OSError):
                self._live.update(_panel(status), refresh=True)

    def _print(self, text: str, stream: Any, style: str) -> None:
        # A closed terminal or a full log disk must not end a run.
        with suppress(OSError):
            if self._live:
                self._console.print(Text(text, style))
            else:
                print(text, file=stream, flush=True)

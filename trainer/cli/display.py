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
from trainer.observer import Observer
from trainer.store.history import GROUP_REWARD, REWARD, SCORE_AGAINST
from trainer.store.verdict_text import about_champion, grounds

Status = Mapping[str, Any]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}h {minutes % 60:02}m" if minutes >= 60 else f"{minutes}m {seconds:02}s"


def rating(entry: Status) -> str:
    return "-" if entry["rating"] is None else f"{entry['rating']:.0f} ± {entry['rating_margin']:.0f}"


def standing(entry: Status) -> str:
    """The verdict with the progress behind it. Without a referee, the rating."""
    if not entry.get("verdict"):
        return "-" if entry["rating"] is None else f"rating {rating(entry)}"
    text = ", {score:.2f} ({low:.2f} to {high:.2f}) v step {against:,}"
    return str(entry["verdict"] + (text.format(**entry["progress"]) if entry["progress"] else ""))


def answers(behavior: str, entry: Status) -> list[str]:
    if not entry.get("verdict"):
        return []
    ship = f"{behavior}: the model to ship is {entry['champion']['path']}"
    return [f"{behavior}: {entry['verdict']}. {grounds(entry)}", ship, f"  {about_champion(entry)}"]


def time_split(status: Status) -> str:
    return "Time: " + ", ".join(f"{part} {share:.0%}" for part, share in status["time"].items()) + "."


def _role(entry: Status) -> str:
    if "playing" not in entry:
        return ""
    if not entry["learning_teams"]:
        return "waits for its turn"
    teams = ", ".join(map(str, entry["learning_teams"]))
    return f"learns on team {teams} against {', '.join(entry['playing']) or 'the scene'}"


def summary_line(behavior: str, values: Mapping[str, float], status: Status) -> str:
    entry = status["behaviors"][behavior]
    parts = [f"{behavior}: step {entry['step']:,} of {entry['max_steps']:,}"]
    for word, tag in (("reward", REWARD), ("group reward", GROUP_REWARD)):
        parts += [f"{word} {values[tag]:.3f}"] if tag in values else []
    if entry["rating"] is not None:
        scores = [
            f"{v:.2f} v {tag.removeprefix(SCORE_AGAINST)}" for tag, v in values.items() if tag.startswith(SCORE_AGAINST)
        ]
        parts += [standing(entry), _role(entry), *([f"scored {', '.join(scores)}"] if scores else [])]
    return " | ".join([*parts, f"{entry['steps_per_second']:,.0f} steps/s", f"ETA {duration(entry['eta_seconds'])}"])


def _panel(status: Status) -> Group:
    table = Table(box=None, padding=(0, 2, 0, 0), header_style="dim")
    for title in ("behaviour", "", "step", "reward", "steps/s", "ETA"):
        table.add_column(title, justify="left" if title in ("behaviour", "") else "right", no_wrap=bool(title))
    notes = []
    for behavior, entry in status["behaviors"].items():
        table.add_row(
            Text(one_line(behavior), "bold"),
            ProgressBar(max(1, entry["max_steps"]), entry["step"], width=16),
            f"{entry['step']:,}",
            "-" if entry["reward"] is None else f"{entry['reward']:.3f}",
            f"{entry['steps_per_second']:,.0f}",
            duration(entry["eta_seconds"]),
        )
        if _role(entry):
            notes += [f"{behavior}: {standing(entry)}.", f"{behavior} {_role(entry)}; pool of {entry['pool']}."]
    if status["state"] == "training":
        notes += [time_split(status), status["advice"]]
    else:
        notes.append({"waiting": "Waiting for a game.", "paused": "Paused."}.get(status["state"], ""))
    return Group(Text(), *([table] if status["behaviors"] else []), Text("\n".join(map(one_line, notes)), "dim"))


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

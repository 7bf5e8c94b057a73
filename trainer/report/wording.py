"""A status in a game developer's words, the same in the terminal and on the page."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ghost.lineup import LIVE, PARTNER, SCRIPTED

Status = Mapping[str, Any]
Entry = Mapping[str, Any]  # one behaviour's status

NO_FIGURE = "-"
_PAST = re.compile(r"(?:(.+) )?(step-\d+|inherited-\d+|snapshots|exploiter-\d+|exploiters|partner)")


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}h {minutes % 60:02}m" if minutes >= 60 else f"{minutes}m {seconds:02}s"


def time_left(entry: Entry) -> str:
    """Returns words such as "5m 10s left", or "" while the behaviour takes no steps and once it has had them all."""
    return f"{duration(entry['eta_seconds'])} left" if entry["eta_seconds"] else ""


def rating(entry: Entry) -> str:
    return NO_FIGURE if entry["rating"] is None else f"{entry['rating']:.0f} ± {entry['rating_margin']:.0f}"


def figure_text(value: float | None) -> str:
    if value is None:
        return NO_FIGURE
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


class Opponent(NamedTuple):
    name: str  # completes "scores 0.6 against ..."
    # fixed: a script or a pinned model. learner: another behaviour of the run. past: a model that the run has stored.
    kind: Literal["fixed", "learner", "past"]


def opponent(label: str) -> Opponent | None:
    """Names a label of the status or the history. Returns None for the learner, which scores a half against itself."""
    if label == LIVE:
        return None
    if label == SCRIPTED:
        return Opponent("the scripted rival", "fixed")
    if "pinned " in label:
        return Opponent(label, "fixed")
    if label.endswith(f" {LIVE}"):
        return Opponent(label.removesuffix(f" {LIVE}"), "learner")
    found = _PAST.fullmatch(label)
    if not found:
        return Opponent(label, "fixed")
    behavior, policy = found.groups()
    whose = f"{behavior}'s" if behavior else "its"
    if policy == PARTNER:
        return Opponent(f"{whose} sparring partners", "past")
    if policy.startswith("exploiter"):
        return Opponent(f"{whose} exploiters", "past")
    return Opponent(f"{whose} first version" if policy == "step-0" else f"{whose} earlier versions", "past")


def fixed_rivals(entry: Entry) -> dict[str, Mapping[str, Any]]:
    """Returns the measured scores against scripts and pinned models, by the opponent's name."""
    rivals = ((opponent(figures["name"]), figures) for figures in entry.get("fixed_rivals") or ())
    return {rival.name: figures for rival, figures in rivals if rival}

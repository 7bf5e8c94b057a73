"""One policy's way of playing as plain data, for the page and for `trainer eval --json`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from trainer.playstyle.clips import Clip, best_and_worst, changes_smoothly, recent, timeline
from trainer.playstyle.counts import PlayCounts, control_names
from trainer.playstyle.oddities import oddities
from trainer.playstyle.sensors import Act, reliance

Expect = Callable[[Clip], np.ndarray | None]  # the reward that a critic still expects, at each decision


@dataclass
class Recording:
    counts: PlayCounts
    clips: list[Clip] = field(default_factory=list)

    def __add__(self, later: "Recording") -> "Recording":
        return Recording(self.counts + later.counts, recent(self.clips + later.clips) if later.clips else self.clips)


def action_use(counts: PlayCounts, actions: ActionSpec) -> list[dict[str, Any]]:
    """Returns an entry for each continuous action and each branch. docs/watching.md has its keys."""
    dimensions, branches = actions
    by_branch = np.split(counts.chosen, np.cumsum(branches)[:-1]) if branches else []
    entries = []
    for k, (name, uses) in enumerate(zip(control_names(actions), [*counts.ranges, *by_branch], strict=True)):
        entry = {
            "name": name,
            "shares": (uses / max(1, uses.sum())).round(4).tolist(),
            "change": round(float(counts.changes[k]) / counts.pairs, 4) if counts.pairs else None,
        }
        if k < dimensions:
            entry["size"] = round(float(counts.sizes[k]) / max(1, counts.decisions), 4)
        entries.append(entry)
    return entries


def habits(recording: Recording, actions: ActionSpec) -> dict[str, Any]:
    """Returns the part of the view that needs no network."""
    found = oddities(recording.counts, actions, changes_smoothly(recording.clips))
    return {
        "decisions": recording.counts.decisions,
        "actions": action_use(recording.counts, actions),
        "warnings": [oddity._asdict() for oddity in found],
    }


def insight(
    clips: Sequence[Clip], spec: BehaviorSpec, has_rivals: bool, act: Act | None, memory_size: int, expect: Expect
) -> dict[str, Any]:
    """Returns the part that asks the policy's networks. Without `act`, nothing is said of its sensors."""
    return {
        "sensors": reliance(spec.observation_specs, clips, act, memory_size) if act and clips else [],
        "games": [timeline(clip, has_rivals, expect(clip)) for clip in best_and_worst(clips)],
    }

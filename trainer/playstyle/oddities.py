"""Warnings about a way of playing that a person would take for broken."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionSpec

from trainer.playstyle.counts import PlayCounts, control_names

_FEWEST_DECISIONS, _FEWEST_EPISODES = 200, 10
_NEVER, _ALWAYS = 0.002, 0.9
# Shares of decisions that take the last change back. Answering a cue that is new each time does so in up to a quarter.
_JITTER_IN_REAL_TIME, _JITTER = 0.2, 0.5
_MOST_NAMED = 8


class Oddity(NamedTuple):
    kind: str
    text: str


def oddities(counts: PlayCounts, actions: ActionSpec, is_real_time: bool) -> Iterator[Oddity]:
    if counts.decisions >= _FEWEST_DECISIONS:
        yield from _standing_still(counts)
        yield from _unused(counts, actions)
        yield from _at_limits(counts)
    if counts.triples >= _FEWEST_DECISIONS:
        yield from _jitter(counts, actions, _JITTER_IN_REAL_TIME if is_real_time else _JITTER)
    if counts.episodes >= _FEWEST_EPISODES:
        yield from _only_by_the_clock(counts)


def _standing_still(counts: PlayCounts) -> Iterator[Oddity]:
    if (share := counts.idle / counts.decisions) >= _ALWAYS:
        yield Oddity(
            "standing still",
            f"It seems to stand still: in {share:.0%} of its decisions, the actions that would move it are at 0. "
            "Check that moving can earn more than waiting does.",
        )


def _unused(counts: PlayCounts, actions: ActionSpec) -> Iterator[Oddity]:
    """A choice among many is rare anyway, so it must have had that many more chances."""
    start = 0
    for branch, size in enumerate(actions.discrete_branches):
        chosen, offered = counts.chosen[start : start + size], counts.offered[start : start + size]
        start += size
        had_chances = offered >= max(_FEWEST_DECISIONS, 40 * size)
        if unused := np.flatnonzero(had_chances & (chosen <= _NEVER * offered / max(1, size / 10))).tolist():
            named = ", ".join(map(str, unused[:_MOST_NAMED])) + (" and more" if len(unused) > _MOST_NAMED else "")
            yield Oddity(
                "never used",
                f"It never, or almost never, uses action{'s' * (len(unused) > 1)} {named} of branch {branch}. "
                "If it should, check that this does something in the game, and that it can pay off.",
            )


def _at_limits(counts: PlayCounts) -> Iterator[Oddity]:
    for action, ranges in enumerate(counts.ranges / counts.decisions):
        for limit, share in (("-1", ranges[0]), ("+1", ranges[-1])):
            if share >= _ALWAYS:
                yield Oddity(
                    "held at its limit",
                    f"It holds continuous action {action} at its limit of {limit} in {share:.0%} of its decisions. "
                    "If more should not always be better, give it a cost in the game.",
                )


def _jitter(counts: PlayCounts, actions: ActionSpec, least: float) -> Iterator[Oddity]:
    shares = counts.swings / counts.triples
    if names := [name for name, share in zip(control_names(actions), shares, strict=True) if share >= least]:
        named = ", ".join(names[:_MOST_NAMED]) + (" and more" if len(names) > _MOST_NAMED else "")
        yield Oddity(
            "jitter",
            f"It jitters in {named}: up to {shares.max():.0%} of its decisions take back the change just before. "
            "For calmer play, train with `steadiness: 0.85`.",
        )


def _only_by_the_clock(counts: PlayCounts) -> Iterator[Oddity]:
    """A match of fixed length is sound if it is won or lost, and so is a task in which to hold out."""
    if (share := counts.timeouts / counts.episodes) < _ALWAYS:
        return
    mean = counts.timeout_rewards / counts.timeouts
    deviation = max(0.0, counts.timeout_squares / counts.timeouts - mean**2) ** 0.5
    if mean <= 0 and deviation <= 0.05 * abs(mean):
        yield Oddity(
            "ends by the clock",
            f"{share:.0%} of its games end only by the clock, with nothing won or lost. "
            "Make the goal easier to reach, or reward steps on the way there.",
        )

"""What the games show about a run, and whether a challenger has beaten the champion. Both need evidence."""

from collections.abc import Callable, Sequence
from itertools import permutations, takewhile
from math import hypot, log, sqrt
from typing import NamedTuple

from ghost.evidence import Estimate
from ghost.records import Record
from ghost.strengths import Strengths

IMPROVING, FLAT, FALLING = "improving", "flat", "falling"
CIRCLING, DRAWS, UNKNOWN = "going in circles", "nearly all draws", "not known yet"

# A cycle takes three results, so each may be less sure than a lone one.
Z_CYCLE = 2.6
_Z_CLEAR = 2.0
_POOLED = 3
_DRAWN_SHARE = 0.85

Compare = Callable[[str, str], Estimate | None]


class Verdict(NamedTuple):
    name: str
    pairs: Sequence[tuple[str, str]]  # the results that it rests on


def threshold(looks: int) -> float:
    """The z that a gain or a fall must pass. It rises with each look, so that looking often does not make one."""
    return sqrt(8 + 2 * log(1 + looks))


def cycle(rungs: Sequence[str], compare: Compare) -> list[tuple[str, str]]:
    """Three wins that lead back to where they began, through one of the newest rungs."""
    wins = {(a, b) for a, b in permutations(rungs, 2) if (found := compare(a, b)) and found.z > Z_CYCLE}
    rings = ([(a, b), (b, c), (c, a)] for a in rungs[:-4:-1] for b, c in permutations(rungs, 2))
    return next((ring for ring in rings if wins.issuperset(ring)), [])


def verdict(rungs: Sequence[str], half: str, champion: str, compare: Compare, looks: int, band: float) -> Verdict:
    """About the last of `rungs`. A run is flat if its score against `half` is surely within `band` of even."""
    newest, z = rungs[-1], threshold(looks)
    if ring := cycle(rungs, compare):
        return Verdict(CIRCLING, ring)
    if losses := _losses(rungs, (champion, half), compare, z):
        return Verdict(FALLING, losses)
    if (found := compare(newest, half)) is None:
        return Verdict(UNKNOWN, [])
    if found.z > z:
        name = IMPROVING
    elif Record(wins=found.draws, losses=found.games - found.draws).interval()[0] > _DRAWN_SHARE:
        name = DRAWS
    else:
        name = FLAT if all(abs(bound - 0.5) < band for bound in found.interval()) else UNKNOWN
    return Verdict(name, [(newest, half)])


def _losses(rungs: Sequence[str], references: Sequence[str], compare: Compare, z: float) -> list[tuple[str, str]]:
    """The newest rung's, if they show a fall: each alone, or all together with those of the rungs just before it."""
    newest = rungs[-1]
    own = {rung: found.z for rung in references if rung != newest and (found := compare(newest, rung))}
    if clear := [(newest, rung) for rung in own if own[rung] < -z]:
        return clear[:1]
    recent = list(takewhile(lambda rung: rung not in own, rungs[: -_POOLED - 1 : -1]))
    results = [found for rung in recent for reference in own if (found := compare(rung, reference))]
    pooled = sum(found.z / found.error for found in results)
    is_shown = pooled < -z * hypot(*(1 / found.error for found in results))
    return [(newest, rung) for rung in own if own[rung] < -_Z_CLEAR] if is_shown else []


def is_better(
    challenger: str, champion: str, ladder: Sequence[str], compare: Compare, strengths: Strengths, z: float
) -> bool:
    """By `z` standard errors over all games, and not only head to head, so that a cycle cannot crown a weak model."""
    direct, (gap, error) = compare(challenger, champion), strengths.difference(challenger, champion)
    if direct is None or direct.z <= z - 1 or gap <= z * error:
        return False
    others = [rung for rung in ladder if rung not in (challenger, champion)]
    results = [(own, compare(champion, rung)) for rung in others if (own := compare(challenger, rung))]
    if others and not results and z > 0:
        return False
    if any(own.z < -_Z_CLEAR and not (theirs and theirs.score <= own.score) for own, theirs in results):
        return False
    leads = [(own.score - theirs.score, hypot(own.error, theirs.error)) for own, theirs in results if theirs]
    return sum(lead for lead, _ in leads) >= -_Z_CLEAR * hypot(*(error for _, error in leads))


def successor(champion: str, ladder: Sequence[str], compare: Compare, strengths: Strengths) -> str:
    """For the last look. A champion that has clearly lost gives way to the strongest rung that never has."""

    def is_beaten(player: str) -> bool:
        return any((found := compare(player, rung)) and found.z < -_Z_CLEAR for rung in ladder if rung != player)

    ahead = (rung for rung in ladder if strengths[rung] > strengths[champion] and not is_beaten(rung))
    others = [rung for rung in ahead if (found := compare(rung, champion)) and found.z > 0]
    return max(others, key=strengths.__getitem__) if others and is_beaten(champion) else champion

"""The referee's conclusions about one behaviour, as the plain data that every view of a run shows."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any

from ghost.evidence import Z_95, Estimate, Evidence, Matchup
from ghost.ladder import Ladder
from ghost.strengths import Strengths
from ghost.verdicts import DRAWS, Verdict


def _figures(found: Estimate) -> dict[str, float]:
    low, high = found.interval()
    return {"score": round(found.score, 4), "low": round(low, 4), "high": round(high, 4), "games": round(found.games)}


def _result(found: Estimate, stake: float | None) -> str:
    """Completes "step N ... against step M"."""
    low, high = found.interval()
    if stake is None:
        return f"scores {found.score:.2f} ({low:.2f} to {high:.2f})"
    mean, low, high = ((2 * score - 1) * stake for score in (found.score, low, high))
    return f"makes {mean:+.2g} a game ({low:+.2g} to {high:+.2g})"


def describe(
    behavior: str,
    teams: Collection[int],
    ladder: Ladder,
    evidence: Evidence,
    verdict: Verdict,
    strengths: Strengths,
    champion: str,
    pinned: Mapping[str, Sequence[tuple[Matchup, int]]],
) -> dict[str, Any]:
    """`progress` is left out while the newest rung has not met its rival in every seat."""
    steps = {key: entrant.steps[behavior] for key, entrant in ladder.entrants.items() if not entrant.is_average}
    newest, half, sentences = ladder.playable[-1], ladder.near(0.5), []
    for first, second in verdict.pairs:
        if found := evidence.compare(first, second, teams):
            against = ladder.entrants[second].steps[behavior]
            drawn = f", {found.draws / found.games:.0%} of them drawn" if verdict.name == DRAWS else ""
            sentences.append(
                f"Step {steps[first]:,} {_result(found, evidence.stake)} against step {against:,}, "
                f"in {found.games:,.0f} games{drawn}."
            )
    gaps = {steps[key]: strengths.difference(key, champion) for key in steps}
    findings: dict[str, Any] = {
        "verdict": verdict.name,
        "evidence": " ".join(sentences),
        "strengths": [[step, round(gap, 1), round(Z_95 * error, 1)] for step, (gap, error) in gaps.items()],
        "meetings": [
            {"step": steps[later], "against": steps[earlier], **_figures(found)}
            for earlier, later in combinations(ladder.playable, 2)
            if (found := evidence.compare(later, earlier, teams))
        ],
        "fixed_rivals": [
            {"name": name, **_figures(found)}
            for name, matchups in pinned.items()
            if (found := evidence.estimate(matchups, None))
        ],
    }
    gain, error = strengths.difference(newest, next(iter(steps)))
    findings["least_gain"] = round(gain - Z_95 * error, 1)
    if found := evidence.estimate(evidence.matchups(newest, half, teams), None):
        findings["progress"] = {"step": steps[newest], "against": steps[half], **_figures(found)}
    return findings

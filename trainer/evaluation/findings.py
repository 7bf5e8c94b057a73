"""The referee's conclusions about one behaviour, as the plain data that every view of a run shows."""

from collections.abc import Iterable, Sequence
from typing import Any

from ghost.lineup import SCRIPTED
from trainer.evaluation.estimate import Z_95, estimate, mean_value
from trainer.evaluation.progress import DRAWS, Assessment, Progress
from trainer.evaluation.schedule import Pair


def describe(
    behavior: str,
    assessment: Assessment,
    progress: Progress,
    grounds: Sequence[Sequence[Pair]],
    fixed_rivals: Iterable[str],
) -> dict[str, Any]:
    """Returns the keys of the status that docs/progress.md lists. Those without new games keep their last values."""
    steps = {key: candidate.steps[behavior] for key, candidate in assessment.candidates.items()}
    comparer, convention = assessment.comparer, assessment.comparer.contest.convention
    sentences = dict.fromkeys(_sentence(assessment, steps, pairs, progress.verdict == DRAWS) for pairs in grounds)
    champion = progress.older_best or assessment.candidates.newest
    played = {key for pair in assessment.met for key in pair}
    gaps = {steps[key]: assessment.strengths.difference(key, champion) for key in steps if key in played}
    rivals = [name for name in fixed_rivals if name != SCRIPTED or (convention and convention.has_winner)]
    findings: dict[str, Any] = {
        "evidence": " ".join(filter(None, [*sentences, progress.weakness])),
        "strengths": [[step, round(gap, 1), round(Z_95 * error, 1)] for step, (gap, error) in gaps.items()],
        "meetings": [
            {"step": steps[later], "against": steps[earlier], **found.figures()}
            for (later, earlier), found in assessment.met.items()
            if later in assessment.candidates.kept and earlier in assessment.candidates.kept
        ],
        "fixed_rivals": [
            {"name": name, **found.figures()} for name in rivals if (found := comparer.against(assessment.recent, name))
        ],
    }
    if strangers := _strangers(behavior, assessment):
        findings["strangers"] = strangers
    for later, earlier in assessment.since_halfway:
        if tallies := comparer.tallies([(later, earlier)]):
            found = estimate(tallies, "reward" if comparer.measure == "reward" else "wins")
            findings["progress"] = {"step": steps[later], "against": steps[earlier], **found.figures()}
            if comparer.measure == "reward":
                findings["progress"]["mean_reward"] = round(mean_value(tallies[:1])[0], 6)
    return progress.findings | findings


def _strangers(behavior: str, assessment: Assessment) -> dict[str, Any] | None:
    """The worst is the one with the lowest upper bound, so that a few unlucky games do not name it."""
    panel, scores = assessment.panel, assessment.panel.scores(assessment.recent)
    if not (scores and (whole := panel.comparer.against(assessment.recent, *scores))):
        return None
    worst = min(scores, key=lambda name: scores[name].interval()[1])
    rival = next((seat.behavior for seat in panel.comparer.contest.seats if seat.behavior != behavior), behavior)
    about = {"name": worst, "step": panel.made[worst].steps[rival], "habit": panel.made[worst].habits[rival]}
    return whole.figures() | {"count": len(scores), "worst": about | scores[worst].figures()}


def _sentence(assessment: Assessment, steps: dict[str, int], pairs: Sequence[Pair], tells_draws: bool) -> str:
    comparer = assessment.comparer
    if not (tallies := comparer.tallies(pairs)):
        return ""
    matchups = [matchup for pair in pairs for matchup, _ in comparer.matchups(*pair)]
    played = {key for matchup in matchups if comparer.tally(matchup).games for key in matchup[:2]}
    later, earlier = (_span([steps[pair[side]] for pair in pairs if pair[side] in played]) for side in (0, 1))
    found = estimate(tallies, comparer.measure)
    games = f"in {found.games:,.0f} games" + (f", {found.draws / found.games:.0%} of them drawn" if tells_draws else "")
    if comparer.measure == "reward":
        own, theirs = (mean_value([tally])[0] for tally in (tallies[0], tallies[1].mirrored()))
        return f"At {later} an episode earns {own:.4g}, and at {earlier} {theirs:.4g}, {games}."
    if comparer.measure == "stakes":
        mean, margin = mean_value(tallies)
        return f"At {later} it makes {mean:+.2g} ± {margin:.2g} a game against {earlier}, {games}."
    low, high = found.interval()
    return f"At {later} it scores {found.score:.2f} ({low:.2f} to {high:.2f}) against {earlier}, {games}."


def _span(steps: Sequence[int]) -> str:
    return f"step {steps[0]:,}" if min(steps) == max(steps) else f"steps {min(steps):,} to {max(steps):,}"

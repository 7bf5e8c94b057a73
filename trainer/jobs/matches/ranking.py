"""Orders a tournament's contestants by one fit over all their games, and spends further games on the leaders."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any

from ghost.evidence import Z_95
from ghost.lineup import SCRIPTED
from ghost.strengths import Strengths
from trainer.jobs.matches.tournament import Tournament

_FINALISTS = 4
_MOST_DOUBLINGS = 2


def _fit(tournament: Tournament) -> Strengths:
    return Strengths([*tournament.contestants, SCRIPTED], tournament.estimates(), {}, tournament.evidence.misfit)


def best_first(tournament: Tournament, policies: Sequence[str]) -> list[str]:
    strengths = _fit(tournament)
    return sorted(policies, key=lambda policy: -strengths[policy])


def ranking(tournament: Tournament, order: Sequence[str]) -> list[dict[str, Any]]:
    """Each player's points against the first one's, with a 95% interval. Those that have had no game are left out."""
    strengths, games, rows = _fit(tournament), Counter[str](), []
    for pair, estimate in tournament.estimates().items():
        games.update(dict.fromkeys(pair, round(estimate.games)))
    order = [policy for policy in order if games[policy]]
    for policy in order:
        gap, error = strengths.difference(policy, order[0])
        figures = {"points": gap, "low": gap - Z_95 * error, "high": gap + Z_95 * error}
        rounded = {key: round(value, 1) for key, value in figures.items()}
        rows.append({"name": tournament.name(policy), **rounded, "games": games[policy]})
    return rows


def successive_halving(tournament: Tournament, policies: Sequence[str], games: int) -> list[str]:
    """`policies` are in the expected order, best first, and so is the result. Finalists play `games` games a pair."""
    leaders, dropped = list(policies), list[str]()
    while len(leaders) > _FINALISTS:
        # Neighbours tell the most, and the distant pairs keep errors from adding up along the chain.
        distant = zip(leaders[::2], leaders[len(leaders) // 2 :: 2], strict=False)
        tournament.observer.notice(f"A round of {len(leaders)} models, after which the weaker half is dropped.")
        tournament.play([*pairwise(leaders), *distant], max(1, games // 4))
        order, kept = best_first(tournament, leaders), max(_FINALISTS, len(leaders) // 2)
        leaders, dropped = order[:kept], order[kept:] + dropped
    tournament.play(list(combinations(leaders, 2)), games)
    for doubling in range(1, _MOST_DOUBLINGS + 1):
        first, *others = best_first(tournament, leaders)
        gaps = {other: _fit(tournament).difference(first, other) for other in others}
        if close := [(first, other) for other, (gap, error) in gaps.items() if gap < Z_95 * error]:
            tournament.play(close, games << doubling)
    return best_first(tournament, leaders) + best_first(tournament, dropped)

"""Finds the weights, and the size of handicap, at which a model scores a given amount against the champion."""

from collections.abc import Callable, Mapping
from itertools import product
from math import ceil, sqrt
from typing import NamedTuple

from trainer.evaluation.estimate import Estimate

RANDOM = "random play"
_ABOVE_CHANCE = 0.05
_FIRST_HANDICAP, _LARGEST_HANDICAP = 0.25, 16.0
_MOST_TRIES = 12  # for one base
_STAGES = (8, 4, 2, 1)  # A level plays 1/8 of the games, then 1/4 and so on, until it is clearly off.
_CLEARLY_OFF, _CLOSE_ENOUGH, _REACHED = 2.5, 1.3, 2.5  # in standard errors


class Level(NamedTuple):
    base: str  # names stored weights
    handicap: float = 0.0  # one size for all its kinds

    def __str__(self) -> str:
        return f"{self.base} with a handicap of {self.handicap:g}" if self.handicap else self.base


Play = Callable[[Level, int], Estimate]  # plays until the level has had that many games, and returns its score


def _error(games: float) -> float:
    """Returns the largest standard error of a score: sqrt(p (1 - p) / games), at p = 0.5."""
    return 0.5 / sqrt(games)


def is_reached(score: Estimate, target: float, games: int) -> bool:
    return abs(score.score - target) <= max(0.02, _REACHED * _error(games))


def screen(play: Play, bases: list[str], games: int) -> dict[str, float]:
    """Returns a rough score for the first of the bases, and for each other that does better than random play."""
    chance, *scores = (play(Level(base), ceil(games / _STAGES[0])).score for base in (RANDOM, *bases))
    return {b: s for b, s in zip(bases, scores, strict=True) if s > chance + _ABOVE_CHANCE or b == bases[0]}


def calibrate(
    play: Play, screened: Mapping[str, float], target: float, games: int, has_handicaps: bool = True
) -> tuple[Level, Estimate]:
    """Returns the level nearest to the target, with its score."""
    tried: dict[Level, Estimate] = {}
    for base in _bases_to_try(screened, target):
        scores: dict[float, float] = {}  # by handicap
        while (handicap := _next_handicap(scores, target)) is not None and (has_handicaps or not handicap):
            level = Level(base, handicap)
            for fraction in _STAGES:
                score = tried[level] = play(level, ceil(games / fraction))
                if abs(score.score - target) > _CLEARLY_OFF * _error(score.games):
                    break
            if abs(score.score - target) <= _CLOSE_ENOUGH * _error(games) and fraction == 1:
                return level, score
            scores[handicap] = score.score
    nearest = min(tried, key=lambda level: abs(tried[level].score - target) + _error(tried[level].games))
    return nearest, play(nearest, games)


def _bases_to_try(screened: Mapping[str, float], target: float) -> list[str]:
    """Earlier skill is to make up at most half of the gap, since weights that are much weaker play without purpose."""
    weakest_first = sorted(screened, key=screened.__getitem__)
    halfway = [base for base in weakest_first if screened[base] >= (target + 0.5) / 2]
    nearest = min(screened, key=lambda base: abs(screened[base] - target))
    return list(dict.fromkeys([*halfway[:1], weakest_first[-1], nearest]))


def _next_handicap(scores: Mapping[float, float], target: float) -> float | None:
    """Returns the handicap to try next, or None to give up.

    It doubles until the target lies between two tries, and then interpolates.
    """
    if not scores:
        return 0.0
    above = [tried for tried, score in scores.items() if score >= target]
    below = [tried for tried, score in scores.items() if score < target]
    if len(scores) >= _MOST_TRIES or not above:
        return None
    if below:
        light, heavy = min(product(above, below), key=lambda pair: abs(pair[0] - pair[1]))
        share = (scores[light] - target) / (scores[light] - scores[heavy])
        further = light + (heavy - light) * min(max(share, 0.1), 0.9)
    else:
        further = min(max(2 * max(above), _FIRST_HANDICAP), _LARGEST_HANDICAP)
    further = float(f"{further:.3g}")
    return None if further in scores else further

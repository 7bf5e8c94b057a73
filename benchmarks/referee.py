"""Simulates runs with known strengths, and counts how often the referee's verdicts are right."""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ghost.lineup import Seat
from ghost.referee import Referee
from ghost.results import Pairing, Results, Side
from ghost.snapshot import Ghost
from ghost.verdicts import CIRCLING, FALLING, FLAT, IMPROVING

STEPS, _TICKS, _PLAYOFF_ROUNDS = 1_000_000, 100, 10
_SEAT_ADVANTAGE, _DRAWS = 60.0, 0.1

Lead = Callable[[float, float], float]  # in points, of the policy at one share of the run over that at another


def _transitive(strength: Callable[[float], float]) -> Lead:
    return lambda first, second: strength(first) - strength(second)


def _cyclic(first: float, second: float) -> float:
    """Three styles take turns, and each beats the one before by 150 points."""
    return (0.0, 150.0, -150.0)[(int(first * 8.99) - int(second * 8.99)) % 3]


RUNS: dict[str, Lead] = {
    "flat": _transitive(lambda done: 0.0),
    "rising": _transitive(lambda done: 600 * done**0.5),
    "late gain": _transitive(lambda done: 150 * max(0.0, done - 2 / 3)),
    "fall": _transitive(lambda done: 300 * min(done, 0.6) - 100 * min(max(done - 0.6, 0.0), 0.2) / 0.2),
    "cycle": _cyclic,
}


class Outcome(NamedTuple):
    said: set[str]  # at any look
    last: str
    champion: float  # as a share of the run


def simulate(lead: Lead, games: int, seed: int) -> Outcome:
    """`games` are the referee's: seven tenths during the run, and the rest in the play-off."""
    referee, rng, said = Referee(), np.random.default_rng(seed), set[str]()
    referee.meet([Seat("A", 0), Seat("A", 1)])

    def enter(step: int) -> None:
        referee.enter({"A": Ghost(str(step), "ladder", step, {})})
        said.update(found["verdict"] for found in referee.findings.values())

    def play(count: int) -> None:
        weights = np.array(list((schedule := referee.schedule()).values()))
        for matchup, size in zip(
            schedule, rng.multinomial(count, weights / weights.sum()) if schedule else (), strict=True
        ):
            first, second = (referee.ladder.entrants[key].age / STEPS for key in matchup[:2])
            score = 1 / (1 + 10 ** (-(lead(first, second) + _SEAT_ADVANTAGE) / 400))
            draws = _DRAWS * 2 * min(score, 1 - score)
            results = Results()
            for outcome, won in zip((1, 0, -1), rng.multinomial(size, [score - draws / 2, draws, 0]), strict=True):
                results.games[Pairing(Side("A", 0, ""), Side("A", 1, ""), outcome)] = float(won)
            referee.record(matchup, results)
            said.update(found["verdict"] for found in referee.findings.values())

    enter(0)
    for step in range(STEPS // _TICKS, STEPS, STEPS // _TICKS):
        if referee.is_due(step, STEPS):
            enter(step)
        play(games * 7 // 10 // _TICKS)
    enter(STEPS)
    referee.playoff_games = 0.3 * games
    for _ in range(_PLAYOFF_ROUNDS):
        play(games * 3 // 10 // _PLAYOFF_ROUNDS)
    referee.look(is_last=True)
    last = referee.findings["A"]["verdict"]
    return Outcome(said | {last}, last, referee.ladder.entrants[referee.champions.get("A", "0")].age / STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--games", type=int, default=4000, help="the referee's, in each run")
    options = parser.parse_args()
    for name, lead in RUNS.items():
        outcomes = [simulate(lead, options.games, seed) for seed in range(options.runs)]
        ever = {
            " or ".join(names): sum(bool(outcome.said.intersection(names)) for outcome in outcomes)
            for names in ((IMPROVING, FALLING), (FALLING,), (FLAT,), (CIRCLING,))
        }
        print(f"{name}\n  at any look: {ever}\n  at the end: {dict(Counter(outcome.last for outcome in outcomes))}")
        if name != "cycle":
            behind = [max(lead(done / 10, outcome.champion) for done in range(11)) for outcome in outcomes]
            print(f"  the champion is behind the best by at most {np.quantile(behind, 0.95):.0f} points in 95% of runs")


if __name__ == "__main__":
    main()

"""A run's state as plain data: for the display, `trainer status`, the control service and checkpoints."""

import time
from collections import deque
from typing import Any

from ghost.lineup import LIVE, Seat
from trainer.evaluation.progress import UNKNOWN
from trainer.evaluation.wording import how_judged
from trainer.run.league import League
from trainer.run.refereeing import Refereeing
from trainer.store.archive import short_name

_SPEED_WINDOW_S = 30.0


class ThroughputMeter:
    def __init__(self) -> None:
        self._readings: deque[tuple[float, int]] = deque()

    def read(self, step: int, moving: bool) -> float:
        """Steps per second, lately. Waiting for Play does not count."""
        now = time.monotonic()
        if not moving or (self._readings and step == self._readings[0][1] and now - self._readings[0][0] < 5):
            self._readings.clear()
        self._readings.append((now, step))
        while len(self._readings) > 2 and now - self._readings[0][0] > _SPEED_WINDOW_S:
            self._readings.popleft()
        then, before = self._readings[0]
        return (step - before) / (now - then) if now > then else 0.0


def opponent_label(behavior: str, opponent: tuple[str, str]) -> str:
    return ("" if opponent[0] == behavior else f"{opponent[0]} ") + short_name(opponent[1])


def league_status(league: League, behavior: str) -> dict[str, Any]:
    controller = league.controller
    if behavior not in controller:
        return {"rating": None, "rating_margin": None, "pool": 0, "snapshots": [], "opponents": [], "seats": []}
    ratings, roles = league.scoring.ratings[behavior], league.roles()
    rating, margin = ratings.rating()
    own_teams = {seat.team for seat, role in roles.items() if seat.behavior == behavior and role.policy == LIVE}
    rivals = [(seat.behavior, role.policy) for seat, role in roles.items() if own_teams - {seat.team}]
    return {
        "rating": round(rating, 1),
        "rating_margin": round(margin, 1),
        "pool": len(controller.pool(behavior).snapshots()),
        "learning_teams": sorted(team for team in own_teams if roles[Seat(behavior, team)].learns),
        "playing": list(dict.fromkeys(opponent_label(behavior, rival) for rival in rivals)),
        "snapshots": [
            {
                "name": ghost.name,
                "kind": ghost.kind,
                "step": ghost.step,
                "rating": round(ratings.rating(ghost.name)[0], 1),
            }
            for ghost in controller.pool(behavior).snapshots()
        ],
        "opponents": [
            {"name": opponent_label(behavior, opponent), **tally.counts()}
            for opponent, tally in ratings.by_opponent.items()
        ],
        "seats": [{"team": team, **tally.counts()} for (team,), tally in ratings.by_seat.items()],
    }


def referee_status(refereeing: Refereeing, behavior: str) -> dict[str, Any]:
    contest = refereeing.league.judge.by_behavior.get(behavior)
    convention = contest.convention if contest and contest.is_settled else None
    status: dict[str, Any] = {"judging": convention and how_judged(convention), "verdict": None, "progress": None}
    if not refereeing.share:
        return status
    status |= {"verdict": UNKNOWN, "evidence": "", "strengths": [], "meetings": [], "fixed_rivals": []}
    status["strangers"] = None
    if convention and convention.fault:
        return status
    progress = refereeing.referee.progress[behavior]
    return status | progress.findings | {"verdict": progress.verdict}

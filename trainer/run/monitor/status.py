"""A run's state as plain data: for the display, `trainer status`, the control service and checkpoints."""

import time
from collections import deque
from pathlib import Path
from typing import Any

from ghost.lineup import LIVE, Seat
from ghost.records import Record
from ghost.verdicts import UNKNOWN
from trainer.run.league import League
from trainer.run.refereeing import Refereeing
from trainer.store.archive import label_of, short_name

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


def counts(record: Record) -> dict[str, float]:
    rounded = {name: round(value, 1) for name, value in vars(record).items()}
    return rounded | {"games": round(record.games, 1), "score": round(record.score, 4)}


def opponent_label(behavior: str, opponent: tuple[str, str]) -> str:
    return ("" if opponent[0] == behavior else f"{opponent[0]} ") + short_name(opponent[1])


def league_status(league: League, behavior: str) -> dict[str, Any]:
    controller = league.controller
    if behavior not in controller:
        return {"rating": None, "rating_margin": None, "pool": 0, "snapshots": [], "opponents": [], "seats": []}
    standings, roles = controller.standings, league.roles()
    rating = standings.rating(behavior)
    own_teams = {seat.team for seat, role in roles.items() if seat.behavior == behavior and role.policy == LIVE}
    rivals = [(seat.behavior, role.policy) for seat, role in roles.items() if own_teams - {seat.team}]
    return {
        "rating": round(rating.value, 1),
        "rating_margin": round(rating.margin, 1),
        "pool": len(controller.pool(behavior)),
        "learning_teams": sorted(team for team in own_teams if roles[Seat(behavior, team)].learns),
        "playing": list(dict.fromkeys(opponent_label(behavior, rival) for rival in rivals)),
        "snapshots": [
            {
                "name": g.name,
                "kind": g.kind,
                "step": g.step,
                "rating": round(standings.rating(behavior, g.name).value, 1),
            }
            for g in controller.pool(behavior)
        ],
        "opponents": [
            {"name": opponent_label(behavior, opponent), **counts(record)}
            for (owner, opponent), record in standings.totals.items()
            if owner == behavior
        ],
        "seats": [
            {"team": team, **counts(record)} for (owner, team), record in standings.by_seat.items() if owner == behavior
        ],
    }


def referee_status(refereeing: Refereeing, behavior: str, best_model: Path) -> dict[str, Any]:
    found, champion = refereeing.referee.findings.get(behavior, {}), refereeing.champion(behavior)
    if not (champion or (refereeing.share and behavior in refereeing.handles)):
        return {"verdict": None, "progress": None, "champion": None}
    is_average = bool(champion and label_of(champion.name) == "average")
    shipped = {"path": str(best_model), "step": champion and champion.step, "is_average": is_average}
    empty: dict[str, Any] = {
        "verdict": UNKNOWN,
        "evidence": "",
        "progress": None,
        "strengths": [],
        "meetings": [],
        "fixed_rivals": [],
    }
    return {key: found.get(key, value) for key, value in empty.items()} | {"champion": shipped}

"""Gives a share of the new games to the referee. Unity names no arena, so a game is the agents that end together."""

from collections import Counter
from collections.abc import Mapping

from ghost.lineup import Seat

# The referee's lineups count down from here, and the league's count up from 0.
FIRST_TRIAL = -10


class TrialPicker:
    def __init__(self) -> None:
        self.weights: Mapping[int, float] = {}  # by lineup
        self.share = self.owed = 0.0
        self.chosen: int | None = None  # for the games that start now
        self.episodes = self.refereed = 0  # agents' episodes, since the worker last reported
        self._given: Counter[int] = Counter()
        self._ended: set[Seat] = set()
        self._message = -1

    def set_trials(self, weights: Mapping[int, float], share: float) -> None:
        self.weights, self.share = weights, share
        self._given = Counter({serial: self._given[serial] for serial in weights})
        if self.chosen not in weights:
            self.chosen = None

    def pick(self, seats: set[Seat], agents: int, message: int) -> None:
        """Chooses for agents that have just ended. A choice stands until a seat ends again, so late rivals share it."""
        if message != self._message and not self._ended.isdisjoint(seats):
            self._ended, self.chosen = set(), None
            if self.weights and self.owed > 0:
                self.chosen = min(self.weights, key=lambda serial: self._given[serial] / self.weights[serial])
        self._ended |= seats
        self._message = message
        self.episodes += agents
        self.owed += self.share * agents * bool(self.weights)
        if self.chosen is not None:
            self._given[self.chosen] += agents
            self.refereed += agents
            self.owed -= agents

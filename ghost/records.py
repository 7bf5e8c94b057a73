"""Wins, draws and losses, and how much they were worth."""

from dataclasses import dataclass
from math import sqrt


@dataclass
class Record:
    """Counts may be fractions, where a game was judged from one side or had more than two."""

    wins: float = 0.0
    draws: float = 0.0
    losses: float = 0.0

    @property
    def games(self) -> float:
        return self.wins + self.draws + self.losses

    @property
    def points(self) -> float:
        return self.wins + self.draws / 2

    @property
    def score(self) -> float:
        return self.points / self.games if self.games else 0.5

    def add(self, outcome: int, games: float) -> None:
        self.wins += games * (outcome > 0)
        self.draws += games * (outcome == 0)
        self.losses += games * (outcome < 0)

    def scaled(self, factor: float) -> "Record":
        return Record(self.wins * factor, self.draws * factor, self.losses * factor)

    def interval(self, z: float = 1.96) -> tuple[float, float]:
        """Wilson's interval for the score, by default at 95%. Draws only narrow the true one, so it errs wide."""
        if not self.games:
            return 0.0, 1.0
        pull = z**2 / self.games
        centre = (self.score + pull / 2) / (1 + pull)
        margin = sqrt(pull * self.score * (1 - self.score) + pull**2 / 4) / (1 + pull)
        return max(0.0, centre - margin), min(1.0, centre + margin)


@dataclass
class Payoff:
    """By how much games were won. Where stakes vary, as in poker, the side that wins more often may still lose."""

    games: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    absolute: float = 0.0

    def add(self, result: float, games: float) -> None:
        self.games += games
        self.total += games * result
        self.squares += games * result**2
        self.absolute += games * abs(result)

    def merge(self, other: "Payoff", sign: int) -> None:
        self.games += other.games
        self.total += sign * other.total
        self.squares += other.squares
        self.absolute += other.absolute

    @property
    def mean(self) -> float:
        return self.total / self.games if self.games else 0.0

    @property
    def variance_of_mean(self) -> float:
        return max(0.0, self.squares - self.total * self.mean) / max(1.0, self.games - 1) / max(1.0, self.games)

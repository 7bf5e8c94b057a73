"""A player's score over all seats, with its interval."""

from collections.abc import Sequence
from math import sqrt
from typing import Any, NamedTuple

from ghost.evidence import Z_95, Tally
from ghost.records import Record
from trainer.run.monitor.status import counts


class Score(NamedTuple):
    """Each seat weighs the same, however many games it got."""

    value: float
    games: float
    worth: float  # in games that were spread evenly over the seats

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Score":
        worth = len(records) ** 2 / sum(1 / record.games for record in records)
        return cls(sum(r.score for r in records) / len(records), sum(r.games for r in records), worth)

    def reversed(self) -> "Score":
        return self._replace(value=1 - self.value)

    def interval(self, z: float = Z_95) -> tuple[float, float]:
        return Record(wins=self.value * self.worth, losses=(1 - self.value) * self.worth).interval(z)

    def figures(self, z: float = Z_95) -> dict[str, float]:
        low, high = self.interval(z)
        return {"score": round(self.value, 4), "low": round(low, 4), "high": round(high, 4), "games": round(self.games)}


def pooled(seats: Sequence[Tally]) -> dict[str, Any]:
    """A row of `eval`'s table. Seats weigh the same in the payoff too."""
    records, payoffs = [seat.record for seat in seats], [seat.payoff for seat in seats]
    total = Record(*(sum(column) for column in zip(*(vars(record).values() for record in records), strict=True)))
    score, mean = Score.of(records), sum(payoff.mean for payoff in payoffs) / len(seats)
    margin = Z_95 * sqrt(sum(payoff.variance_of_mean for payoff in payoffs)) / len(seats)
    return counts(total) | {
        "score": round(score.value, 4),
        "interval": [round(bound, 4) for bound in score.interval()],
        "payoff": round(mean, 6),
        "payoff_interval": [round(mean - margin, 6), round(mean + margin, 6)],
    }

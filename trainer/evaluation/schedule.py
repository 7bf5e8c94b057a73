"""Which games compare two players, and what those games say."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ghost.lineup import SCRIPTED
from trainer.evaluation.estimate import Estimate, Measure, estimate
from trainer.evaluation.judge import Contest, Outcome
from trainer.evaluation.table import Table, Tally

Pair = tuple[str, str]


class Matchup(NamedTuple):
    """`first` plays `team`, and `second` all other teams."""

    first: str
    second: str
    team: int

    def player(self, team: int) -> str:
        return self.first if team == self.team or self.second == SCRIPTED else self.second


def record(table: Table, outcome: Outcome, played: Matchup) -> None:
    """Counts an outcome under the matchup as its team saw it: one player on that team, and one on all the others."""
    contest, _, team, rival, tally = outcome
    rivals = {SCRIPTED} if rival is None else {played.player(other) for other in contest.teams if other != team}
    if len(rivals) == 1:
        table[contest.key, played.player(team), rivals.pop(), team].merge(tally)


@dataclass(frozen=True)
class Comparer:
    """Compares players on the teams `own` of one contest."""

    table: Table
    contest: Contest
    own: Sequence[int]
    is_direct: bool  # whether they meet each other

    @property
    def measure(self) -> Measure:
        return self.contest.convention.measure if self.contest.convention else "wins"

    def tally(self, matchup: Matchup) -> Tally:
        return self.table.get((self.contest.key, *matchup)) or Tally()

    def matchups(self, first: str, second: str) -> list[tuple[Matchup, int]]:
        """Returns those to play, with -1 for one that counts against `first`."""
        if second == SCRIPTED or self.is_direct:
            return [(Matchup(first, second, team), 1) for team in self.own]
        # A Hunter never meets a Hunter, so both meet the same rivals. A lone team's rival is the scene.
        rivals = (first, second) if len(self.contest.teams) > 1 else (SCRIPTED,)
        players = ((first, 1), (second, -1))
        return [(Matchup(one, rival, team), sign) for team in self.own for rival in rivals for one, sign in players]

    def has_games(self, pair: Pair) -> bool:
        """Whether its first player has begun the games that compare the two."""
        return any((self.contest.key, *each) in self.table for each, sign in self.matchups(*pair) if sign > 0)

    def tallies(self, pairs: Iterable[Pair]) -> list[Tally]:
        """Returns a tally for each place in `matchups`, over all the pairs. It is empty while any has no game."""
        rows = [self.matchups(*pair) for pair in pairs]
        # Where rivals differ between pairs, each pair must be whole.
        if not self.is_direct and len(self.contest.teams) > 1:
            rows = [row for row in rows if all(self.tally(matchup).games for matchup, _ in row)]
        tallies = []
        for place in zip(*rows, strict=True):
            tally = Tally.of(self.tally(matchup) for matchup, _ in dict.fromkeys(place))
            tallies.append(tally if place[0][1] > 0 else tally.mirrored())
        return tallies if all(tally.games for tally in tallies) else []

    def compare(self, *pairs: Pair) -> Estimate | None:
        """Returns the score of the pairs' first players, taken together."""
        tallies = self.tallies(pairs)
        return estimate(tallies, self.measure) if tallies else None

    def against(self, players: Sequence[str], *rivals: str) -> Estimate | None:
        """Returns the score by wins against fixed rivals, in the seats in which they have met."""
        pairs = list(product(players, rivals))
        seats = [Tally.of(self.tally(Matchup(*pair, team)) for pair in pairs) for team in self.own]
        played = [seat for seat in seats if seat.games]
        return estimate(played) if played else None

"""Games between frozen policies, counted by seat, and what they say about two of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from math import sqrt
from typing import Any, NamedTuple

from ghost.records import Payoff, Record
from ghost.results import Results

Z_95 = 1.96
# Stakes vary where the mean square of the decided results is this many times their squared mean. Kuhn poker has 1.1.
_VARYING_STAKES = 1.08


class Matchup(NamedTuple):
    """`first` plays `team`, and `second` all other teams."""

    first: str
    second: str
    team: int


class Estimate(NamedTuple):
    score: float  # 0.5 is even
    error: float  # its standard error
    games: float
    draws: float

    @property
    def z(self) -> float:
        return (self.score - 0.5) / self.error

    def interval(self) -> tuple[float, float]:
        return max(0.0, self.score - Z_95 * self.error), min(1.0, self.score + Z_95 * self.error)


@dataclass
class Tally:
    record: Record = field(default_factory=Record)
    payoff: Payoff = field(default_factory=Payoff)

    def add(self, results: Results, team: int) -> None:
        """As `team` saw them."""
        for (side, rival, outcome), games in results.games.items():
            if team in (side.team, rival.team):
                self.record.add(outcome if side.team == team else -outcome, games)
        for (side, rival), payoff in results.payoffs.items():
            if team in (side.team, rival.team):
                self.payoff.merge(payoff, 1 if side.team == team else -1)

    def lead(self, stake: float | None) -> tuple[float, float]:
        """The score less a half, and the variance of that mean. With a `stake`, each game weighs what it paid."""
        record = self.record
        total, squares = record.wins - record.losses, record.wins + record.losses
        if stake:
            total, squares = self.payoff.total / stake, self.payoff.squares / stake**2
        # The added games keep a short clean sweep, or nothing but draws, from looking certain.
        variance = (squares + 2) / (record.games + 2) - (total / (record.games + 16)) ** 2
        return total / record.games / 2, variance / record.games / 4


class Evidence:
    def __init__(self, teams: Sequence[int] = ()) -> None:
        self.teams = sorted(teams)
        self.tallies: dict[Matchup, Tally] = defaultdict(Tally)
        self._all = Tally()

    @property
    def games(self) -> float:
        return self._all.record.games

    @property
    def stake(self) -> float | None:
        """The root mean square of the decided results, or None if games are all worth about the same."""
        decided, payoff = self._all.record.wins + self._all.record.losses, self._all.payoff
        varies = decided and payoff.squares * decided > _VARYING_STAKES * payoff.absolute**2
        return sqrt(payoff.squares / decided) if varies else None

    @property
    def flat_band(self) -> float:
        """A score this near to even is no gain: 35 points. Where stakes vary, luck dwarfs skill, and less counts."""
        return 0.0125 if self.stake else 0.05

    @property
    def misfit(self) -> float:
        """How far a pair may stray from one scale of strength, in points."""
        return 200 * self.flat_band

    def add(self, matchup: Matchup, results: Results) -> None:
        for tally in (self.tallies[matchup], self._all):
            tally.add(results, matchup.team)

    def matchups(self, first: str, second: str, own: Collection[int]) -> list[tuple[Matchup, int]]:
        """Those that compare two versions of a behaviour which plays on the teams `own`. -1 counts against `first`."""
        if len(self.teams) == 1:  # The scene's own rival is the yardstick.
            rivals = [(first, second)]
        elif set(own) >= set(self.teams):
            rivals = [(second, first)]
        else:  # A Hunter never meets a Hunter, so both versions meet the same two Preys.
            rivals = [(first, first), (second, second)]
        signed = (
            self.seated(player, rival, team, sign)
            for team in own
            for pair in rivals
            for player, rival, sign in zip((first, second), pair, (1, -1), strict=True)
        )
        return list(dict.fromkeys(signed))

    def seated(self, first: str, second: str, team: int, sign: int = 1) -> tuple[Matchup, int]:
        """With two teams, a matchup has two names. This gives the one that it is counted under."""
        if len(self.teams) == 2 and team == self.teams[1]:
            return Matchup(second, first, self.teams[0]), -sign
        return Matchup(first, second, team), sign

    def estimate(
        self, matchups: Sequence[tuple[Matchup, int]], stake: float | None, uses: Counter[Matchup] | None = None
    ) -> Estimate | None:
        """Each matchup weighs the same, so a seat's advantage cancels. None until all have been played."""
        if not matchups or not all(m in self.tallies and self.tallies[m].record.games for m, _ in matchups):
            return None
        lead = variance = games = draws = 0.0
        for matchup, sign in matchups:
            tally = self.tallies[matchup]
            mean, spread = tally.lead(stake)
            lead, variance = lead + sign * mean, variance + spread * (uses[matchup] if uses else 1)
            games, draws = games + tally.record.games, draws + tally.record.draws
        return Estimate(min(max(0.5 + lead / len(matchups), 0.0), 1.0), sqrt(variance) / len(matchups), games, draws)

    def compare(self, first: str, second: str, own: Collection[int]) -> Estimate | None:
        return self.estimate(self.matchups(first, second, own), self.stake)

    def all_pairs(self, players: Sequence[str], own: Collection[int]) -> dict[tuple[str, str], Estimate]:
        """Later against earlier. Games that serve several pairs are shared out, so the estimates are independent."""
        place = {player: k for k, player in enumerate(players)}
        met = {(m.first, m.second) for m in self.tallies if m.first in place and m.second in place}
        if len(self.teams) == 1:
            played = [player for player in players if (player, player) in met]
            met = set(zip(played[1:], played, strict=False))
        pairs = sorted({(a, b) if place[a] > place[b] else (b, a) for a, b in met if a != b})
        matchups = {pair: self.matchups(*pair, own) for pair in pairs}
        uses, stake = Counter(matchup for signed in matchups.values() for matchup, _ in signed), self.stake
        return {pair: found for pair, signed in matchups.items() if (found := self.estimate(signed, stake, uses))}

    def state(self) -> dict[str, Any]:
        rows = [[*matchup, *astuple(tally.record), *astuple(tally.payoff)] for matchup, tally in self.tallies.items()]
        return {"teams": self.teams, "tallies": rows, "all": astuple(self._all)}

    @classmethod
    def restored(cls, state: Mapping[str, Any]) -> "Evidence":
        evidence = cls(state["teams"])
        for first, second, team, *counts in state["tallies"]:
            evidence.tallies[Matchup(first, second, team)] = Tally(Record(*counts[:3]), Payoff(*counts[3:]))
        evidence._all = Tally(Record(*state["all"][0]), Payoff(*state["all"][1]))
        return evidence

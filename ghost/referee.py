"""Chooses the games that measure a run, and keeps each behaviour's champion and verdict. See docs/progress.md."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict
from functools import cache, partial
from typing import Any

from ghost.evidence import Z_95, Evidence, Matchup
from ghost.findings import describe
from ghost.ladder import Entrant, Ladder
from ghost.lineup import Role, Seat
from ghost.results import Results
from ghost.snapshot import Ghost
from ghost.strengths import Strengths
from ghost.verdicts import FALLING, Z_CYCLE, Compare, is_better, successor, verdict

# A new challenger enters once the last has had these games and the run has grown by this much.
_FEWEST_GAMES, _GROWTH = 64, 1.1
_FEWEST_ENTRANTS = 10
_GAMES_PER_RUNG = 32
_FIRST_LOOK = 128
_Z_CROWN, _Z_SETTLED = 2.33, 4.5
# The last progress figure gets these games of the play-off, for an interval under 0.12, and at most this part of it.
_PROGRESS_GAMES, _PROGRESS_PART = 300, 0.9


class Referee:
    def __init__(self) -> None:
        self.ladder, self.evidence = Ladder(), Evidence()
        self.seats: list[Seat] = []
        self.pinned: dict[str, set[str]] = {}  # each model's behaviours
        self.champions: dict[str, str] = {}  # by behaviour, once one has been shown to be better
        self.findings: dict[str, dict[str, Any]] = {}
        self.looks = 0
        self.playoff_games: float | None = None  # how many it may take, once it has begun
        self._entered_at = self._looked_at = 0.0  # in games

    @property
    def behaviors(self) -> list[str]:
        return list(dict.fromkeys(seat.behavior for seat in self.seats))

    @property
    def is_playing_off(self) -> bool:
        return self.playoff_games is not None

    def meet(self, seats: Collection[Seat]) -> None:
        self.seats = sorted({*self.seats, *seats})
        if (teams := sorted({seat.team for seat in self.seats})) != self.evidence.teams:
            self.evidence, self._entered_at, self._looked_at = Evidence(teams), 0.0, 0.0  # Those games lacked a side.

    def is_due(self, age: int, last_age: int) -> bool:
        """Whether weights of this many steps should enter, in a run that ends at `last_age`."""
        newest = self.ladder.entrants[self.ladder.playable[-1]].age
        has_played = self.evidence.games - self._entered_at >= _FEWEST_GAMES or len(self.ladder.playable) < 2
        return age > newest and (
            (has_played and age >= _GROWTH * newest) or age - newest >= last_age / _FEWEST_ENTRANTS
        )

    def enter(self, ghosts: Mapping[str, Ghost], is_average: bool = False) -> None:
        self.look()
        cited = [self.ladder.near(0.5)] if len(self.ladder.playable) > 1 else []
        self.ladder.enter(ghosts, is_average, [*self.champions.values(), *cited])
        self._entered_at = self.evidence.games

    def record(self, matchup: Matchup, results: Results) -> None:
        self.evidence.add(matchup, results)
        # Looks come at growing intervals, since each one raises the bar for the next.
        before, now = self._looked_at - self._entered_at, self.evidence.games - self._entered_at
        if now >= max(_FIRST_LOOK, 3 * before) and not self.is_playing_off:
            self.look()

    def schedule(self) -> dict[Matchup, float]:
        """What to play next, with weights. It is empty when nothing is in doubt."""
        weights: dict[Matchup, float] = defaultdict(float)
        for behavior in self.behaviors if len(self.ladder.playable) > 1 else ():
            for (first, second), weight in self._pairs(behavior).items():
                matchups = self._matchups(first, second, behavior)
                found = self.evidence.estimate(matchups, self.evidence.stake)
                # Enough to tell a flat run from one that gains.
                if not found or Z_95 * found.error > self.evidence.flat_band / 2:
                    is_settled = found and abs(found.z) > _Z_SETTLED and not self._is_progress(first, second)
                    for matchup, _ in matchups:
                        weights[matchup] += weight / len(matchups) / (10 if is_settled else 1)
        return dict(sorted(weights.items(), key=lambda item: -item[1]))  # With few games, only the first are played.

    def roles(self, matchup: Matchup) -> dict[Seat, Role]:
        players = {seat: matchup.first if seat.team == matchup.team else matchup.second for seat in self.seats}
        return {
            seat: Role(player if player in self.pinned else self.ladder.entrants[player].ghosts[seat.behavior], False)
            for seat, player in players.items()
        }

    def look(self, is_last: bool = False) -> None:
        """Draws conclusions from the games since the last look. After the last one no more evidence will come."""
        if len(self.ladder.playable) < 2 or (self.evidence.games == self._looked_at and not is_last):
            return
        self.looks, self._looked_at = self.looks + 1, self.evidence.games
        rungs, half = self.ladder.playable, self.ladder.near(0.5)
        for behavior in self.behaviors:
            compare, strengths = self._comparer(behavior), self._strengths(behavior)
            for challenger in self._challengers(strengths):
                champion, is_plain = self.champions.get(behavior, rungs[0]), challenger == rungs[-1]
                z = 0.0 if is_last and is_plain else _Z_CROWN
                ladder = [*self.ladder.rungs, *self.pinned]
                if challenger != champion and is_better(challenger, champion, ladder, compare, strengths, z):
                    self.champions[behavior] = challenger
            champion = self.champions.get(behavior, rungs[0])
            rival = rungs[-1] if self.ladder.entrants[champion].age == self.ladder.entrants[rungs[-1]].age else champion
            found = verdict(rungs, half, rival, compare, self.looks, self.evidence.flat_band)
            if found.name == FALLING:
                self.champions.setdefault(behavior, found.pairs[0][1])
            if is_last and behavior in self.champions:
                champion = successor(self.champions[behavior], list(self.ladder.rungs), compare, strengths)
                self.champions[behavior] = champion
            pinned = {name: self._matchups(rungs[-1], name, behavior) for name in self.pinned}
            self.findings[behavior] = self.findings.get(behavior, {}) | describe(
                behavior, self._teams(behavior), self.ladder, self.evidence, found, strengths, champion, pinned
            )

    def _is_progress(self, first: str, second: str) -> bool:
        return self.is_playing_off and (first, second) == (self.ladder.playable[-1], self.ladder.near(0.5))

    def _teams(self, behavior: str) -> list[int]:
        return [seat.team for seat in self.seats if seat.behavior == behavior]

    def _comparer(self, behavior: str) -> Compare:
        return cache(partial(self.evidence.compare, own=self._teams(behavior)))

    def _strengths(self, behavior: str) -> Strengths:
        players = [*self.pinned, *self.ladder.entrants]
        pairs = self.evidence.all_pairs(players, self._teams(behavior))
        return Strengths(players, pairs, self.ladder.links(), self.evidence.misfit)

    def _challengers(self, strengths: Strengths) -> list[str]:
        """The rung that looks strongest, the newest, and the average if there is one."""
        rungs, last = self.ladder.playable, list(self.ladder.entrants)[-1]
        averages = [last] if last in self.ladder.rungs else []
        return list(dict.fromkeys([max(rungs, key=strengths.__getitem__), rungs[-1], *averages]))

    def _matchups(self, first: str, second: str, behavior: str) -> list[tuple[Matchup, int]]:
        own = self._teams(behavior)
        if second not in self.pinned:
            return self.evidence.matchups(first, second, own)
        fitting = [t for t in own if {s.behavior for s in self.seats if s.team != t} <= self.pinned[second]]
        return [self.evidence.seated(first, second, team) for team in fitting if len(self.evidence.teams) > 1]

    def _pairs(self, behavior: str) -> dict[tuple[str, str], float]:
        """The champion and the rung from half the run ago come first. Others join as games allow."""
        ladder, compare = self.ladder, self._comparer(behavior)
        *earlier, newest = ladder.playable
        champion, half = self.champions.get(behavior, earlier[0]), ladder.near(0.5)
        others = dict.fromkeys([ladder.near(0.75), *self.pinned, ladder.near(0.25), *earlier[::-1]])
        count = 1 + int(self.evidence.games - self._entered_at) // (_GAMES_PER_RUNG * (8 if self.is_playing_off else 1))
        pairs = {(newest, rung): 1.0 for rung in [rung for rung in others if rung not in (champion, half)][:count]}
        pairs |= {(newest, half): 3.0, (newest, champion): 3.0}
        # If it beats a rung and loses to an older one, the game between those two shows whether that is a cycle.
        z = {rung: found.z for rung in earlier if (found := compare(newest, rung))}
        suspects = [(b, c) for b in z for c in z if z[b] > 2 and z[c] < -2 and earlier.index(b) > earlier.index(c)]
        pairs |= {pair: 3.0 for pair in suspects[:2] if not (found := compare(*pair)) or abs(found.z) < Z_CYCLE}
        if self.playoff_games is not None:
            pairs[newest, champion] = 8.0
            for challenger in sorted(set(self._challengers(self._strengths(behavior))) - {newest, champion}):
                pairs |= {(challenger, newest): 1.0, (challenger, champion): 1.0, (challenger, half): 0.3}
            rest = sum(weight for pair, weight in pairs.items() if pair not in ((newest, half), (newest, newest)))
            part = min(_PROGRESS_PART, _PROGRESS_GAMES / max(1.0, self.playoff_games))
            pairs[newest, half] = max(pairs[newest, half], rest * part / (1 - part))
        return {pair: weight for pair, weight in pairs.items() if pair[0] != pair[1]}

    def state(self) -> dict[str, Any]:
        """No weights: those come back only by `push`."""
        return {
            "entrants": [asdict(entrant) for entrant in self.ladder.entrants.values()],
            "rungs": list(self.ladder.rungs),
            "evidence": self.evidence.state(),
            "seats": self.seats,
            "champions": dict(self.champions),
            "findings": dict(self.findings),
            "counters": [self.looks, self._entered_at, self._looked_at],
        }

    def restore(self, state: Mapping[str, Any], rungs: Mapping[str, dict[str, Ghost]]) -> None:
        """`rungs` are those of the state whose weights could be pushed again."""
        self.ladder.entrants = {
            str(k): Entrant(dict(entrant["ghosts"]), dict(entrant["steps"]), entrant["is_average"])
            for k, entrant in enumerate(state["entrants"])
        }
        self.ladder.rungs = dict(rungs)
        self.evidence, self.seats = Evidence.restored(state["evidence"]), [Seat(*seat) for seat in state["seats"]]
        self.champions = {behavior: key for behavior, key in state["champions"].items() if key in rungs}
        self.findings = dict(state["findings"])
        self.looks, self._entered_at, self._looked_at = state["counters"]

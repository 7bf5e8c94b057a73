"""The one match runner: plays contestants against each other in every seat, and counts the results."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from math import ceil
from threading import Event
from typing import Any

from ghost.evidence import Estimate, Evidence, Matchup, Tally
from ghost.lineup import SCRIPTED, Lineup, Role, Seat
from ghost.records import Record
from ghost.results import Results, Side
from trainer.config.settings import Sampler, Settings
from trainer.errors import TrainerError
from trainer.jobs.matches.scores import Score, pooled
from trainer.jobs.matches.session import judged_behavior, playing, reports
from trainer.models.resolve import ModelSource
from trainer.observer import Observer
from trainer.run.monitor.status import counts
from trainer.unity.side_channel import parameter_frames
from trainer.worker.connections import Connections
from trainer.worker.group import WorkerGroup
from trainer.worker.messages import BehaviorInfo, JoinRequest, Push, Report, Reset, Script, SetLineup, SetParameters

IDLE = "idle"  # the policy that plays while no game counts; at random, unless a contestant is entered under it
_IDLE = Role(IDLE, False)
# An agent that vanishes without an ending never finishes its game, so the wait for the last ones has a bound.
_IDLE_GAMES_PER_GAME, _IDLE_GAMES = 5, 2000
_PROGRESS_EVERY_S = 10.0

Pair = tuple[str, str]  # of policy names


@dataclass(frozen=True)
class Contestant:
    """With neither a source nor a script, it plays at random."""

    name: str
    source: ModelSource | None = None
    script: Script | None = None
    adapts: bool = False  # to a game that has gained sensors or actions
    deterministic: bool = False  # whatever its rivals do


class Tournament:
    """The games stay connected between calls of `play`, so that an editor needs Play pressed only once."""

    def __init__(
        self, workers: WorkerGroup, settings: Settings, deterministic: bool, stop: Event, observer: Observer
    ) -> None:
        self.workers, self.settings, self.deterministic, self.observer = workers, settings, deterministic, observer
        self.contestants: dict[str, Contestant] = {}  # by policy name
        self.seats: list[Seat] = []
        self.behaviors: dict[str, BehaviorInfo] = {}
        self.evidence = Evidence()
        self._reports = reports(workers, self._accept, settings, stop, observer)
        self._pairs: dict[Pair, list[Matchup]] = {}
        self._to_play: deque[Matchup] | None = None  # until the pairs of a call of `play` are scheduled
        self._serial, self._counted_serials = 0, set[int]()
        self._idle_games, self._has_seen_a_game = 0.0, False
        self._told_at = time.monotonic()
        self.on_report: Callable[[Report], None] = lambda report: None  # hears of those that `play` reads

    @property
    def teams(self) -> list[int]:
        return sorted({seat.team for seat in self.seats})

    def add(self, *contestants: Contestant) -> list[str]:
        """Returns their policy names, which follow their own, so that a seed's games do not depend on their order."""
        order, first = sorted(range(len(contestants)), key=lambda k: contestants[k].name), len(self.contestants)
        added = {f"contestant {first + order.index(k)}": contestant for k, contestant in enumerate(contestants)}
        self.enter(added)
        return list(added)

    def enter(self, contestants: Mapping[str, Contestant]) -> None:
        """Under these policy names."""
        self.contestants |= contestants
        for info in self.behaviors.values():
            self._push(info, contestants)

    def withdraw(self, policy: str) -> None:
        """Frees its models. Its results stay."""
        self.contestants[policy] = Contestant(self.name(policy))
        for behavior in self.behaviors:
            self.workers.send(Push(behavior, policy, None))

    def start_afresh(self, parameters: Mapping[str, Sampler]) -> bool:
        """Forgets all results, and resets the games with these parameters. Returns False if it was stopped first.

        Each arena's first game after that is played out uncounted, since a game may read parameters only as one ends.
        """
        self.evidence, self._pairs = Evidence(), {}
        self.workers.send(SetParameters(parameter_frames(parameters)))
        self.workers.send(Reset())
        if all(report.is_resetting or not report.games for report in self._reports):
            return False
        self._has_seen_a_game = False
        for report in self._reports:
            self._record(report.results)
            if self._has_seen_a_game:
                self._counted_serials.add(self._serial)
                return self.play([], 0)
        return False

    def play(self, pairs: Sequence[Pair], games: int) -> bool:
        """Until each pair has had `games` games in all. Returns False if it was stopped first.

        Games under way are played out: leaving them would favour whoever wins the short ones.
        """
        self._to_play, self._told_at = None, time.monotonic()
        for report in self._reports:
            self._record(report.results)
            self.on_report(report)
            if self._to_play is None and self._has_seen_a_game:  # Every team has shown itself by then.
                self._schedule(pairs)
            if self._to_play is None:
                continue
            self._advance(games)
            self._tell_progress(pairs, games)
            if not self._to_play and report.lineups_in_use is not None:
                patience = _IDLE_GAMES + _IDLE_GAMES_PER_GAME * self.evidence.games
                if not report.lineups_in_use & self._counted_serials or self._idle_games > patience:
                    return True
        return False

    def estimates(self) -> dict[Pair, Estimate]:
        """By stakes where they vary."""
        signed = {pair: [(matchup, 1) for matchup in matchups] for pair, matchups in self._pairs.items()}
        stake = self.evidence.stake
        return {pair: found for pair, own in signed.items() if (found := self.evidence.estimate(own, stake))}

    def row(self, pair: Pair) -> dict[str, Any] | None:
        """In a scene with one team, the pair's first player against the scene."""
        first, second = self._as_played(pair)[0]
        tallies = {matchup.team: self._tally(matchup) for matchup in self._pairs.get((first, second), ())}
        if not (played := {team: tally for team, tally in tallies.items() if tally.record.games}):
            return None
        names = {"first": self.name(first), "second": self.name(second)}
        seats = [{"team": team, **counts(tally.record)} for team, tally in played.items()]
        return names | pooled(list(played.values())) | {"seats": seats}

    def score(self, pair: Pair) -> Score:
        """Of a pair that has played. In a scene with one team it is 0.5 plus half their difference against that."""
        first, *second = (
            Score.of([self._tally(matchup).record for matchup in self._pairs[played]])
            for played in self._as_played(pair)
        )
        if second:
            return Score.of(
                [Record(s.value * s.games, 0, (1 - s.value) * s.games) for s in (first, second[0].reversed())]
            )
        return first if pair in self._pairs else first.reversed()

    def table(self) -> list[dict[str, Any]]:
        return [row for pair in self._pairs if (row := self.row(pair))]

    def name(self, policy: str) -> str:
        return SCRIPTED if policy == SCRIPTED else self.contestants[policy].name

    def _tally(self, matchup: Matchup) -> Tally:
        return self.evidence.tallies.get(matchup) or Tally()

    def _as_played(self, pair: Pair) -> list[Pair]:
        if len(self.teams) == 1:
            return [(policy, SCRIPTED) for policy in pair if policy != SCRIPTED]
        return [pair[::-1] if pair[::-1] in self._pairs else pair]

    def _accept(self, join: JoinRequest) -> None:
        for info in join.behaviors:
            if info.behavior not in self.behaviors:
                self.behaviors[info.behavior] = info
                self.workers.send(judged_behavior(info, self.settings, self.deterministic))
                self.workers.send(Push(info.behavior, _IDLE.policy, None))
                self._push(info, self.contestants)
            if new := [seat for team in info.teams if (seat := Seat(info.behavior, team)) not in self.seats]:
                # Games so far lacked a side, so the count starts again.
                self.seats += new
                self.evidence, self._pairs, self._to_play, self._has_seen_a_game = Evidence(), {}, None, False
                self._line_up(None)

    def _push(self, info: BehaviorInfo, contestants: Mapping[str, Contestant]) -> None:
        for policy, contestant in sorted(contestants.items()):
            if not contestant.source:
                self.workers.send(Push(info.behavior, policy, contestant.script))
            elif model := contestant.source.compatible(info.behavior, info.behavior_spec, contestant.adapts):
                adaptation = model.adaptation(info.behavior_spec) if model.info.mismatches(info.behavior_spec) else None
                if adaptation:
                    self.observer.notice(f"{contestant.name} is adapted: {'; '.join(adaptation.gains())}.")
                push = Push(info.behavior, policy, model.data, 0, None, adaptation, contestant.deterministic)
                self.workers.send(push)

    def _record(self, results: Results) -> None:
        parts: dict[Matchup, Results] = defaultdict(Results)
        for pairing, games in results.games.items():
            self._has_seen_a_game |= pairing.side.policy == _IDLE.policy
            self._idle_games += games * (pairing.side.policy == _IDLE.policy)
            for matchup in self._matchups(pairing.side, pairing.rival):
                parts[matchup].games[pairing] = games
        for sides, payoff in results.payoffs.items():
            for matchup in self._matchups(*sides):
                parts[matchup].payoffs[sides] = payoff
        for matchup, part in parts.items():
            self.evidence.add(matchup, part)

    def _matchups(self, side: Side, rival: Side) -> Iterator[Matchup]:
        """Those that a game counts for."""
        for first, other in ((side, rival), (rival, side)):
            if (matchup := Matchup(first.policy, other.policy, first.team)) in self._pairs.get(matchup[:2], ()):
                yield matchup

    def _schedule(self, pairs: Sequence[Pair]) -> None:
        played = list(dict.fromkeys(each for pair in pairs for each in self._as_played(pair)))
        for pair in played:
            matchups = [Matchup(*pair, team) for team in self.teams]
            self._pairs[pair] = [matchup for matchup in matchups if self._mismatch(matchup) is None]
            if not self._pairs[pair] and (mismatch := self._mismatch(matchups[0])):
                raise mismatch

        def place(matchup: Matchup) -> tuple[list[str], list[str]]:
            return sorted(matchup[:2]), [role.policy for _, role in sorted(self._roles(matchup).items())]

        self._to_play = deque(sorted((matchup for pair in played for matchup in self._pairs[pair]), key=place))
        self._idle_games = 0.0
        self._line_up(self._to_play[0] if self._to_play else None)

    def _advance(self, games: int) -> None:
        waiting = self._to_play or deque()
        before = len(waiting)
        while waiting and self._tally(waiting[0]).record.games >= ceil(games / len(self._pairs[waiting[0][:2]])):
            waiting.popleft()
        if len(waiting) < before:
            self._line_up(waiting[0] if waiting else None)

    def _tell_progress(self, pairs: Sequence[Pair], games: int) -> None:
        if pairs and time.monotonic() - self._told_at > _PROGRESS_EVERY_S:
            self._told_at, rows = time.monotonic(), [self.row(pair) for pair in pairs]
            done = sum(min(games, row["games"]) for row in rows if row)
            self.observer.notice(f"Played {done:,.0f} of {games * len(pairs):,} games.")

    def _mismatch(self, matchup: Matchup) -> TrainerError | None:
        for seat, role in self._roles(matchup).items():
            contestant, spec = self.contestants[role.policy], self.behaviors[seat.behavior].behavior_spec
            if contestant.source and not contestant.source.compatible(seat.behavior, spec, contestant.adapts):
                return contestant.source.mismatch(seat.behavior, spec)
        return None

    def _roles(self, matchup: Matchup) -> dict[Seat, Role]:
        return {
            seat: Role(matchup.first if seat.team == matchup.team else matchup.second, False) for seat in self.seats
        }

    def _line_up(self, matchup: Matchup | None) -> None:
        self._serial += 1
        self._counted_serials |= {self._serial} if matchup else set()
        roles = self._roles(matchup) if matchup else dict.fromkeys(self.seats, _IDLE)
        self.workers.send(SetLineup(Lineup(self._serial, roles, default=_IDLE)))


@contextmanager
def open_tournament(
    settings: Settings,
    parameters: Mapping[str, Sampler],
    deterministic: bool,
    stop: Event,
    observer: Observer,
    kept: Connections | None = None,
) -> Iterator[Tournament]:
    with playing(settings, parameters, observer, restart=True, kept=kept) as workers:
        yield Tournament(workers, settings, deterministic, stop, observer)


def round_robin(tournament: Tournament, contestants: Sequence[Contestant], games: int) -> list[dict[str, Any]]:
    """A row for each pair, from at least `games` games unless it is stopped."""
    tournament.play(list(combinations(tournament.add(*contestants), 2)), games)
    if len(tournament.teams) > 2:
        text = "In each row the player has one seat, and its rival all others. Swap them for the reverse."
        tournament.observer.notice(text)
    return tournament.table()

"""Joins the referee to the run: enters frozen policies, has the workers play its games, and tells what it finds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ghost.evidence import Matchup
from ghost.lineup import Lineup, Seat
from ghost.referee import Referee
from ghost.snapshot import BadPush, Ghost
from ghost.verdicts import CIRCLING, DRAWS, FALLING, FLAT, UNKNOWN
from trainer.observer import Observer
from trainer.rollout.trials import FIRST_TRIAL
from trainer.run.league import League
from trainer.run.learner.handle import LearnerHandle
from trainer.spec import Weights
from trainer.store.archive import read_snapshot, snapshot_name
from trainer.store.checkpoints import Checkpoint
from trainer.store.manifest import CorruptFile
from trainer.store.verdict_text import grounds
from trainer.worker.messages import GrantTrials, Report, SetTrials

# The play-off's answers are the ones that ship, so a run with few games keeps most of the referee's for it.
_PLAYOFF_GAMES, _LIVE_PARTS = 800, (0.25, 0.7)
_GAMES_PER_SCHEDULE = 16
_AVERAGED_SINCE = 0.8  # of the run's steps


def _ghost(handle: LearnerHandle, name: str, step: int, weights: Weights) -> Ghost:
    ghost = Ghost(name, "ladder", step, {key: values.shape for key, values in handle.weights.items()})
    ghost.push(weights)
    return ghost


class Refereeing:
    def __init__(self, handles: Mapping[str, LearnerHandle], league: League, observer: Observer) -> None:
        self.referee, self.league, self.workers, self.observer = Referee(), league, league.workers, observer
        self.episodes = self.refereed = 0  # of agents, over the whole run
        self._all_handles = handles
        self._matchups: dict[int, Matchup] = {}  # by lineup
        self._serials: dict[Matchup, int] = {}
        self._next_serial = FIRST_TRIAL
        self._scheduled: tuple[object, ...] = ()
        self._reschedule_at = 0.0
        self._told: dict[str, str] = {}
        self._trials = SetTrials({}, {}, 0.0)
        self.referee.ladder = league.ladder

    @property
    def handles(self) -> dict[str, LearnerHandle]:
        return {name: handle for name, handle in self._all_handles.items() if handle.settings.self_play}

    @property
    def share(self) -> float:
        """Behaviours share their games, so the lowest setting holds."""
        blocks = (handle.settings.self_play for handle in self._all_handles.values())
        return min((block.referee_share for block in blocks if block), default=0.0)

    @property
    def has_trials(self) -> bool:
        return bool(self._trials.weights)

    def champion(self, behavior: str) -> Ghost | None:
        key = self.referee.champions.get(behavior)
        return None if key is None else self.referee.ladder.rungs[key][behavior]

    def absorb(self, report: Report) -> None:
        self.episodes, self.refereed = self.episodes + report.episodes, self.refereed + report.refereed
        for serial, results in report.trials.items():
            if serial in self._matchups:
                self.referee.record(self._matchups[serial], results)
        if report.counts_by_behavior:  # Other reports come by the clock, which a serial run must not depend on.
            self._update()

    def _update(self) -> None:
        """New ghosts reach the workers before the lineups that name them."""
        referee, handles, seats = self.referee, self.handles, self.league.controller.seats
        if not self.share or not seats:
            return
        if not set(seats) <= set(referee.seats):
            referee.meet(seats)
            self._matchups, self._serials, self._scheduled = {}, {}, ()
        steps = {name: handle.weights_step for name, handle in handles.items()}
        if not referee.ladder.playable:
            self._enter(steps)
        for name in handles.keys() - next(iter(referee.ladder.entrants.values())).ghosts.keys():
            referee.ladder.join(name, self._frozen(handles[name], steps[name]))
        last = sum(handle.last_step for handle in handles.values())
        if not referee.is_playing_off and referee.is_due(sum(steps.values()), last):
            self._enter(steps)
        referee.pinned = self.league.controller.pinned()
        news = (len(referee.ladder.entrants), referee.looks, len(seats), referee.is_playing_off, *referee.pinned)
        if news != self._scheduled or referee.evidence.games >= self._reschedule_at:
            self._scheduled, self._reschedule_at = news, 1.01 * referee.evidence.games + _GAMES_PER_SCHEDULE
            self.league.sync(self._schedule)
            self._tell()

    def begin_playoff(self) -> int:
        """Enters the last weights and their average with those just before. Returns the episodes that it may take."""
        self._update()
        referee, steps = self.referee, {name: handle.step for name, handle in self.handles.items()}
        ladder = referee.ladder
        if ladder.entrants[ladder.playable[-1]].age < sum(steps.values()):
            self._enter(steps)
        recent = [key for key in ladder.playable if ladder.entrants[key].age >= _AVERAGED_SINCE * sum(steps.values())]
        if len(recent) > 1:
            referee.enter({name: self._average(name, recent) for name in steps}, is_average=True)
        allowed = int(self.share * self.episodes - self.refereed)
        referee.playoff_games = allowed * referee.evidence.games / max(1, self.refereed)
        self._update()
        self.workers.send(GrantTrials(max(0, allowed) / self.workers.active))
        return allowed

    def end_playoff(self, is_complete: bool) -> None:
        self.referee.look(is_last=is_complete)
        self.referee.playoff_games = None

    def has_stopped_gaining(self, behavior: str) -> bool:
        """Flat; or falling, circling or drawn, with no new champion in the run's second half."""
        verdict, champion = self.referee.findings.get(behavior, {}).get("verdict"), self.champion(behavior)
        is_stale = champion is None or champion.step < self.handles[behavior].step / 2
        return verdict == FLAT or (verdict in (FALLING, CIRCLING, DRAWS) and is_stale)

    def state(self) -> dict[str, Any]:
        counts = {"episodes": self.episodes, "refereed": self.refereed}
        return self.referee.state() | counts if self.referee.ladder.entrants else {}

    def restore(self, checkpoint: Checkpoint) -> None:
        """Pushes again what the archive holds."""
        state = checkpoint.manifest.referee
        # Its results mean nothing once a behaviour that played in them has left self-play.
        if not state or not state["entrants"][0]["ghosts"].keys() <= self.handles.keys():
            return
        rungs, faults = {}, []
        for key in state["rungs"]:
            entrant = state["entrants"][int(key)]
            try:
                rungs[key] = {
                    b: _ghost(self.handles[b], name, entrant["steps"][b], read_snapshot(checkpoint.folder, b, name))
                    for b, name in entrant["ghosts"].items()
                }
            except (CorruptFile, BadPush) as fault:
                faults.append(fault)
        if faults:
            self.observer.warn(f"{faults[0]}. The referee goes on without {len(faults)} of its earlier policies.")
        self.referee.restore(state, rungs)
        self.episodes, self.refereed = state["episodes"], state["refereed"]
        self._told = {name: found["verdict"] for name, found in self.referee.findings.items()}

    def _frozen(self, handle: LearnerHandle, step: int) -> Ghost:
        return _ghost(handle, snapshot_name("step", step, handle.weights), step, handle.weights)

    def _enter(self, steps: Mapping[str, int]) -> None:
        self.referee.enter({name: self._frozen(self.handles[name], step) for name, step in steps.items()})

    def _average(self, behavior: str, keys: list[str]) -> Ghost:
        handle, versions = self.handles[behavior], [self.referee.ladder.rungs[key][behavior].weights for key in keys]
        weights = {
            name: np.mean([version[name] for version in versions], 0) if values.dtype.kind == "f" else values
            for name, values in versions[-1].items()
        }
        return _ghost(handle, snapshot_name("average", handle.step, weights), handle.step, weights)

    def _live_part(self) -> float:
        handles = self.handles.values()
        done = sum(handle.step for handle in handles) / max(1, sum(handle.last_step for handle in handles))
        games = self.referee.evidence.games * self.episodes / max(1, self.refereed)  # of all kinds, so far
        return round(float(np.clip(1 - _PLAYOFF_GAMES * done / max(1e-9, self.share * games), *_LIVE_PARTS)), 2)

    def _schedule(self) -> None:
        referee, lineups, weights = self.referee, {}, {}
        # After a resume, the games must first have shown every seat that the stored results were played with.
        is_whole = set[Seat](referee.seats) <= set(self.league.controller.seats)
        for matchup, weight in referee.schedule().items() if is_whole else ():
            if matchup not in self._serials:
                self._serials[matchup], self._matchups[self._next_serial] = self._next_serial, matchup
                self._next_serial -= 1
            serial = self._serials[matchup]
            lineups[serial], weights[serial] = Lineup(serial, referee.roles(matchup)), weight
        trials = SetTrials(lineups, weights, 0.0 if referee.is_playing_off else self._live_part() * self.share)
        if trials != self._trials:
            self._trials = trials
            self.workers.send(trials)

    def _tell(self) -> None:
        for behavior, found in self.referee.findings.items():
            if found["verdict"] not in (UNKNOWN, self._told.get(behavior)):
                self._told[behavior] = found["verdict"]
                self.observer.notice(f"{behavior}: {found['verdict']}. {grounds(found)}")

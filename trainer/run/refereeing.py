"""Joins the referee to the run: enters frozen policies, gives it its share of the games, and tells what it finds."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

from ghost.lineup import FIRST_REFEREED, Lineup, Offer
from ghost.scheduler import Scheduler
from ghost.snapshot import BadPush, Ghost
from trainer.evaluation.judge import Outcome
from trainer.evaluation.progress import UNKNOWN
from trainer.evaluation.schedule import Matchup
from trainer.evaluation.strangers import STRANGER
from trainer.evaluation.wording import grounds
from trainer.export.model import export_weights
from trainer.models.habits import with_habit
from trainer.observer import Observer
from trainer.rollout.sources import OnnxModel
from trainer.run.league import League
from trainer.run.learner_host import LearnerHost
from trainer.run.plan import RunPlan
from trainer.spec import PolicySpec, StoredPolicy
from trainer.store.archive import read_snapshot, snapshot_name
from trainer.store.checkpoints import Checkpoint
from trainer.store.manifest import CorruptFile
from trainer.worker.messages import Report

_LIVE_PART = 0.8  # of the referee's share; the rest is kept for the play-off
_LONGEST_EPISODE = 2000  # decisions; see `_take_share`
_REMEMBERED_LINEUPS = 1000


class Refereeing:
    """The games that draw one of the referee's lineups are played by frozen policies, and are not learned from."""

    def __init__(self, plan: RunPlan, hosts: Mapping[str, LearnerHost], league: League, observer: Observer) -> None:
        self.settings, self.hosts, self.league, self.observer = plan.settings, hosts, league, observer
        self.referee = league.referee
        self.trained = self.refereed = 0  # decisions, over the whole run
        self.is_playing_off = False
        self._specs: dict[str, PolicySpec] = {}  # by ghost, of starting models with another network than the learner's
        self._matchups: dict[int, Matchup] = {}  # by lineup
        self._next_serial = FIRST_REFEREED
        self._lineups: dict[Matchup, Lineup] = {}
        self._scheduler, self._games_in_turn = Scheduler(), 0.0  # where teams end apart
        self._told: dict[str, str] = {}

    @property
    def share(self) -> float:
        return self.settings.referee_share([host.settings for host in self.hosts.values()])

    def older_best(self, behavior: str) -> tuple[StoredPolicy, int] | None:
        """Returns the older model that is the champion, with its step. None means that the newest is."""
        if (ghost := self.referee.champion(behavior)) is None:
            return None
        return StoredPolicy(self._specs.get(ghost.name, self.hosts[behavior].spec), ghost.weights), ghost.step

    def absorb(self, report: Report, outcomes: Sequence[Outcome]) -> None:
        """Counts the referee's games, enters a candidate if one is due, and chooses its next lineups."""
        for outcome in outcomes:
            if outcome.lineup in self._matchups:
                self.referee.record(outcome, self._matchups[outcome.lineup])
            if self.league.refereed and outcome.lineup == self.league.refereed[0].lineup.serial:
                self._games_in_turn += outcome.tally.games
        own = [counts for behavior, counts in report.counts_by_behavior if behavior in self.hosts]
        refereed, trained = sum(counts.refereed for counts in own), sum(counts.decisions for counts in own)
        self.refereed += refereed
        if not self.is_playing_off:
            self.trained += trained
        if not trained + refereed:  # Such reports come by the clock, which a serial run must not depend on.
            return
        if self.share:
            self._enter_if_due({name: host.weights_step for name, host in self.hosts.items()})
            self.referee.pinned = self.league.controller.pinned()
            self.referee.trained_against = self.league.controller.trained_against()
            self.referee.mixed = [name for name, host in self.hosts.items() if host.schedule.mixing > 0.5]
            self.referee.assess_if_due()
            self._take_share(report, trained + refereed)
            self._tell()
        else:
            for progress in self.referee.progress.values():
                progress.expire(inf)

    def begin_playoff(self) -> None:
        self._enter_if_due({name: host.step for name, host in self.hosts.items()}, is_last=True)
        self.is_playing_off = True

    def forget_games(self) -> None:
        self._matchups.clear()
        self._lineups.clear()
        self.referee.forget_games()

    def _enter_if_due(self, steps: Mapping[str, int], is_last: bool = False) -> None:
        candidates = self.referee.candidates
        if not candidates.kept:
            self.referee.enter({name: self._first(self.hosts[name]) for name in steps})
        for name in steps.keys() - candidates[candidates.newest].ghosts.keys():
            candidates.join(name, self._first(self.hosts[name]))
            self.referee.keep_strangers(0)  # They cannot play the new behaviour.
        last_age = 0 if is_last else sum(host.last_step for host in self.hosts.values())
        if self.referee.advance(sum(steps.values()), last_age):
            ghosts = {name: self._frozen(self.hosts[name], step) for name, step in steps.items()}
            self.referee.enter(ghosts)
            if not is_last:
                self._renew_strangers(steps)
            self.league.rate(ghosts)
            self._lineups.clear()
            self.league.set_refereed([])

    def _renew_strangers(self, steps: Mapping[str, int]) -> None:
        strangers = self.referee.strangers
        count = max(
            (host.settings.self_play.strangers for host in self.hosts.values() if host.settings.self_play), default=0
        )
        if count and len(self.league.controller.teams) > 1 and strangers.is_due(sum(steps.values())):
            ghosts, habits = {}, {}
            for name, host in self.hosts.items():
                rng = np.random.default_rng([host.setup.seed, strangers.made])
                weights, habits[name] = with_habit(host.weights, host.spec.actions, rng, strangers.made)
                label = snapshot_name(STRANGER, steps[name], weights)
                ghosts[name] = self._ghost(host, label, steps[name], StoredPolicy(host.spec, weights))
            strangers.enter(ghosts, habits)
        self.referee.keep_strangers(count)

    def _first(self, host: LearnerHost) -> Ghost:
        """Returns the first candidate: the model of --initialize-from as it was, or else the first weights."""
        start = host.starting_policy
        if start is None or host.weights_step:
            return self._frozen(host, host.weights_step)
        return self._ghost(host, snapshot_name("start", 0, start.weights), 0, start)

    def _frozen(self, host: LearnerHost, step: int) -> Ghost:
        name = snapshot_name("step", step, host.weights)
        return self._ghost(host, name, step, StoredPolicy(host.spec, host.weights))

    def _ghost(self, host: LearnerHost, name: str, step: int, policy: StoredPolicy) -> Ghost:
        is_own = policy.spec == host.spec
        shapes = {key: values.shape for key, values in (host.weights if is_own else policy.weights).items()}
        ghost = Ghost(name, "candidate", step, shapes)
        ghost.push(policy.weights)
        if not is_own:
            self._specs[name] = policy.spec
            self.league.foreign[host.behavior, name] = OnnxModel(export_weights(*policy))
        return ghost

    def _take_share(self, report: Report, decisions: int) -> None:
        """Offers the referee's lineups to as many games as its share of the decisions can pay for."""
        league, contests = self.league, self.league.judge.contests
        budget = self.trained * self.share / (1 - self.share)
        owed = budget * (1.0 if self.is_playing_off else _LIVE_PART) - self.refereed
        agents = decisions / max(1, report.exchanges) * max(1, report.games)
        # In decisions: one episode of every agent, and those of the agents that end together.
        whole_round = agents * max(contest.decisions.total() / max(1, contest.episodes) for contest in contests)
        one_draw = sum(contest.decisions.total() / max(1, contest.messages) for contest in contests)
        if owed < -max(budget, _LONGEST_EPISODE * agents):  # An early policy may never finish its episode.
            league.set_refereed([], at_once=min(report.lineups_in_use or [0]) <= FIRST_REFEREED)
        elif league.judge.ends_apart:
            is_playing = len(league.refereed) == 1 and self._games_in_turn < max(8.0, agents)
            if not is_playing:
                self._take_turn(can_pay=owed >= (0 if self.is_playing_off else 2 * whole_round))
        elif owed >= one_draw:
            league.set_refereed(self._offers(min(1.0, owed / max(whole_round, decisions))))
        else:
            league.set_refereed([])

    def _take_turn(self, can_pay: bool) -> None:
        """Where teams end apart, no draw could reach both sides of a game, so one lineup takes over all agents."""
        offers = {offer.name: offer for offer in self._offers(1.0)} if can_pay else {}
        if offers:
            chosen = offers[self._scheduler.next({name: offer.share for name, offer in offers.items()})]
            self.league.set_refereed([chosen._replace(share=1.0)], at_once=True)
        else:
            self.league.set_refereed([])
        self._games_in_turn = 0.0

    def _offers(self, share: float) -> list[Offer]:
        wanted = self.referee.wanted()
        total = sum(weight for _, weight in wanted.values())
        return [
            Offer(name, self._lineup(matchup), share * weight / total) for name, (matchup, weight) in wanted.items()
        ]

    def _lineup(self, matchup: Matchup) -> Lineup:
        roles = self.referee.roles(matchup)
        if matchup not in self._lineups or self._lineups[matchup].roles != roles:
            self._lineups[matchup] = Lineup(self._next_serial, roles)
            self._matchups[self._next_serial] = matchup
            self._matchups.pop(self._next_serial + _REMEMBERED_LINEUPS, None)
            self._next_serial -= 1
        return self._lineups[matchup]

    def _tell(self) -> None:
        for behavior, progress in self.referee.progress.items():
            if progress.verdict not in (UNKNOWN, self._told.get(behavior)):
                self._told[behavior] = progress.verdict
                entry = progress.findings | {"verdict": progress.verdict}
                self.observer.notice(f"{behavior}: {progress.verdict}. {grounds(entry)}")

    def state(self) -> dict[str, Any]:
        specs = {name: spec.to_json() for name, spec in self._specs.items()}
        return self.referee.state() | {"specs": specs, "decisions": [self.trained, self.refereed]}

    def restore(self, checkpoint: Checkpoint) -> None:
        """Pushes again what the archive holds."""
        manifest, faults = checkpoint.manifest, []
        kept: dict[str, dict[str, Ghost]] = {}
        for key in manifest.referees_players():
            try:
                kept[key] = {}
                for behavior, name, _, step in manifest.candidate(key):
                    policy = StoredPolicy(
                        manifest.spec_of(behavior, name), read_snapshot(checkpoint.folder, behavior, name)
                    )
                    kept[key][behavior] = self._ghost(self.hosts[behavior], name, step, policy)
            except (CorruptFile, BadPush) as fault:
                del kept[key]
                faults.append(fault)
        if faults:
            self.observer.warn(f"{faults[0]}. The referee goes on without {len(faults)} of its earlier policies.")
        if kept.keys() & set(manifest.referee.get("kept", ())):
            self.referee.restore(manifest.referee, kept)
            self.trained, self.refereed = manifest.referee["decisions"]
            self._told = {behavior: progress.verdict for behavior, progress in self.referee.progress.items()}

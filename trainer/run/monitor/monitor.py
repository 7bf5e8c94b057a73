"""Follows a run's reports: statistics, lessons, summaries and the status."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ghost.lineup import LIVE, PARTNER, PolicyId
from trainer.observer import Observer
from trainer.rollout.observers import Samples
from trainer.run.checkpointing import Checkpointer
from trainer.run.curriculum import Curriculum
from trainer.run.devices import gpu_advice
from trainer.run.learner_host import LearnerHost
from trainer.run.monitor.play_log import PlayLog
from trainer.run.monitor.run_log import RunLog
from trainer.run.monitor.status import ThroughputMeter, league_status, opponent_label, referee_status
from trainer.run.monitor.stuck import StuckWatch
from trainer.run.monitor.summary_stats import SummaryStats
from trainer.run.plan import RunPlan
from trainer.run.scoring import Games
from trainer.store.archive import label_of
from trainer.store.history import GROUP_REWARD, RATING, RATING_MARGIN, REWARD
from trainer.unity.side_channel import parameter_frames
from trainer.worker.messages import Report, Reset, SetParameters
from trainer.worker.timing import Seconds

_STEPS_PER_RATING = 500


class Monitor:
    def __init__(
        self, plan: RunPlan, checkpointer: Checkpointer, curriculum: Curriculum, run_log: RunLog, observer: Observer
    ) -> None:
        population = checkpointer.population
        self.plan, self.population, self.curriculum, self.workers = plan, population, curriculum, population.workers
        self.checkpointer, self.refereeing = checkpointer, checkpointer.refereeing
        self.scoring = population.league.scoring
        self.run_log, self.observer, self.controller = run_log, observer, population.league.controller
        self.metrics: dict[PolicyId, SummaryStats] = defaultdict(SummaryStats)
        self.seconds, self._earlier_seconds = Seconds(), 0.0
        if plan.checkpoint:
            stored = plan.checkpoint.manifest.status
            self.seconds = Seconds(**{part: share * stored["busy_seconds"] for part, share in stored["time"].items()})
            self._earlier_seconds = stored["total_seconds"]
        self.state, self.play_log = "waiting", PlayLog(run_log)
        self._began, self._gpu_advice = time.monotonic(), gpu_advice(population.device)
        self._speeds: dict[str, ThroughputMeter] = defaultdict(ThroughputMeter)
        self._ratings: dict[str, float] = {}
        self._rated_at = -_STEPS_PER_RATING
        # By behaviour and score: the part of a game that is left over, since lessons count only whole ones.
        self._fractions: dict[tuple[str, float], float] = defaultdict(float)
        self._watches: dict[str, StuckWatch | None] = {}
        self._stuck: dict[str, str | None] = {}  # by behaviour: why it is learning nothing
        self._has_lessons = any(len(p.curriculum) > 1 for p in plan.settings.environment_parameters.values())

    @property
    def run_seconds(self) -> float:
        """The run's wall time, over all its starts."""
        return self._earlier_seconds + time.monotonic() - self._began

    @property
    def has_rivals(self) -> bool:
        return len({team for teams in self.population.teams.values() for team in teams}) > 1

    def absorb(self, report: Report, games: Sequence[Games]) -> None:
        self.seconds.add(report.seconds, 1 / self.workers.active)
        for behavior, counts in report.counts_by_behavior:
            if host := self.population.main.get(behavior):
                self._watch(host, counts.samples)
                self.metrics[host.policy].add_samples(counts.samples, host.settings.uses_groups)
                if LIVE in counts.recordings:
                    self.play_log.absorb(host, counts.recordings[LIVE], self.has_rivals)
            if REWARD in counts.samples:
                self.curriculum.record(behavior, "reward", counts.samples[REWARD].tolist())
                self.curriculum.record(behavior, "group_reward", counts.samples[GROUP_REWARD].tolist())
        for behavior in self.population.teams:
            self.metrics[PolicyId(behavior)].add_stats(report.stats)
        for stat in report.stats:
            self.curriculum.record_stat(stat.name, [stat.value])
        for each in games:
            if each.policy == LIVE:
                self._record(each)
        if self._has_lessons:
            self._advance_lessons()

    def _watch(self, host: LearnerHost, samples: Samples) -> None:
        """A policy that was trained before this start may have nothing left to gain, so it is not watched."""
        behavior, settings = host.behavior, host.settings
        if behavior not in self._watches:
            is_watched = not (host.version or host.starting_policy) and settings.reward_signals.extrinsic
            self._watches[behavior] = StuckWatch(settings.max_steps) if is_watched else None
        if (watch := self._watches[behavior]) and not host.stopped:
            watch.absorb(samples, host.step)
            is_alone = sum(map(len, self.population.teams.values())) == 1
            finding = watch.finding(host.step, should_gain=is_alone and not self._has_lessons)
            if finding and finding != self._stuck.get(behavior):
                self.observer.warn(f"{behavior} seems stuck at step {host.step:,}: {finding}")
            self._stuck[behavior] = finding

    def _record(self, games: Games) -> None:
        behavior, tally = games.seat.behavior, games.tally
        if games.opponent == (behavior, LIVE):  # Against itself it always scores a half.
            return
        self.metrics[PolicyId(behavior)].records[self._curve(behavior, *games.opponent)].merge(tally)
        if games.opponent[1] == PARTNER:  # Their habits make them easier, which must not open a lesson early.
            return
        for score, count in ((1.0, tally.wins), (0.5, tally.draws), (0.0, tally.losses)):
            whole, self._fractions[behavior, score] = divmod(self._fractions[behavior, score] + count, 1)
            self.curriculum.record(behavior, "win_rate", [score] * int(whole))

    def send_parameters(self) -> None:
        self.refereeing.forget_games()
        self.workers.send(SetParameters(parameter_frames(self.curriculum.samplers())))

    def summarize(self, host: LearnerHost, step: int) -> None:
        behavior, status = host.behavior, self.status(only=host.behavior)
        entry = status["behaviors"][behavior]
        scalars, histograms = self.metrics[host.policy].take()
        for policy, metrics in self.metrics.items():
            if policy.behavior == behavior and policy != host.policy:
                scalars |= {f"Self-play/{policy.name}/{tag}": value for tag, value in metrics.take()[0].items()}
        scalars |= {f"Environment/Lesson Number/{name}": number for name, number in self.curriculum.lessons().items()}
        scalars |= {f"Time/{name.capitalize()}": share for name, share in status["time"].items()}
        scalars["Time/Steps per Second"] = entry["steps_per_second"]
        if entry["rating"] is not None:
            scalars |= {RATING: entry["rating"], RATING_MARGIN: entry["rating_margin"]}
            scalars |= {"Self-play/Pool": entry["pool"], "Self-play/Unrated Games": status["unrated_games"]}
        if progress := entry["progress"]:
            scalars["Self-play/Progress"] = progress["score"]
        self.run_log.summary(behavior, step, scalars, histograms)
        self.observer.summary(behavior, scalars, status)

    def status(self, only: str | None = None) -> dict[str, Any]:
        """Returns the run's state as plain data. With `only`, all other behaviours are left out."""
        settings, refereed = self.plan.settings, self.refereeing.refereed
        hosts = {name: host for name, host in self.population.main.items() if only in (None, name)}
        return {
            "run": settings.checkpoint_settings.run_id,
            "state": self.state,
            "games": self.workers.games,
            "seconds": round(time.monotonic() - self._began, 1),
            "total_seconds": round(self.run_seconds, 1),
            "busy_seconds": round(sum(vars(self.seconds).values()), 1),
            "time": self.seconds.shares(),
            "refereed_share": round(refereed / max(1, refereed + self.refereeing.trained), 4),
            "advice": self.seconds.advice(
                settings.env_settings.env_path is not None, self._gpu_advice, self.population.chosen_players is not None
            ),
            "dashboard_port": self.plan.launch.dashboard_port,
            "time_scale": settings.engine_settings.time_scale,
            "learning_team": self.controller.learning_team,
            "unrated_games": round(self.scoring.broken_off),
            "lessons": {
                name: {"number": number, "name": self.curriculum.lesson_name(name)}
                for name, number in self.curriculum.lessons().items()
            },
            "behaviors": {behavior: self._behavior_status(host) for behavior, host in hosts.items()},
        }

    def _behavior_status(self, host: LearnerHost) -> dict[str, Any]:
        speed = self._speeds[host.behavior].read(host.step, self.state != "waiting" and self.state != "paused")
        left = max(0, host.last_step - host.step)
        reward = self.metrics[host.policy].recent_reward
        return {
            "step": host.step,
            "max_steps": host.settings.max_steps,
            "updates": host.version,
            "steps_per_second": round(speed, 1),
            "eta_seconds": round(left / speed) if speed else None,
            "reward": None if reward is None else round(reward, 4),
            "stuck": self._stuck.get(host.behavior),
            **league_status(self.population.league, host.behavior),
            **referee_status(self.refereeing, host.behavior),
            "champion": self.checkpointer.shipped.get(host.behavior),
        }

    def _curve(self, behavior: str, rival: str, policy: str) -> str:
        """Returns the name of an opponent's curve. Those that never change get one each, and the others share."""
        if label_of(policy) in ("step", "inherited", "exploiter") and not policy.startswith("step-0-"):
            return "exploiters" if label_of(policy) == "exploiter" else "snapshots"
        return opponent_label(behavior, (rival, policy))

    def _advance_lessons(self) -> None:
        hosts = self.population.main
        steps = sum(host.step for host in hosts.values())
        if steps - self._rated_at >= _STEPS_PER_RATING:
            self._rated_at = steps
            rated = {name: ratings.rating() for name, ratings in self.scoring.ratings.items()}
            self._ratings = {name: rating - margin for name, (rating, margin) in rated.items()}
        done = {name: host.step / max(1, host.settings.max_steps) for name, host in hosts.items()}
        if changes := self.curriculum.advance(done, self._ratings):
            for change in changes:
                self.observer.notice(f"{change.parameter} moves on to lesson {change.lesson}, {change.name}.")
            self.send_parameters()
            if any(change.require_reset for change in changes):
                self.workers.send(Reset())

"""The training loop: takes the workers' reports, feeds the learners, and keeps the league and the checkpoints."""

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

from ghost.lineup import LIVE, PolicyId
from trainer.config.schedules import crossed
from trainer.errors import SceneChanged, TrainerError
from trainer.models.resolve import ModelLoader
from trainer.observer import Observer
from trainer.run.attendance import Attendance
from trainer.run.checkpointing import Checkpointer
from trainer.run.curriculum import Curriculum
from trainer.run.league import League
from trainer.run.learner_host import LearnerHost
from trainer.run.monitor.monitor import Monitor
from trainer.run.monitor.run_log import RunLog
from trainer.run.partners import renew_partners
from trainer.run.plan import RunPlan
from trainer.run.players import Players
from trainer.run.playoff import Playoff
from trainer.run.population import Population
from trainer.run.refereeing import Refereeing
from trainer.run.scoring import Scoring, games_of
from trainer.store.checkpoints import Checkpoint
from trainer.worker.group import WorkerGroup
from trainer.worker.messages import JoinRequest, Report, StepCounts, Throttle

_STATUS_EVERY_S = 0.25
_ONE_STEP_S = 0.002
_ONE_TEAM_STEPS = 2000
# A longer run is saved first, so that a kill during the play-off costs nothing.
_SAVE_BEFORE_PLAYOFF_S = 60


class TrainingLoop:
    def __init__(
        self, plan: RunPlan, curriculum: Curriculum, workers: WorkerGroup, stop: Event, observer: Observer
    ) -> None:
        settings = plan.settings
        self.plan, self.curriculum, self.workers, self.stop, self.observer = plan, curriculum, workers, stop, observer
        self.paused = False
        self._is_serial = settings.torch_settings.serial
        self.scoring = Scoring(settings, plan.checkpoint.manifest.scoring if plan.checkpoint else {}, observer)
        results_dir, image_order = settings.checkpoint_settings.results_dir, settings.env_settings.float_image_order
        loader = ModelLoader(results_dir, observer.warn, plan.launch.allow_code, image_order)
        self.league = League(workers, self.scoring, plan.seed, loader)
        self.population = Population(plan, self.league, observer)
        self.refereeing = Refereeing(plan, self.population.main, self.league, observer)
        self.run_log = RunLog(plan, observer)
        self.checkpointer = Checkpointer(plan, self.population, self.refereeing, observer, stop)
        self.monitor = Monitor(plan, self.checkpointer, curriculum, self.run_log, observer)
        self.monitor.send_parameters()
        self.players = Players(self.population, self.monitor.seconds)
        if plan.checkpoint:
            self.population.restore(plan.checkpoint)
            self.refereeing.restore(plan.checkpoint)
        self.status = self.monitor.status()
        self._first_steps, self._attendance = self._steps(), Attendance()
        self._saves: list[Future[Any]] = []
        self._milestones: set[str] = set()
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._throttle = self._status_at = 0.0
        self._first_game_at: float | None = None
        self._told_one_team = self._games_failed = False
        self._stops_when_flat = plan.launch.stop_when_flat

    def run(self) -> dict[str, Any]:
        try:
            while not self.stop.is_set() and not self._all_finished():
                for report in self._poll():
                    self._absorb(report)
                self._learn()
                self._housekeeping()
            if not self.stop.is_set():
                self._name_those_that_left()
                self._learn_the_rest()
                self._play_off()
        except SceneChanged:
            self.population.thread.shutdown()
            raise
        except BaseException:
            try:
                self._end("failed")
            except Exception as error:  # The first failure is the one to raise.
                self.observer.warn(str(error))
            raise
        self._end("finished" if self._all_finished() else "stopped")
        return self.status

    def call_in_loop(self, task: Callable[[], Any]) -> Future[Any]:
        """Lets another thread have something done between two steps."""
        future: Future[Any] = Future()
        self._calls.put((task, future))
        return future

    def save(self, milestones: Collection[str] = (), final_models: bool = False) -> Future[Checkpoint]:
        if not self.population.main:
            raise TrainerError("no game has connected yet, so there is nothing to save.")
        self.run_log.open()
        status = self.monitor.status()
        self._saves.append(self.checkpointer.save(status, self.curriculum.state(), milestones, final_models))
        self.run_log.status(status)
        return self._saves[-1]

    def _poll(self) -> list[Report]:
        """A full buffer waits for the update before it, which keeps the games at most one update ahead."""
        held = any(host.is_due and host.update for host in self.population)
        began = time.monotonic()
        reports = self.workers.poll(go_on=not held and not self.paused)
        if held:
            self.population.budget.note_games(0.0, time.monotonic() - began)
            if self._saves:
                self.monitor.seconds.saving += time.monotonic() - began
            else:
                self.monitor.seconds.learning += time.monotonic() - began
        return reports

    def _accept(self, join: JoinRequest) -> None:
        self.population.admit(join)
        self._first_game_at, self._status_at = self._first_game_at or time.monotonic(), 0.0
        self.league.sync()

    def _attend(self, report: Report) -> None:
        """Passes on the report's messages, and admits its new games."""
        report.tell(self.observer)
        self.workers.admit(report, self._accept)

    def _absorb(self, report: Report) -> None:
        """The order matters: games are counted before the steps that may end a summary or take a snapshot."""
        population = self.population
        self._attend(report)
        if population.teams and not self.plan.checkpoint:
            self.run_log.open()
        for message in report.rollouts:
            population.learners[message.policy].receive(message)

        outcomes = self.scoring.judge.outcomes(report.payments)
        games = list(games_of(outcomes, report.lineups))
        self.scoring.record(games)
        self.scoring.broken_off += report.broken_off
        self.league.absorb(report)
        self.monitor.absorb(report, games)
        for behavior, counts in report.counts_by_behavior:
            if behavior in population.main:
                self._count(population.main[behavior], counts)
        self.refereeing.absorb(report, outcomes)

        # Learners that the probe gives rise to come last, so that none of its random play counts as theirs.
        population.probe.absorb(report)
        if population.probe.has_seen_enough:
            population.finish_probe()
        population.follow_scene({seat.behavior for seat, played in report.seats_in_play.items() if played.has_groups})
        self._attendance.absorb(report)
        self.players.absorb(report)
        self.league.sync()
        population.budget.note_games(report.seconds.game + report.seconds.acting, report.seconds.learning)
        if report.play_stopped and self._steps() != self._first_steps:
            self.save(final_models=True)

    def _count(self, host: LearnerHost, counts: StepCounts) -> None:
        behavior, settings, before = host.behavior, host.settings, host.step
        controller = self.league.controller
        for name, steps in counts.steps.items():
            self.population.learners[PolicyId(behavior, name)].count(steps, counts.rows[name])
        if settings.self_play:
            controller.count(behavior, counts.steps.get(LIVE, 0), counts.waiting_decisions)
            if self.league.snapshot_due(host):
                self.league.snapshot(host)
            renew_partners(self.league, host)
            if host.step - self._first_steps.get(behavior, 0) >= min(_ONE_TEAM_STEPS, settings.max_steps):
                self._mention_one_team(behavior)
        if crossed(before, host.step, settings.summary_freq):
            self.monitor.summarize(host, host.step - host.step % settings.summary_freq)
        if host.finished and not host.stopped:
            host.stop()
            if settings.self_play:
                controller.finish(behavior)
        elif crossed(before, host.step, settings.checkpoint_interval) and not host.stopped:
            self._milestones.add(behavior)

    def _learn(self) -> None:
        for host in self.population:
            if host.update and host.update.done():
                self._collect(host)
            if host.is_due and not host.update:
                host.submit()
                if self._is_serial:
                    self.monitor.seconds.learning += self._wait_for(host.update)
                    self._collect(host)
            if host.policy.name != LIVE and host.finished and not host.update:
                self.population.renew(host)
        throttle = max((host.seconds_per_row() for host in self.population), default=0.0) * self.workers.active
        if throttle or self._throttle:
            self._throttle = throttle
            self.workers.send(Throttle(throttle))

    def _collect(self, host: LearnerHost) -> None:
        self.monitor.metrics[host.policy].add(host.collect(self.observer.warn))

    def _wait_for(self, job: Future[Any] | None, meanwhile: Callable[[], None] | None = None) -> float:
        """Returns the seconds that it waited."""
        began = time.monotonic()
        while job and not wait([job], timeout=0.05).done:
            if self.stop.is_set():
                self.population.interrupt()
            if meanwhile:
                meanwhile()
        return time.monotonic() - began

    def _housekeeping(self) -> None:
        now = time.monotonic()
        for save in [save for save in self._saves if save.done()]:
            self._saves.remove(save)
            if save.exception():
                self.observer.warn(str(save.exception()))
        # Saves never queue up behind a slow disk: a milestone then waits its turn.
        if not self._saves and (self._milestones or self.checkpointer.is_due):
            save = self.save(self._milestones)
            self._milestones = set()
            if self._is_serial:
                self.monitor.seconds.saving += self._wait_for(save)
        if self._stops_when_flat and self.population.teams:
            self._stop_when_flat()
        with suppress(Empty):
            task, future = self._calls.get_nowait()
            try:
                future.set_result(task())
            except Exception as error:  # A failed request is its caller's affair, and never ends the run.
                future.set_exception(error)
            self._status_at = 0.0
        if self.paused:
            self.monitor.state = "paused"
            self.players.measure_afresh()
        else:
            self.monitor.state = "training" if self.workers.games else "waiting"
        if now - self._status_at > _STATUS_EVERY_S:
            self._status_at, self.status = now, self.monitor.status()
            self.observer.progress(self.status)

    def _steps(self) -> dict[str, int]:
        return {behavior: host.step for behavior, host in self.population.main.items() if host.step}

    def _unfinished(self) -> tuple[set[str], set[str]]:
        """Returns the behaviours with steps to go: those that a game has shown, and stored ones that none has."""
        population = self.population
        learning = {behavior for behavior, host in population.main.items() if not host.finished}
        return {*population.probe, *(learning & population.teams.keys())}, learning - population.teams.keys()

    def _all_finished(self) -> bool:
        """Whether all have had their steps, or left. A stored one that no game shows is waited for only so long."""
        shown, unseen = self._unfinished()
        if self._first_game_at is None or not all(map(self._attendance.has_left, shown)):
            return False
        waited = time.monotonic() - self._first_game_at
        return not unseen or waited > self.plan.settings.env_settings.timeout_wait

    def _name_those_that_left(self) -> None:
        shown, _ = self._unfinished()
        for behavior in sorted(shown):
            self.observer.warn(
                f"{behavior} has stopped asking for decisions, so the run ends without the rest of its steps.\n"
                "To train it, keep its agents in the scene, and go on with --resume."
            )

    def _mention_one_team(self, behavior: str) -> None:
        if not self._told_one_team and len(self.league.controller.teams) == 1:
            self._told_one_team = True
            self.observer.notice(
                f"{behavior} has self_play, but only one team has asked for decisions, so it trains against whatever "
                "the scene scripts. If rivals should learn too, give them another Team Id in Behavior Parameters."
            )

    def _learn_the_rest(self) -> None:
        for report in self.workers.drain():
            self._absorb(report)
        self.population.budget.local_games = 0
        self._learn()
        if not self.refereeing.share:
            self.workers.close()
        meanwhile = self._step_games if self.refereeing.share and not self._is_serial else None
        for host in self.population.main.values():
            while host.update or (host.is_due and not self.stop.is_set()):
                if not host.update:
                    host.submit()
                self.monitor.seconds.learning += self._wait_for(host.update, meanwhile)
                self._collect(host)

    def _step_games(self) -> None:
        """Games that stay for the play-off get a step now and then, so that the last updates freeze none of them."""
        with self._after_training():
            if self.workers.games and not self._games_failed:
                for report in self.workers.poll(seconds=_ONE_STEP_S):
                    self._absorb_after_training(report)

    def _absorb_after_training(self, report: Report) -> None:
        self._attend(report)
        outcomes = self.scoring.judge.outcomes(report.payments)
        self.scoring.record([games for games in games_of(outcomes, report.lineups) if games.policy != LIVE])
        self.refereeing.absorb(report, outcomes)
        self.league.sync()

    @contextmanager
    def _after_training(self) -> Iterator[None]:
        """The run has had all its steps, and a game's failure must not undo that."""
        try:
            yield
        except TrainerError as error:
            self._games_failed = True
            self.observer.warn(f"the play-off ended early: {error}")

    def _stop_when_flat(self) -> None:
        referee, last_age = self.league.referee, sum(host.last_step for host in self.population.main.values())
        learning = [
            self.population.main[name] for name in self.population.teams if not self.population.main[name].finished
        ]
        if not self.refereeing.share:
            self.observer.warn("--stop-when-flat needs the referee, which is off, so this run goes on to max_steps.")
            self._stops_when_flat = False
        elif learning and all(referee.has_stopped_gaining(host.behavior, last_age) for host in learning):
            self._stops_when_flat = False
            for host in (host for host in learning if not host.schedule.wind_down):
                host.wind_down()
            ends = ", ".join(f"{host.behavior} at step {host.last_step:,}" for host in learning)
            self.observer.notice(f"The run has stopped gaining. Its schedules are brought to their end: {ends}.")

    def _play_off(self) -> None:
        if self.stop.is_set() or not (self.refereeing.share and self.workers.games and self.scoring.judge.contests):
            return
        if self.monitor.run_seconds > _SAVE_BEFORE_PLAYOFF_S:
            self.save(final_models=True)
        self.observer.notice("Training is over, and the last model plays the earlier ones. Ctrl+C skips that.")
        self.refereeing.begin_playoff()
        playoff = Playoff(self.league, self.monitor.run_seconds)
        with self._after_training():
            while self.workers.games and not (self.stop.is_set() or self._games_failed or playoff.is_over):
                for report in self._poll():
                    self._absorb_after_training(report)
                    playoff.absorb(report)
                self._housekeeping()

    def _end(self, state: str) -> None:
        self.population.interrupt()
        self.monitor.state = state
        try:
            self.league.referee.assess()
            # A start that was refused before it learned anything leaves the folder as it found it.
            worth_saving = self.run_log.is_open if state == "failed" else bool(self.population.teams)
            save = self.save(self.population.main, final_models=True) if worth_saving and self.population.main else None
            self.workers.close()
            if save:
                self.monitor.seconds.saving += self._wait_for(save)
                self.observer.notice(f"Saved {save.result().path}.")
                self.monitor.play_log.finish(self.monitor.has_rivals)
        finally:
            self.workers.close()
            self.population.thread.shutdown()
            self.status = self.monitor.status()
            self.observer.progress(self.status)

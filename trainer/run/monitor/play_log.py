"""Keeps the view of how each behaviour plays up to date, in a file whose size does not grow with the run."""

import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from trainer.playstyle.view import Recording, action_use, habits
from trainer.run.learner_host import LearnerHost
from trainer.run.monitor.run_log import RunLog
from trainer.store.play_views import read_play_views

_POINTS, _FEWEST_STEPS, _MOST_STEPS = 20, 1000, 250_000  # in a run, and between two
_KEPT_POINTS = 40
_BETWEEN_INSIGHTS_S = 20.0  # They take the learner's thread for a moment.
_EXPLORING_SHARE = 0.9  # of a run. Until then its jitter is mostly exploration.


@dataclass
class _Behavior:
    host: LearnerHost
    step: int  # of the last point
    since: Recording | None = None
    before: Recording | None = None  # between the last two points
    insight: Future[dict[str, Any]] | None = None
    asked_at: float = field(default_factory=lambda: time.monotonic() - 0.75 * _BETWEEN_INSIGHTS_S)


class PlayLog:
    def __init__(self, run_log: RunLog) -> None:
        self.run_log = run_log
        self._views = read_play_views(run_log.folder) if run_log.plan.checkpoint else {}
        self._behaviors: dict[str, _Behavior] = {}

    def absorb(self, host: LearnerHost, recording: Recording, has_rivals: bool) -> None:
        own = self._behaviors.setdefault(host.behavior, _Behavior(host, host.step))
        own.host, own.since = host, own.since + recording if own.since else recording
        interval = min(max(host.settings.max_steps // _POINTS, _FEWEST_STEPS), _MOST_STEPS)
        if host.step - own.step >= interval:
            self._add_point(own, own.since)
            own.step, own.before, own.since = host.step, own.since, None
            self.run_log.play(self._views)
        if own.insight and own.insight.done():
            self._collect(own)
            self.run_log.play(self._views)
        elif not own.insight and own.before and time.monotonic() - own.asked_at > _BETWEEN_INSIGHTS_S:
            self._ask(own, has_rivals)

    def finish(self, has_rivals: bool) -> None:
        """Describes the last of the run. Call it while the learners' thread still takes work."""
        for own in self._behaviors.values():
            if latest := self._latest(own):
                self._add_point(own, latest)
                self._ask(own, has_rivals)
                self._collect(own)
        if self._behaviors:
            self.run_log.play(self._views)

    @staticmethod
    def _latest(own: _Behavior) -> Recording | None:
        return own.before + own.since if own.before and own.since else own.before or own.since

    def _add_point(self, own: _Behavior, recording: Recording) -> None:
        host, actions = own.host, own.host.spec.actions
        view = self._views.setdefault(host.behavior, {"sensors": [], "games": [], "history": []})
        view |= habits(recording, actions) | {"step": host.step}
        if host.step < _EXPLORING_SHARE * host.last_step:
            view["warnings"] = [warning for warning in view["warnings"] if warning["kind"] != "jitter"]
        history = [point for point in view["history"] if point["step"] < host.step]  # A resume may have gone back.
        history = history[::2] if len(history) >= _KEPT_POINTS else history
        view["history"] = [*history, {"step": host.step, "actions": action_use(recording.counts, actions)}]

    def _ask(self, own: _Behavior, has_rivals: bool) -> None:
        if latest := self._latest(own):
            own.insight, own.asked_at = own.host.insight(latest.clips, has_rivals), time.monotonic()

    def _collect(self, own: _Behavior) -> None:
        insight, own.insight = own.insight, None
        if insight and (error := insight.exception()):  # The view is not worth a run.
            self.run_log.observer.warn(f"the page cannot show the games of {own.host.behavior}: {error}")
        elif insight and insight.result()["games"]:
            self._views[own.host.behavior] |= insight.result()

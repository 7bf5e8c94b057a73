"""The last candidates play off in the games that are still connected. Nothing is learned from those games."""

import time

from trainer.rollout.trials import FIRST_TRIAL
from trainer.run.refereeing import Refereeing
from trainer.worker.messages import Report

# A game that is paused, or very slow, must not hold up the end of a run.
_IDLE_S, _LEAST_S, _SHARE_OF_RUN = 3.0, 10.0, 0.15


class Playoff:
    def __init__(self, refereeing: Refereeing, run_seconds: float) -> None:
        self.refereeing, self._heard_at = refereeing, time.monotonic()
        self._deadline = self._heard_at + max(_LEAST_S, _SHARE_OF_RUN * run_seconds)
        allowed = refereeing.begin_playoff()
        self._last_refereed = refereeing.refereed + allowed
        # An agent that vanishes without an ending never finishes its game.
        self._last_episode = refereeing.episodes + 4 * allowed
        self._in_play: dict[int, bool] = {}  # by worker

    def absorb(self, report: Report) -> None:
        self.refereeing.absorb(report)
        if report.lineups_in_use is not None:
            self._in_play[report.worker] = min(report.lineups_in_use, default=0) <= FIRST_TRIAL
        if report.episodes or any(counts.decisions + counts.refereed for _, counts in report.counts_by_behavior):
            self._heard_at = time.monotonic()

    @property
    def is_complete(self) -> bool:
        """Games under way are played out: leaving them would favour whoever wins the short ones."""
        refereeing = self.refereeing
        all_begun = refereeing.refereed >= self._last_refereed or not refereeing.has_trials
        is_late = refereeing.episodes >= self._last_episode or time.monotonic() > self._deadline
        return is_late or (all_begun and not any(self._in_play.values()))

    @property
    def is_idle(self) -> bool:
        return time.monotonic() - self._heard_at > _IDLE_S

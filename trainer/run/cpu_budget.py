"""How many cores the learners may use. torch's threads wait for each other, so one too many slows them all."""

import os
import time
from math import exp

import psutil

from ghost.lineup import PolicyId
from trainer.config.settings import TorchSettings

_MOST_THREADS = 8  # More slow down networks of the usual size.
_EVERY_S = 1.0
# A core that other programs use for less than this share of the time still counts as free.
_LIGHT_USE = 0.6
# How long the games must wait, for each second that they play, before the learner takes their cores. torch's threads
# stall on a shared core, so they need more.
_WAIT_FOR_PART_THREADS, _WAIT_FOR_TORCH_THREADS = 0.1, 1.5
_GAMES_REMEMBERED_S = 0.5


class Cores:
    """The cores on which this process may run."""

    def __init__(self) -> None:
        known = hasattr(os, "sched_getaffinity")
        self._own = os.sched_getaffinity(0) if known else set(range(os.cpu_count() or 1))
        self.count = self._free = len(self._own)
        self._last = self.reading()

    def free(self) -> int:
        """Returns how many of them other programs have left free in the last second or so, and at least 1."""
        if time.monotonic() - self._last[0] > _EVERY_S:
            before, self._last = self._last, self.reading()
            available = (self._last[1] - before[1]) / (self._last[0] - before[0])
            self._free = max(1, min(self.count, int(available + _LIGHT_USE)))
        return self._free

    def reading(self) -> tuple[float, float]:
        """Returns the time, and the core-seconds so far that were idle or ours."""
        idle = sum(core.idle for number, core in enumerate(psutil.cpu_times(percpu=True)) if number in self._own)
        return time.monotonic(), idle + time.process_time()


class CpuBudget:
    def __init__(self, settings: TorchSettings, local_games: int) -> None:
        self.local_games, self._cores, self._fixed = local_games, Cores(), settings.threads
        self.is_serial = settings.serial
        if settings.serial and not self._fixed:  # The count changes the order of sums.
            self._fixed = min(self._cores.count, _MOST_THREADS)
        self.waiting: set[PolicyId] = set()  # learners that have an update to make, and need their shared thread for it
        self._games_played = self._games_waited = 0.0  # seconds, of late

    def note_games(self, played: float, waited: float) -> None:
        """Takes the seconds since the last note in which the games played, and in which they waited for a learner."""
        kept = exp(-(played + waited) / _GAMES_REMEMBERED_S)
        self._games_played = kept * self._games_played + played
        self._games_waited = kept * self._games_waited + waited

    def threads(self) -> tuple[int, int]:
        """Returns how many threads may each take a part of a minibatch, and how many torch may use otherwise."""
        return self._allowed(_WAIT_FOR_PART_THREADS), self._allowed(_WAIT_FOR_TORCH_THREADS)

    def _allowed(self, longest_wait: float) -> int:
        # A game and the acting that answers it take turns, so together they keep one core busy.
        are_held = self._games_waited > longest_wait * self._games_played
        spare = self._cores.count - (0 if are_held else self.local_games)
        return self._fixed or max(1, min(spare, self._cores.free(), _MOST_THREADS))

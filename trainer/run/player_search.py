"""Decides how many players to run: more are tried while the machine has room, and kept if the pace rises."""

from dataclasses import dataclass
from typing import NamedTuple

_MOST_PLAYERS, _MOST_GROWTH = 32, 4  # in all, and as a factor in one trial
_SMALL_GROWTH = 1.5  # is tried after any trial that gained, and kept only if the learner still has its room
_LEARNERS_CORES = 0.5
_MOST_LEARNING_SHARE = 0.15  # of the time. If games wait longer for the learner, more of them would only wait too.
_FREE_MEMORY_SHARE = 0.5  # that new players may take. Buffers have yet to fill, and the user has other work.
# New players stay if the pace gains this share of what their number promises, and at least the second figure.
_PROMISE_KEPT, _LEAST_GAIN = 0.2, 0.08
_CHANCES = 2  # measures that a trial gets, since a save or a first update can spoil one


class Measures(NamedTuple):
    """Of a few seconds, in which `players` played."""

    players: int
    pace: float  # decisions a second
    game_share: float  # of the time, in which the trainer waited for a game
    learning_share: float
    busy_cores: float  # all work on the machine but the learner's, which fills whatever is left
    cores: int
    bytes_per_player: float
    free_bytes: int
    most_useful: int  # With more players, each agent would see too few episodes.

    @property
    def learner_has_room(self) -> bool:
        return self.busy_cores <= self.cores - _LEARNERS_CORES


def players_with_room(now: Measures) -> int:
    """Returns how many are worth a trial. One thread answers them all, so its idle share is a bound too."""
    if now.learning_share > _MOST_LEARNING_SHARE:
        return now.players
    growth = min((now.cores - _LEARNERS_CORES) / max(now.busy_cores, 1e-3), 1 / max(1 - now.game_share, 1e-3))
    if now.players > 1 and now.learner_has_room:
        # Players that wait together are answered in one batch, so each further one costs less than these shares say.
        growth = max(growth, _SMALL_GROWTH)
    bounds = (
        now.players * growth,
        now.players + _FREE_MEMORY_SHARE * now.free_bytes / max(now.bytes_per_player, 1),
        now.players * _MOST_GROWTH,
        now.most_useful,
        _MOST_PLAYERS,
    )
    return max(now.players, int(min(bounds)))


@dataclass
class PlayerSearch:
    kept: int = 1
    wanted: int = 1  # more than `kept` during a trial
    gain: float = 1.0  # in pace, of those kept over one player
    is_over: bool = False
    _pace_before: float = 0.0
    _failures: int = 0  # of this trial

    def observe(self, now: Measures) -> None:
        """A trial that gains too little, or a player that could not start or go on, ends the search."""
        self.is_over = now.players < self.wanted
        if now.players > self.kept:
            if not self._is_better(now):
                self._failures += 1
                if self.is_over or self._failures == _CHANCES:
                    self.wanted, self.is_over = self.kept, True
                return
            self.gain *= now.pace / self._pace_before
        self.kept, self._pace_before, self._failures = now.players, now.pace, 0
        self.wanted = now.players if self.is_over else players_with_room(now)

    def _is_better(self, trial: Measures) -> bool:
        growth, gain = trial.players / self.kept, trial.pace / self._pace_before
        if growth <= _SMALL_GROWTH and not trial.learner_has_room:
            return False
        return gain - 1 >= max(_PROMISE_KEPT * (growth - 1), _LEAST_GAIN)

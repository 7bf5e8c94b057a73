"""Measures a run for the `PlayerSearch`, and has players started and ended as that decides."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import psutil

from trainer.config.memory_estimate import free_memory
from trainer.rollout.observers import EPISODE_LENGTH
from trainer.run.cpu_budget import Cores
from trainer.run.plan import RunPlan
from trainer.run.player_search import Measures, PlayerSearch
from trainer.run.population import Population
from trainer.worker.messages import Report, SetPlayers
from trainer.worker.timing import Seconds

_WINDOW_S, _FEWEST_EXCHANGES = 2.0, 10
# Each agent is to play this many episodes in a run, counted as no shorter and no longer than these many decisions.
_EPISODES_PER_AGENT, _SHORTEST_EPISODE, _LONGEST_EPISODE = 10, 20, 1000


def chooses_players(plan: RunPlan) -> bool:
    """Whether their number is left to the run. Players with windows would fill the screen."""
    settings, launch, env = plan.settings, plan.launch, plan.settings.env_settings
    is_free = env.env_path and "num_envs" not in env.model_fields_set and env.port is None
    is_plain = not (launch.ray or launch.kept or settings.torch_settings.serial)
    return bool(is_free and is_plain and settings.engine_settings.no_graphics)


@dataclass
class _Window:
    began: float
    spare: float  # core-seconds by then that were idle or the trainer's
    seconds: Seconds  # the run's, by then
    players: int
    decisions: int = 0
    exchanges: int = 0


class Players:
    def __init__(self, population: Population, seconds: Seconds) -> None:
        """`seconds` is the run's own count, which goes on."""
        self.population, self.seconds = population, seconds
        self.search = PlayerSearch(is_over=not chooses_players(population.plan))
        self._cores = Cores()
        self._window: _Window | None = None
        self._episodes, self._episode_decisions = 0, 0.0  # of the learners' finished episodes
        self._told = 0

    def measure_afresh(self) -> None:
        self._window = None

    def absorb(self, report: Report) -> None:
        hosts = self.population.main.values()
        if self.search.is_over or not hosts or any(host.settings.recipe != "auto" or host.stopped for host in hosts):
            return
        self.population.chosen_players = self.search.kept
        decisions = sum(counts.decisions + counts.refereed for _, counts in report.counts_by_behavior)
        for _, counts in report.counts_by_behavior:
            self._episodes += len(lengths := counts.samples.get(EPISODE_LENGTH, ()))
            self._episode_decisions += float(np.sum(lengths))
        window = self._window
        if report.players_starting or report.games != report.players:
            self._window = None
        elif window is None or window.players != report.players:
            self._window = _Window(*self._cores.reading(), replace(self.seconds), report.players)
        else:
            window.decisions += decisions
            window.exchanges += report.exchanges
            if time.monotonic() - window.began > _WINDOW_S and window.exchanges >= _FEWEST_EXCHANGES:
                self._window = None
                if window.decisions:
                    self._follow(self._measures(window))

    def _measures(self, window: _Window) -> Measures:
        now, spare = self._cores.reading()
        length, spent = now - window.began, replace(self.seconds)
        spent.add(window.seconds, -1.0)
        trainer = psutil.Process()
        players_bytes = sum(map(_resident_bytes, trainer.children(recursive=True)))
        return Measures(
            players=window.players,
            pace=window.decisions / length,
            game_share=spent.game / length,
            learning_share=(spent.learning + spent.saving) / length,
            busy_cores=self._cores.count - (spare - window.spare - spent.acting) / length,
            cores=self._cores.count,
            bytes_per_player=players_bytes / window.players,
            free_bytes=free_memory(players_bytes + _resident_bytes(trainer)),
            most_useful=self._most_useful(),
        )

    def _most_useful(self) -> int:
        episode = self._episode_decisions / self._episodes if self._episodes else _LONGEST_EPISODE
        episode = min(max(episode, _SHORTEST_EPISODE), _LONGEST_EPISODE)
        most = [
            recipe.given.max_steps / (recipe.facts.agents_per_game * _EPISODES_PER_AGENT * episode)
            for recipe in self.population.recipes.values()
        ]
        return int(min(most, default=1))

    def _follow(self, now: Measures) -> None:
        population, search = self.population, self.search
        search.observe(now)
        if search.wanted != now.players:
            population.workers.send(SetPlayers(search.wanted))
        population.chosen_players, population.budget.local_games = search.kept, search.wanted
        if search.kept == search.wanted and search.kept != self._told:
            self._told = search.kept
            if search.kept == 1:
                chosen = "1 player, since more would not help"
            else:
                chosen = f"{search.kept} players, which play {search.gain:.1f} times as fast as one"
            population.observer.notice(f"The run has chosen {chosen}. To set their number, give --num-envs.")


def _resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):  # It may just have ended.
        return int(process.memory_info().rss)
    return 0

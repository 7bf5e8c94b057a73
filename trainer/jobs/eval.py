"""`trainer eval`: from the players' names to a table."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ghost.lineup import SCRIPTED
from trainer.config.sections.self_play import script_of
from trainer.errors import TrainerError
from trainer.export.action_probs import action_probs
from trainer.games.catalog import SOCCER, SOCCER_BOT
from trainer.jobs.matches.conditions import describe_sampler, shared_conditions
from trainer.jobs.matches.contestants import Contestant
from trainer.jobs.matches.gate import FIRST_GAMES, play_gate
from trainer.jobs.matches.play_views import PlayViews
from trainer.jobs.matches.ranking import best_first, ranking
from trainer.jobs.matches.session import warn_if_unrepeatable
from trainer.jobs.matches.tournament import Tournament, open_tournament
from trainer.jobs.options import MatchOptions
from trainer.models.rivals import open_script
from trainer.rollout.sources import RandomPlay

RANDOM, BOT = "random", "bot"


def default_games(fail_below: float | None) -> int:
    """Returns the games for each pair. A gate may take more, since it stops as soon as it is sure."""
    return 200 if fail_below is None else 2000


def evaluate(
    players: Sequence[str], adapt: bool, fail_below: float | None, options: MatchOptions, shows_play: bool = True
) -> dict[str, Any]:
    """Returns what `trainer eval --json` prints.

    A lone player meets random play, or the scene's own rival. With `fail_below`, only the first player's pairs play.
    """
    observer, games = options.observer, options.games
    if fail_below is not None and not 0 < fail_below < 1:
        raise TrainerError(f"--fail-below takes a score between 0 and 1, such as 0.55, not {fail_below:g}.")
    if not players:
        raise TrainerError("name at least one player.")
    names = [*players, RANDOM] if len(players) == 1 else players
    scripts = {name: open_script(name) for name in names if script_of(name) is not None}
    sources = {name: options.loader.open(name) for name in names if name not in (RANDOM, BOT, *scripts)}
    settings, parameters = shared_conditions(sources.values(), options)
    warn_if_unrepeatable(settings, observer)
    game = settings.env_settings.env_path or ""
    if BOT in names:
        if game != SOCCER:
            raise TrainerError(
                f"only {SOCCER} has a bot. Pass --env {SOCCER}, or write a run named bot as ./results/bot."
            )
        scripts[BOT] = open_script(SOCCER_BOT)
    if options.deterministic:
        observer.warn(
            "deterministic inference throws away a mixed strategy. Where bluffing or surprise matters, "
            "it makes a policy easier to exploit than the one that was trained."
        )
        for source in sources.values():
            source.warn_if_always_sampling(observer.warn)
    contestants = [
        Contestant(name, sources.get(name), scripts.get(name, RandomPlay()), adapt, is_recorded=shows_play)
        for name in names
    ]
    with open_tournament(settings, parameters, options) as tournament:
        play = PlayViews(tournament.contestants, options.loader)
        tournament.on_report = play.absorb
        result: dict[str, Any]
        if fail_below is None:
            result = {"pairs": round_robin(tournament, contestants, games)}
        else:
            first, *rivals = tournament.contestants.add(*contestants)
            if len(players) == 1 and _has_own_rival(tournament, (first, rivals[0]), games):
                rivals = [SCRIPTED]
            gate = play_gate(tournament, [(first, rival) for rival in rivals], fail_below, games)
            result = {"pairs": tournament.table(), "gate": gate}
    if shows_play:
        result["play"] = play.views(has_rivals=tournament.results.has_winner)
    if len(contestants) > 2:
        result["ranking"] = ranking(tournament, best_first(tournament, list(tournament.contestants)))
    if parameters:
        result["environment_parameters"] = {name: describe_sampler(sampler) for name, sampler in parameters.items()}
    if options.stop.is_set():
        observer.warn("stopped early, so the table holds fewer games than were asked for.")
    elif game.startswith("openspiel:") and not adapt:
        measured = [each for each in contestants if each.name in players and each.name not in scripts]
        result["exploitability"] = {each.name: _exploitability(game, each, options.deterministic) for each in measured}
    return result


def round_robin(tournament: Tournament, contestants: Sequence[Contestant], games: int) -> list[dict[str, Any]]:
    """Returns a row for each pair, from at least `games` games unless it is stopped."""
    tournament.play(list(combinations(tournament.contestants.add(*contestants), 2)), games)
    if any(len(contest.teams) > 2 for contest in tournament.judge.contests):
        text = "In each row the player has one seat, and its rival all others. Swap them for the reverse."
        tournament.observer.notice(text)
    return tournament.table()


def _has_own_rival(tournament: Tournament, pair: tuple[str, str], games: int) -> bool:
    """Plays a few games, and returns whether the scene has one team, which wins or loses."""
    tournament.play([pair], min(games, FIRST_GAMES))
    return tournament.results.is_one_team and tournament.results.has_winner


def _exploitability(game: str, contestant: Contestant, deterministic: bool) -> float | None:
    """Returns NashConv per player, in the game's payoffs. None for a large game, or a model with memory."""
    from trainer.games.exploitability import exploitability  # needs the openspiel extra

    if contestant.source:
        probs = action_probs(next(iter(contestant.source.models.values())).data, deterministic)
    else:
        probs = _uniform
    value = exploitability(game.removeprefix("openspiel:"), probs) if probs else None
    return None if value is None else round(value, 6)


def _uniform(obs: object, action_mask: np.ndarray) -> np.ndarray:
    return action_mask.astype(np.float64)

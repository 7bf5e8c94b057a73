"""`trainer tiers`: a model for each difficulty level, measured against the champion."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from trainer.errors import TrainerError
from trainer.evaluation.estimate import Estimate
from trainer.jobs.export import write_over
from trainer.jobs.matches.calibration import RANDOM, Level, calibrate, is_reached, screen
from trainer.jobs.matches.conditions import shared_conditions
from trainer.jobs.matches.contestants import Contestant
from trainer.jobs.matches.levels import Levels
from trainer.jobs.matches.tournament import Tournament, open_tournament
from trainer.jobs.options import MatchOptions
from trainer.models.resolve import ModelSource
from trainer.observer import Observer
from trainer.store.files import require_writable
from trainer.store.folder import file_name

MOST_TIERS = 20
_SAME_LEVEL = 0.05


class _Stopped(Exception):
    pass


class _Matches:
    """Plays levels against the champion. Only the last one to play is kept in memory."""

    def __init__(self, tournament: Tournament, champion: ModelSource, levels: Levels) -> None:
        self.tournament, self.levels = tournament, levels
        self.champion, self.deterministic_champion = tournament.contestants.add(
            Contestant(champion.name, champion), Contestant(champion.name, champion, deterministic=True)
        )
        self._entered: str | None = None

    def play(self, level: Level, games: int, deterministic: bool = False, both: bool = False) -> Estimate:
        """Returns the level's score after `games` games in all. With `both`, the champion is deterministic too."""
        policy = f"tier {level} {deterministic}"
        if policy != self._entered:
            if self._entered:
                self.tournament.contestants.withdraw(self._entered)
            source = None if level.base == RANDOM else self.levels.source(level)
            self.tournament.contestants.enter({policy: Contestant(level.base, source, deterministic=deterministic)})
            self._entered = policy
            self.tournament.observer.notice(f"Trying {level}, deterministic." if deterministic else f"Trying {level}.")
        pair = policy, self.deterministic_champion if both else self.champion
        if not self.tournament.play([pair], games):
            raise _Stopped
        return self.tournament.score(pair)

    def deterministic(self, level: Level, score: Estimate, games: int) -> dict[str, Any]:
        """Returns the level's figures with Deterministic Inference on: for it alone, and for the champion too."""
        alone = self.play(level, games, deterministic=True)
        both = self.play(level, games, deterministic=True, both=True)
        return alone.figures() | {"keeps_level": abs(alone.score - score.score) <= _SAME_LEVEL, "both": both.figures()}


def tiers(run: str, targets: Sequence[float], output: Path, options: MatchOptions) -> dict[str, Any]:
    """Writes a model for each target score, and returns what `trainer tiers --json` prints."""
    observer, games = options.observer, options.games
    targets = list(dict.fromkeys(targets))
    if not 0 < len(targets) <= MOST_TIERS or not all(0 < target < 1 for target in targets):
        raise TrainerError(
            f"tiers takes 1 to {MOST_TIERS} scores between 0 and 1.\n"
            "0.5 is as strong as the champion, so try --scores 0.1,0.25,0.4."
        )
    champion = options.loader.open_champion(run)
    levels = Levels(run, champion, options.loader)
    observer.notice(levels.about_means())
    settings, parameters = shared_conditions([champion], options)
    require_writable(output / "tier.onnx")
    found = []
    with open_tournament(settings, parameters, options) as tournament, suppress(_Stopped):
        matches = _Matches(tournament, champion, levels)
        screened = screen(matches.play, list(levels.bases), games)
        for target in targets:
            observer.notice(f"Looking for a model that scores {target:g}.")
            level, score = calibrate(matches.play, screened, target, games, levels.has_handicaps)
            observer.notice(f"For {target:g}, {level} scores {score.score:.3f}.")
            deterministic = matches.deterministic(level, score, max(1, games // 2))
            tier = _write(levels.source(level), champion, output, target, observer)
            tier |= {"target": target, **score.figures()}
            tier |= {"reached": is_reached(score, target, games), "base": level.base}
            tier |= levels.handicap(level)._asdict()
            found.append(tier | {"deterministic": deterministic})
    if not found:
        raise TrainerError("stopped before any level was found, so nothing was written.")
    if len(found) < len(targets):
        observer.warn(f"stopped early, with {len(found)} of {len(targets)} levels written.")
    for tier in found:
        _warn_of_shortfalls(tier, observer)
    return {"champion": champion.name, "means": levels.means, "tiers": found}


def _write(
    source: ModelSource, champion: ModelSource, output: Path, target: float, observer: Observer
) -> dict[str, Any]:
    """Returns the tier's path and files. With several behaviours it is a folder, which `eval` takes as one player."""
    folder, files = output / f"tier-{target}", {}
    for behavior, model in source.models.items():
        if champion.checkpoint:
            name = champion.checkpoint.folder.model(behavior)
        else:
            name = Path(f"{file_name(behavior or Path(champion.name).stem)}.onnx")
        files[behavior] = folder / name.name if len(source.models) > 1 else output / f"{name.stem}-{folder.name}.onnx"
        write_over(files[behavior], model.data, observer.warn)
    place = folder if len(files) > 1 else next(iter(files.values()))
    return {"path": str(place), "files": {behavior: str(path) for behavior, path in files.items()}}


def _warn_of_shortfalls(tier: Mapping[str, Any], observer: Observer) -> None:
    path, score, both = tier["path"], tier["score"], tier["deterministic"]["both"]["score"]
    if not tier["reached"]:
        observer.warn(
            f"a score of {tier['target']:g} cannot be reached with this model. {path} is the nearest, at {score:.3f}."
        )
    if not tier["deterministic"]["keeps_level"]:
        observer.warn(
            f"{path} does not keep its level with Deterministic Inference on: it then scores "
            f"{tier['deterministic']['score']:.3f}, not {score:.3f}. Ship it with that off."
        )
    elif abs(both - score) > _SAME_LEVEL:
        observer.warn(
            f"with Deterministic Inference on for the champion too, {path} does not keep its score: {both:.3f}, not "
            f"{score:.3f}. The champion plays differently then."
        )

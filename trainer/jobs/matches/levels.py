"""What difficulty levels are made of: a model's earlier versions, and the handicaps that suit it and its game."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from trainer.errors import TrainerError
from trainer.jobs.matches.calibration import Level
from trainer.models.candidates import stored_candidates
from trainer.models.resolve import Model, ModelLoader, ModelSource
from trainer.models.stored_weights import Stored, StoredRun
from trainer.onnx_graph import OPSET
from trainer.store.manifest import CorruptFile

if TYPE_CHECKING:
    from trainer.export.handicap import Handicap

CHAMPION = "the champion"
REACTIONS, LAPSES, AIM, SKILL = "slower reactions", "lapses of attention", "poorer aim", "earlier skill"
_MOST_SNAPSHOTS = 12
# What a handicap of 1 brings, and the most that any does: decisions of delay, time in lapses, and errors of judgement.
_DELAY, _LONGEST_DELAY = 3.0, 10.0
_LAPSES, _MOST_LAPSES = 0.2, 0.6
_AIM_ERROR = 0.2


class Levels:
    def __init__(self, name: str, champion: ModelSource, loader: ModelLoader) -> None:
        # Each is exported only when it is wanted.
        self.bases: dict[str, Callable[[], ModelSource]] = {CHAMPION: lambda: champion}
        self.bases |= _earlier_snapshots(champion, loader) if champion.checkpoint else _earlier_files(name, loader)
        entries = champion.checkpoint.manifest.behaviors.values() if champion.checkpoint else ()
        settings = [entry.behavior_settings() for entry in entries]
        self._bluffs = any(each.bluffing for each in settings)
        infos = [model.info for model in champion.models.values()]
        self.lacking: dict[str, str] = {}  # why, for each means that cannot be used
        if self._bluffs or any(each.board for each in settings):
            self.lacking |= dict.fromkeys((REACTIONS, LAPSES), "the game is played in turns")
        if not any(info.actions.continuous_size or 1 in map(len, info.observations) for info in infos):
            self.lacking[AIM] = "it has no vector sensor and no continuous action"
        if any(info.opset != OPSET for info in infos):
            self.lacking |= dict.fromkeys((REACTIONS, LAPSES, AIM), f"it is not of ONNX opset {OPSET}")
        if len(self.bases) == 1:
            self.lacking[SKILL] = "no earlier version of it is stored"
        self.means = [means for means in (REACTIONS, LAPSES, AIM, SKILL) if means not in self.lacking]
        if not self.means:
            raise TrainerError(f"{name} cannot be made weaker. {self.about_means()}\nName the run that it came from.")

    @property
    def has_handicaps(self) -> bool:
        return self.means != [SKILL]

    def about_means(self) -> str:
        lacking = (f"Not by {means}, since {reason}." for means, reason in self.lacking.items())
        return " ".join([*([f"Levels are made by {', '.join(self.means)}."] if self.means else []), *lacking])

    def handicap(self, level: Level) -> "Handicap":
        from trainer.export.handicap import Handicap  # needs torch, which is slow to import

        size = level.handicap
        return Handicap(
            reaction_time=round(min(_DELAY * size, _LONGEST_DELAY), 3) if REACTIONS in self.means else 0.0,
            lapses=round(min(_LAPSES * size, _MOST_LAPSES), 4) if LAPSES in self.means else 0.0,
            aim_error=round(_AIM_ERROR * size, 4) if AIM in self.means else 0.0,
        )

    def source(self, level: Level) -> ModelSource:
        from trainer.export.handicap import with_handicap

        base = self.bases[level.base]()
        # An earlier version was random in order to explore, which would look broken. Only a bluffer needs it to play.
        is_decisive = level.base != CHAMPION and not self._bluffs
        if not self.has_handicaps or not (level.handicap or is_decisive):
            return base
        models = {
            behavior: Model.of(with_handicap(model.data, model.info, self.handicap(level), is_decisive), level.base)
            for behavior, model in base.models.items()
        }
        return ModelSource(level.base, models)


def _earlier_snapshots(champion: ModelSource, loader: ModelLoader) -> dict[str, Callable[[], ModelSource]]:
    """Returns weights from all through a run of ours, by a name for people."""
    run = StoredRun(champion.require_checkpoint().folder)
    trained = [[each for each in run.by_step(behavior).values() if each.step] for behavior in champion.models]
    bases: dict[str, Callable[[], ModelSource]] = {}
    for share in np.linspace(0, 1, _MOST_SNAPSHOTS if all(trained) else 0):
        chosen = [own[round(share * (len(own) - 1))] for own in trained]
        name = "step " + " and ".join(f"{stored.step:,}" for stored in chosen)
        try:
            for stored in chosen:
                stored.read(loader.allow_code)
            bases[name] = partial(_exported, name, chosen, loader)
        except CorruptFile as damage:
            loader.warn(f"{name} is left out: {damage}")
    return bases


def _exported(name: str, chosen: list[Stored], loader: ModelLoader) -> ModelSource:
    return ModelSource(name, {each.behavior: Model.of(each.export(loader.allow_code), name) for each in chosen})


def _earlier_files(name: str, loader: ModelLoader) -> dict[str, Callable[[], ModelSource]]:
    """Returns the numbered models of a run of ML-Agents, but for its last. A lone file has none."""
    earlier = {source.name: source for source in stored_candidates(name, loader)[1:]}
    return {name: partial(earlier.__getitem__, name) for name in earlier}

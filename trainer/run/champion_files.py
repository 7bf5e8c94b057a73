"""Keeps BEHAVIOR-best.onnx on disk. Until a champion has been shown, it holds the newest saved weights."""

from collections.abc import Mapping
from typing import NamedTuple

from trainer.errors import TrainerError, one_line
from trainer.export.model import export_weights
from trainer.run.refereeing import Refereeing
from trainer.spec import PolicySpec, Weights
from trainer.store.files import atomic_write, why_not_written
from trainer.store.folder import RunFolder


class Champion(NamedTuple):
    name: str
    spec: PolicySpec
    weights: Weights


class ChampionFiles:
    """`crowned` is for the loop's thread, and the writes are for the learner's."""

    def __init__(self, folder: RunFolder, refereeing: Refereeing) -> None:
        self.folder, self.refereeing = folder, refereeing
        self._written: dict[str, str] = {}

    def crowned(self) -> dict[str, Champion]:
        ghosts = {name: (self.refereeing.champion(name), handle) for name, handle in self.refereeing.handles.items()}
        return {name: Champion(g.name, handle.spec, g.weights) for name, (g, handle) in ghosts.items() if g}

    def write(self, champions: Mapping[str, Champion], behaviors: list[str]) -> None:
        for behavior, (name, spec, weights) in champions.items():
            if self._written.get(behavior) != name or not self.folder.best_model(behavior, behaviors).exists():
                try:
                    model = export_weights(spec, weights)
                except Exception as error:  # Whatever went wrong, the weights are kept and training should go on.
                    raise TrainerError(f"the champion of {one_line(behavior)} was not exported: {error}") from error
                self.write_model(behavior, model, behaviors)
                self._written[behavior] = name

    def write_model(self, behavior: str, model: bytes, behaviors: list[str]) -> None:
        path = self.folder.best_model(behavior, behaviors)
        self._written.pop(behavior, None)
        try:
            atomic_write(path, model)
        except OSError as error:
            raise TrainerError(
                f"cannot write {path}: {why_not_written(error)}.\nPut that right, then run `trainer export --best`."
            ) from error

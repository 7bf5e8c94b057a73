"""Models that a user names: an .onnx file, RUN, or RUN@STEP."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mlagents_envs.base_env import BehaviorSpec

from trainer.errors import TrainerError
from trainer.export.contract import ModelInfo, read_model, read_model_file
from trainer.store.archive import read_snapshot
from trainer.store.checkpoints import Checkpoint, Warn, checkpoint_paths, find_checkpoint, readable_checkpoints
from trainer.store.folder import RunFolder


@dataclass(frozen=True)
class Model:
    data: bytes
    info: ModelInfo
    step: int | None = None

    @classmethod
    def of(cls, data: bytes, name: object, step: int | None = None) -> "Model":
        info = read_model(data, str(name))
        info.require_playable(str(name))
        return cls(data, info, step)


@dataclass(frozen=True)
class Source:
    name: str
    models: dict[str, Model]  # by behaviour; a lone file is under ""
    checkpoint: Checkpoint | None = None

    def fitting(self, behavior: str, scene: BehaviorSpec) -> Model | None:
        """The model of that name; failing that, the only one there is."""
        model = self.models.get(behavior) or (next(iter(self.models.values())) if len(self.models) == 1 else None)
        return model if model and not model.info.misfits(scene) else None

    def misfit(self, behavior: str, scene: BehaviorSpec) -> TrainerError:
        if behavior not in self.models and len(self.models) > 1:
            return TrainerError(
                f"{self.name} has {', '.join(self.models)}, but no behaviour {behavior}.\nName its .onnx."
            )
        model = self.models.get(behavior) or next(iter(self.models.values()))
        return TrainerError(
            f"{self.name} does not fit {behavior} (model -> scene: {'; '.join(model.info.misfits(scene))}).\n"
            "Choose a model that was trained with these sensors and actions."
        )


def split_step(name: str) -> tuple[str, int | None]:
    run, _, step = name.rpartition("@")
    return (run, int(step)) if run and step.isdecimal() else (name, None)


def build_model(checkpoint: Checkpoint, behavior: str, allowed: Collection[str]) -> bytes:
    from trainer.export.model import unity_model  # torch is needed only from here on
    from trainer.store.policies import load_actor

    return unity_model(load_actor(checkpoint, behavior, allowed))


def snapshot_model(
    folder: RunFolder, checkpoint: Checkpoint, behavior: str, name: str, allowed: Collection[str]
) -> bytes:
    from trainer.export.model import unity_model
    from trainer.nets.actor import build_actor
    from trainer.store.policies import require_permission

    spec = checkpoint.manifest.behaviors[behavior].policy_spec()
    require_permission(spec, allowed, checkpoint.path)
    return unity_model(build_actor(spec, read_snapshot(folder, behavior, name)))


def snapshots_at(folder: RunFolder, step: int, allowed: Collection[str]) -> dict[str, bytes]:
    """The pool keeps weights from between the checkpoints too."""
    found: dict[str, bytes] = {}
    for checkpoint in readable_checkpoints(folder):
        for behavior, pool in checkpoint.manifest.league["pools"].items():
            name = next((g["name"] for g in pool if g["step"] == step and g["name"].startswith("step-")), None)
            if name and behavior not in found:
                found[behavior] = snapshot_model(folder, checkpoint, behavior, name, allowed)
    return found


def stored_models(folder: RunFolder, checkpoint: Checkpoint, allowed: Collection[str]) -> dict[str, Model]:
    """Takes the .onnx written with the checkpoint where it is there, which needs neither torch nor outside code."""
    models = {}
    for behavior, entry in checkpoint.manifest.behaviors.items():
        path = folder.model(behavior, entry.step)
        data = read_model_file(path) if path.exists() else build_model(checkpoint, behavior, allowed)
        models[behavior] = Model.of(data, path, entry.step)
    return models


def open_source(name: str, results_dir: str | Path, warn: Warn, allowed: Collection[str] = ()) -> Source:
    if name.lower().endswith(".onnx"):
        return Source(name, {"": Model.of(read_model_file(Path(name)), name)})
    run, step = split_step(name)
    folder = RunFolder.find(run, results_dir)
    files = sorted(folder.path.glob("*.onnx" if step is None else f"*/*-{step}.onnx"))
    if files and not checkpoint_paths(folder):  # as mlagents-learn leaves a run
        names = [file.stem if step is None else file.parent.name for file in files]
        return Source(name, {n: Model.of(read_model_file(f), f, step) for n, f in zip(names, files, strict=True)})
    try:
        checkpoint = find_checkpoint(folder, warn, step)
    except TrainerError:
        if step is None or not (found := snapshots_at(folder, step, allowed)):
            raise
        return Source(name, {behavior: Model.of(data, name, step) for behavior, data in found.items()})
    return Source(name, stored_models(folder, checkpoint, allowed), checkpoint)

"""Models that a user names: an .onnx file, RUN, RUN@STEP, RUN@best, RUN@stranger-N, or a .demo recording."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

from trainer.errors import TrainerError
from trainer.export.contract import ModelInfo, read_model, read_model_file
from trainer.filetypes import DEMO, MISSING, ONNX, UNKNOWN, describe_file
from trainer.models.stored_weights import Stored, StoredRun, champion, stranger, weights_in
from trainer.rollout.adaptation import Adaptation
from trainer.rollout.policies import UnityModelPolicy
from trainer.sensor_matching import named_like
from trainer.spec import StoredPolicy
from trainer.store.checkpoints import Checkpoint, Warn, checkpoint_paths, find_checkpoint
from trainer.store.folder import RunFolder
from trainer.store.lookup import find_run, opening, shorten
from trainer.unity.demo import demo_files

BEST = "best"  # as in RUN@best
_STRANGER = re.compile(r"(?P<run>.+)@(?P<stranger>stranger-\d+)")
_MOST_INPUTS = 2**25  # for one agent; trying out more would fill the memory


@dataclass(frozen=True)
class Model:
    """An .onnx model that is known to run."""

    data: bytes
    info: ModelInfo
    step: int | None = None
    path: Path | None = None  # where it is, or where an export would put it
    stored: Stored | None = None  # the weights that it was exported from, if it is from a run of ours

    @classmethod
    def of(cls, data: bytes, name: object, step: int | None = None, stored: Stored | None = None) -> "Model":
        info = read_model(data, str(name))
        info.require_playable(str(name))
        try:
            _try_out(data, info)
        except (TrainerError, ValueError, TypeError) as error:
            reason = str(error).splitlines()[0].rstrip(".")
            raise TrainerError(f"{name} cannot be played: {reason}.\nExport it again, or choose another.") from None
        return cls(data, info, step, name if isinstance(name, Path) else None, stored)

    def adaptation(self, live: BehaviorSpec) -> Adaptation:
        info = self.info
        sensors = list(info.spec.sensors) if info.spec else named_like(info.observations, live.observation_specs)
        return Adaptation(BehaviorSpec(sensors, info.actions), live)


def _try_out(data: bytes, info: ModelInfo) -> None:
    """Runs the model on zeros. One that fails here would otherwise fail in the middle of a run."""
    policy, branches = UnityModelPolicy("it", data, False, np.random.default_rng(0)), info.actions.discrete_branches
    if (inputs := sum(map(prod, info.observations)) + sum(branches) + policy.memory_size) > _MOST_INPUTS:
        raise ValueError(f"it takes {inputs:,} numbers for each agent, and the limit is {_MOST_INPUTS:,}")
    for rows in (1, 3):
        memory = np.zeros((rows, policy.memory_size), np.float32)
        observations = [np.zeros((rows, *shape), np.float32) for shape in info.observations]
        chosen = policy.act(observations, np.ones((rows, sum(branches)), bool), memory)
        if [part.shape[1] for part in chosen] != [info.actions.continuous_size, len(branches), policy.memory_size]:
            raise ValueError("its outputs do not have the sizes that it declares")
        in_range = (chosen.discrete >= 0) & (chosen.discrete < np.array(branches))
        if not (np.isfinite(chosen.continuous).all() and in_range.all()):
            raise ValueError("its actions are NaN, or outside their branches")


@dataclass(frozen=True)
class ModelSource:
    """The models that one name stands for."""

    name: str
    models: dict[str, Model]  # by behaviour; a lone file is under ""
    checkpoint: Checkpoint | None = None

    def require_checkpoint(self) -> Checkpoint:
        if self.checkpoint is None:
            raise TrainerError(
                f"{self.name} is not a run of this trainer, and the weights of one are needed.\n"
                "Name a run. One of ML-Agents can be made into one with `trainer serve CONFIG --initialize-from RUN`."
            )
        return self.checkpoint

    def model_for(self, behavior: str) -> Model | None:
        """Returns the behaviour's model. A lone model serves any behaviour."""
        if len(self.models) == 1:
            return next(iter(self.models.values()))
        return self.models.get(behavior)

    def compatible(self, behavior: str, spec: BehaviorSpec, adapt: bool = False) -> Model | None:
        """Returns the behaviour's model if it fits the game. With `adapt`, the game may have gained inputs."""
        model = self.model_for(behavior)
        if model is None:
            return None
        faults = model.adaptation(spec).losses() if adapt else model.info.mismatches(spec)
        return None if faults else model

    def warn_if_always_sampling(self, warn: Warn) -> None:
        if not all(model.info.has_deterministic_outputs for model in self.models.values()):
            warn(f"{self.name} has no deterministic outputs, so it samples its actions all the same.")

    def mismatch(self, behavior: str, spec: BehaviorSpec) -> TrainerError:
        """Returns the error that says why `compatible` found no model."""
        model = self.model_for(behavior)
        if model is None:
            names = ", ".join(self.models)
            return TrainerError(f"{self.name} has {names}, but no behaviour {behavior}.\nName its .onnx.")
        changes, advice = model.info.mismatches(spec), "Choose a model that was trained with these sensors and actions."
        if not model.adaptation(spec).losses():
            advice += " In `trainer eval`, --adapt lets it play without what the game has gained."
        return TrainerError(f"{self.name} does not fit {behavior} (model -> scene: {'; '.join(changes)}).\n{advice}")


@dataclass(frozen=True)
class ModelLoader:
    """Opens models by name. It raises only `TrainerError`."""

    results_dir: str | Path
    warn: Warn
    allow_code: Collection[str] = ()  # what a stored run may import, each as MODULE:FACTORY
    float_image_order: str = "auto"  # for recordings

    def open(self, name: str) -> ModelSource:
        with opening(name):
            path = Path(name)
            is_run = (Path(self.results_dir) / name / "run_logs").is_dir()
            if not is_run and (path.suffix.lower() == ".onnx" or describe_file(path) == ONNX):
                return ModelSource(name, {"": _model_file(path)})
            if not is_run and _is_recorded_play(path):
                from trainer.models.cloning import cloned_model  # needs torch, which is slow to import

                return ModelSource(name, {"": Model.of(cloned_model(path, self.float_image_order, self.warn), name)})
            if name.endswith(f"@{BEST}") and not is_run and not os.path.exists(path):
                newest = find_checkpoint(find_run(name.removesuffix(f"@{BEST}"), self.results_dir), self.warn)
                models = {each: best_model(newest, each, self.allow_code) for each in newest.manifest.behaviors}
                return ModelSource(name, models, newest)
            if (named := _STRANGER.fullmatch(name)) and not is_run and not os.path.exists(path):
                newest = find_checkpoint(find_run(named["run"], self.results_dir), self.warn)
                return self._source(name, stranger(newest, named["stranger"]))
            if checkpoint := named_checkpoint(path):
                return self._source(name, weights_in(checkpoint))
            run, step = split_step(name)
            folder = find_run(run, self.results_dir, "a run or an .onnx model" if step is None else "a run with steps")
            if not checkpoint_paths(folder) and (models := _ml_agents_models(folder, step)):
                return ModelSource(name, models)
            if step is not None and checkpoint_paths(folder):
                return self.open_step(name, StoredRun(folder, self.warn), step)
            return self._source(name, weights_in(find_checkpoint(folder, self.warn)))

    def open_step(self, name: str, run: StoredRun, step: int) -> ModelSource:
        require_step(step, run.by_step(), run.folder.path)
        return self._source(name, run.at(step, self.warn))

    def open_champion(self, name: str) -> ModelSource:
        """Works as `open` does, except that a run's bare name stands for its champion."""
        source = self.open(name)
        is_bare = split_step(name)[1] is None and not name.endswith(f"@{BEST}") and not named_checkpoint(Path(name))
        is_bare = is_bare and not _STRANGER.fullmatch(name)
        if is_bare and source.checkpoint and any(map(source.checkpoint.manifest.older_best, source.models)):
            return self.open(f"{name}@{BEST}")
        return source

    def policies(self, source: ModelSource) -> dict[str, StoredPolicy]:
        """Returns the weights that the source's models were exported from, by behaviour."""
        source.require_checkpoint()
        return {name: model.stored.read(self.allow_code) for name, model in source.models.items() if model.stored}

    def _source(self, name: str, weights: dict[str, Stored]) -> ModelSource:
        models = {behavior: self._model(stored) for behavior, stored in weights.items()}
        return ModelSource(name, models, next(iter(weights.values())).checkpoint)

    def _model(self, stored: Stored) -> Model:
        """Prefers the .onnx file that was written with a checkpoint, which needs neither torch nor outside code."""
        path = stored.checkpoint.folder.model(stored.behavior, stored.step)
        if stored.snapshot is None:
            with suppress(TrainerError):
                return Model.of(read_onnx(path)[0], path, stored.step, stored)
        return Model.of(stored.export(self.allow_code), path, stored.step, stored)


def build_model(checkpoint: Checkpoint, behavior: str, allowed_code: Collection[str]) -> bytes:
    return Stored(checkpoint, behavior).export(allowed_code)


def best_model(newest: Checkpoint, behavior: str, allowed_code: Collection[str]) -> Model:
    stored = champion(newest, behavior)
    path = newest.folder.best_model(behavior, newest.manifest.behaviors)
    return Model.of(stored.export(allowed_code), path, stored.step, stored)


def split_step(name: str) -> tuple[str, int | None]:
    """Splits RUN@STEP. Any other name comes back whole, with None."""
    run, _, step = name.rpartition("@")
    return (run, int(step)) if run and step.isdecimal() and len(step) < 20 else (name, None)


def chosen_step(run: str, step: int | None) -> tuple[str, int | None]:
    """Returns the run's name and the step, which may be given as RUN@STEP or by itself."""
    name, suffix = split_step(run)
    if None not in (step, suffix) and step != suffix:
        raise TrainerError(f"{run} and --step {step} name different steps. Give one of them.")
    return name, suffix if step is None else step


def numbered_files(folder: Path, pattern: str) -> dict[Path, int]:
    """Returns the files named BEHAVIOR-STEP that mlagents-learn leaves, with their steps."""
    steps = {file: file.stem.rpartition("-")[2] for file in sorted(folder.glob(pattern))}
    return {file: int(step) for file, step in steps.items() if step.isdecimal()}


def require_step(step: int | None, steps: Collection[int], where: object) -> None:
    if step is not None and step not in steps:
        choices = f"Choose one of: {', '.join(map(str, sorted(set(steps))))}." if steps else "Leave the step out."
        raise TrainerError(f"{where} has no whole checkpoint at step {step}, and no snapshot.\n{choices}")


def read_onnx(path: Path) -> tuple[bytes, ModelInfo]:
    """Returns the file's bytes and what they declare. If it is no model, the error says what it is."""
    try:
        if os.path.isfile(path):  # Reading a pipe would wait for ever.
            data = read_model_file(path)
            return data, read_model(data, str(path))
    except TrainerError:
        if describe_file(path) in (ONNX, UNKNOWN):
            raise
    found, name = describe_file(path), shorten(str(path))
    if found == MISSING:
        raise TrainerError(f"{name} does not exist. Check the path.")
    raise TrainerError(f"{name} is not a readable ONNX model: it is {found}.")


def _is_recorded_play(path: Path) -> bool:
    if os.path.isdir(path):
        return bool(demo_files(path)) and not os.path.isdir(path / "run_logs")
    return path.suffix.lower() == ".demo" or describe_file(path) == DEMO


def _model_file(path: Path, step: int | None = None) -> Model:
    return Model.of(read_onnx(path)[0], path, step)


def named_checkpoint(path: Path) -> Checkpoint | None:
    """Returns the checkpoint if the path is its folder or one of its files."""
    folder = path.parent if os.path.isfile(path) and path.suffix in (".json", ".safetensors") else path
    if not os.path.exists(folder / "manifest.json"):
        return None
    checkpoint = Checkpoint.open(folder)
    checkpoint.verify()
    return checkpoint


def _ml_agents_models(folder: RunFolder, step: int | None) -> dict[str, Model]:
    """Returns each behaviour's model nearest to `step`, or else its last. Each saves at steps of its own."""
    numbered = numbered_files(folder.path, "*/*.onnx")
    if numbered:
        require_step(step, numbered.values(), folder.path)
    nearest_last = sorted(numbered, key=lambda file: numbered[file] if step is None else -abs(numbered[file] - step))
    files = {file.parent.name: file for file in nearest_last}
    if step is None:
        files |= {file.stem: file for file in sorted(folder.path.glob("*.onnx")) if not file.name.startswith("._")}
    return {behavior: _model_file(file, numbered.get(file)) for behavior, file in files.items()}

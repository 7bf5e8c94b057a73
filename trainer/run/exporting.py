"""Exports from a stored run, with no config and no game."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from trainer.errors import TrainerError
from trainer.run.sources import build_model, snapshots_at
from trainer.store.checkpoints import Checkpoint, find_checkpoint
from trainer.store.files import write_whole
from trainer.store.folder import RunFolder, file_name


def _write(path: Path, model: bytes) -> None:
    try:
        write_whole(path, model)
    except OSError as error:
        raise TrainerError(f"cannot write {path}: {error.strerror}.\nChoose another folder with --output.") from None


def export_checkpoint(checkpoint: Checkpoint, behavior: str, paths: Iterable[Path], allowed: Collection[str]) -> None:
    model = build_model(checkpoint, behavior, allowed)
    for path in paths:
        _write(path, model)


def export_run(
    folder: RunFolder,
    behavior: str | None,
    step: int | None,
    best: bool,
    output: Path | None,
    allowed: Collection[str],
    warn: Callable[[str], None],
) -> dict[str, tuple[Path, int]]:
    """Each behaviour's file and step. In the run's own folder only the newest is named BEHAVIOR.onnx."""
    if best and step is not None:
        raise TrainerError("--best and --step each choose a checkpoint. Give one of them.")
    newest = find_checkpoint(folder, warn)
    stored = newest.manifest.behaviors
    if behavior is not None and behavior not in stored:
        raise TrainerError(f'{folder.path} has no behaviour "{behavior}".\nChoose one of: {", ".join(stored)}.')
    exported, failure = {}, None
    for name in [behavior] if behavior else stored:
        try:
            checkpoint = newest if step is None and not best else find_checkpoint(folder, warn, step, name, best)
        except TrainerError as error:
            model, at, failure = (
                snapshots_at(folder, step, allowed).get(name) if step is not None else None,
                step,
                error,
            )
        else:
            model, at = build_model(checkpoint, name, allowed), checkpoint.manifest.behaviors[name].step
        if model and at is not None:
            own = folder.model(name, None if step is None and not best else at)
            path = output / f"{file_name(name)}.onnx" if output else own
            _write(path, model)
            exported[name] = path, at
    if failure and not exported:
        raise failure
    return exported

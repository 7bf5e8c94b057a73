"""`trainer export`: from a stored run, with no config and no game."""

from collections.abc import Callable, Collection
from pathlib import Path

from trainer.errors import TrainerError
from trainer.run.sources import build_model, snapshots_at
from trainer.store.checkpoints import find_checkpoint
from trainer.store.files import write_output
from trainer.store.folder import RunFolder, file_name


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
            model = snapshots_at(folder, step, allowed).get(name) if step is not None else None
            at, failure = step, error
        else:
            model, at = build_model(checkpoint, name, allowed), checkpoint.manifest.behaviors[name].step
        if model and at is not None:
            own = folder.model(name, None if step is None and not best else at)
            path = output / f"{file_name(name)}.onnx" if output else own
            write_output(path, model)
            exported[name] = path, at
    if failure and not exported:
        raise failure
    return exported

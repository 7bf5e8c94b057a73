"""Which checkpoints stay, and what happens to those that a rewind leaves behind."""

import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from trainer.store.archive import snapshot_path
from trainer.store.checkpoints import Checkpoint, checkpoint_paths, readable_checkpoints
from trainer.store.files import TEMPORARY, replace
from trainer.store.folder import RunFolder, unused_path
from trainer.store.manifest import CorruptFile
from trainer.store.models import held_step

# So that there is always one to fall back on.
_NEWEST_KEPT = 2


def _models(folder: RunFolder, checkpoints: list[Checkpoint]) -> set[Path]:
    return {folder.model(name, entry.step) for c in checkpoints for name, entry in c.manifest.behaviors.items()}


def _snapshots(folder: RunFolder, checkpoints: list[Checkpoint]) -> set[Path]:
    return {
        snapshot_path(folder, s.behavior, s.name)
        for c in checkpoints
        for s in (*c.manifest.pool(), *c.manifest.candidates())
    }


def prune(
    folder: RunFolder, newest_first: list[Checkpoint], keep: Mapping[str, int], newest: int = _NEWEST_KEPT
) -> list[Checkpoint]:
    """Deletes old checkpoints with their models and snapshots, and returns the checkpoints that stay.

    Those are the `newest`, each behaviour's last `keep` milestones (all for 0 or less), and the source of its .onnx.
    """
    wanted = newest_first[:newest]
    for behavior, count in keep.items():
        entries = [(checkpoint, checkpoint.manifest.behaviors.get(behavior)) for checkpoint in newest_first]
        milestones = [checkpoint for checkpoint, entry in entries if entry and entry.milestone]
        wanted += milestones[:count] if count > 0 else milestones
        exported = held_step(folder, behavior)
        wanted += [checkpoint for checkpoint, entry in entries if entry and entry.step == exported][:1]
    paths = {checkpoint.path for checkpoint in wanted}
    kept = [checkpoint for checkpoint in newest_first if checkpoint.path in paths]
    dropped = [checkpoint for checkpoint in newest_first if checkpoint.path not in paths]
    for checkpoint in dropped:
        # Renamed first, so that a half-removed one is never taken for a damaged one.
        doomed = checkpoint.path.with_name(checkpoint.path.name + TEMPORARY)
        with suppress(FileNotFoundError):
            replace(checkpoint.path, doomed)
            shutil.rmtree(doomed)
    spent = _models(folder, dropped) - _models(folder, kept)
    spent |= set(folder.snapshots.glob("*/*.safetensors")) - _snapshots(folder, kept)
    spent |= {checkpoint.replay_file(name) for checkpoint in kept[newest:] for name in keep}
    for path in sorted(spent):
        path.unlink(missing_ok=True)
    return kept


def make_room(folder: RunFolder, keep: Mapping[str, int], before_save: bool) -> None:
    """Frees a full disk of what the save under way will push out, and of models that can be exported again."""
    newest_first = list(readable_checkpoints(folder))
    try:
        if newest_first:
            newest_first[0].verify()
    except CorruptFile:  # The one before it is then no spare.
        return
    newest = _NEWEST_KEPT
    if before_save:
        newest -= 1
        keep = {name: count - 1 if count > 1 else count for name, count in keep.items()}
    kept = prune(folder, newest_first, keep, newest)
    needed = {folder.model(name, held_step(folder, name)) for name in keep} | _models(folder, kept[:1])
    for path in _models(folder, kept) - needed:
        path.unlink(missing_ok=True)


def set_aside_untrained(folder: RunFolder) -> None:
    """Moves a run's checkpoints, models and curves into a run folder of their own, so that it can start again."""
    behaviors = {name for checkpoint in readable_checkpoints(folder) for name in checkpoint.manifest.behaviors}
    if not behaviors:
        return
    aside = _new_aside(folder)
    own = [folder.checkpoints, folder.snapshots, folder.history, folder.configuration, *folder.path.glob("*.onnx")]
    for path in (*own, *map(folder.behavior, behaviors)):
        if path.exists():
            replace(path, _place(path, folder, aside))


def _new_aside(folder: RunFolder) -> RunFolder:
    return RunFolder(unused_path(folder.path / "rewound" / time.strftime("%Y%m%d-%H%M%S")))


def _place(path: Path, folder: RunFolder, aside: RunFolder) -> Path:
    """Returns where a path under `folder` belongs under `aside`, with its parent made."""
    target = aside.path / path.relative_to(folder.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def set_aside_later(folder: RunFolder, start: Checkpoint) -> Path | None:
    """Moves all that is newer than `start` into a run folder of its own. Returns that, or None if nothing is newer."""
    later = [path for path in checkpoint_paths(folder) if int(path.name) > int(start.path.name)]
    if not later:
        return None
    aside = _new_aside(folder)
    readable = list(readable_checkpoints(folder))
    moving = [checkpoint for checkpoint in readable if checkpoint.path in later]
    staying = [checkpoint for checkpoint in readable if checkpoint.path not in later]
    for path in (*_snapshots(folder, moving), *folder.path.glob("*.onnx"), folder.history, folder.configuration):
        if path.exists():
            shutil.copyfile(path, _place(path, folder, aside))
    for path in (*reversed(later), *(_models(folder, moving) - _models(folder, staying))):
        if path.exists():
            replace(path, _place(path, folder, aside))
    return aside.path

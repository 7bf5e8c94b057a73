"""The weights that a run has stored: in its checkpoints, and as snapshots in its archive."""

from collections.abc import Collection
from dataclasses import dataclass

from trainer.errors import TrainerError
from trainer.models.compatibility import require_permission
from trainer.spec import PolicySpec, StoredPolicy
from trainer.store.archive import label_of, read_snapshot
from trainer.store.checkpoints import Checkpoint, Warn, find_checkpoint, readable_checkpoints
from trainer.store.folder import RunFolder
from trainer.store.manifest import Snapshot
from trainer.store.migrations.champions import best_checkpoint


@dataclass(frozen=True)
class Stored:
    """Where one behaviour's weights are."""

    checkpoint: Checkpoint
    behavior: str
    snapshot: Snapshot | None = None  # weights from the archive, in place of the checkpoint's own

    @property
    def step(self) -> int:
        return (self.snapshot or self.checkpoint.manifest.behaviors[self.behavior]).step

    @property
    def spec(self) -> PolicySpec:
        return self.checkpoint.manifest.spec_of(self.behavior, self.snapshot.name if self.snapshot else "")

    def read(self, allow_code: Collection[str]) -> StoredPolicy:
        """Returns the spec and the weights. Raises if building them would import code that is not allowed."""
        require_permission(self.spec, allow_code, self.checkpoint.path)
        if self.snapshot:
            return StoredPolicy(self.spec, read_snapshot(self.checkpoint.folder, self.behavior, self.snapshot.name))
        return StoredPolicy(self.spec, self.checkpoint.acting_weights(self.behavior))

    def export(self, allow_code: Collection[str]) -> bytes:
        """Returns the bytes of an .onnx file for Unity."""
        from trainer.export.model import export_weights  # needs torch

        return export_weights(*self.read(allow_code), origin=self.checkpoint.manifest.origin(self.step))


def weights_in(checkpoint: Checkpoint) -> dict[str, Stored]:
    return {behavior: Stored(checkpoint, behavior) for behavior in checkpoint.manifest.behaviors}


def champion(newest: Checkpoint, behavior: str) -> Stored:
    """Returns the weights to ship: the newest, unless older ones have done better."""
    return Stored(best_checkpoint(newest, behavior), behavior, newest.manifest.older_best(behavior))


def stranger(newest: Checkpoint, name: str) -> dict[str, Stored]:
    """Returns the weights of one of the referee's strangers, by behaviour."""
    known = newest.manifest.referee.get("strangers", {})
    if name not in known:
        choices = f"Choose one of: {', '.join(known)}." if known else "Set self_play.strangers, and train on."
        raise TrainerError(f"{newest.folder.path} has no {name}.\n{choices}")
    return {each.behavior: Stored(newest, each.behavior, each) for each in newest.manifest.candidate(name)}


class StoredRun:
    """All the steps that a run can play. Each manifest is read once, however many steps are opened."""

    def __init__(self, folder: RunFolder, warn: Warn = lambda text: None) -> None:
        self.folder = folder
        self.checkpoints = list(readable_checkpoints(folder, warn))  # newest first
        # By step and behaviour, each with the oldest checkpoint that lists it, whose lessons are nearest.
        self.snapshots = {
            (snapshot.step, snapshot.behavior): Stored(checkpoint, snapshot.behavior, snapshot)
            for checkpoint in self.checkpoints
            for snapshot in (*checkpoint.manifest.snapshots(), *checkpoint.manifest.candidates())
            if label_of(snapshot.name) in ("step", "start")
        }

    def by_step(self, behavior: str | None = None) -> dict[int, Stored]:
        """Returns the snapshots and checkpoints of one behaviour or of all, oldest first."""
        saved = [stored for checkpoint in self.checkpoints for stored in weights_in(checkpoint).values()]
        found = {each.step: each for each in (*self.snapshots.values(), *saved) if behavior in (None, each.behavior)}
        return dict(sorted(found.items()))

    def at(self, step: int, warn: Warn, behavior: str | None = None) -> dict[str, Stored]:
        """Returns weights by behaviour: those of the checkpoint at this step, or else the snapshots at it."""
        try:
            return weights_in(find_checkpoint(self.folder, warn, step, behavior, self.checkpoints))
        except TrainerError:
            at_step = [each for each in self.snapshots.values() if each.step == step]
            snapshots = {each.behavior: each for each in at_step if behavior in (None, each.behavior)}
            if not snapshots:
                raise
            return snapshots

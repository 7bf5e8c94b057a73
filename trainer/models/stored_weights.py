"""The weights that a run has stored, for the commands that build new models from them."""

from collections.abc import Callable, Collection
from functools import partial

from trainer.errors import TrainerError
from trainer.models.compatibility import require_permission
from trainer.models.resolve import BEST, ModelSource, best_weights, stored_snapshots
from trainer.spec import StoredPolicy, Weights
from trainer.store.archive import read_snapshot
from trainer.store.checkpoints import Checkpoint, Warn, readable_checkpoints
from trainer.store.folder import RunFolder


def checkpoint_of(source: ModelSource) -> Checkpoint:
    if source.checkpoint is None:
        raise TrainerError(
            f"{source.name} is not a run of this trainer, and the weights of one are needed.\n"
            "Name a run. One of ML-Agents can be made into one with `trainer serve CONFIG --initialize-from RUN`."
        )
    return source.checkpoint


def readers_by_step(folder: RunFolder, behavior: str) -> dict[int, Callable[[], Weights]]:
    """Of snapshots and checkpoints, oldest first."""
    readers: dict[int, Callable[[], Weights]] = {
        step: partial(read_snapshot, folder, behavior, name)
        for (step, owner), (_, name) in stored_snapshots(folder).items()
        if owner == behavior
    }
    for checkpoint in readable_checkpoints(folder):
        if entry := checkpoint.manifest.behaviors.get(behavior):
            readers[entry.step] = partial(checkpoint.release_weights, behavior)
    return dict(sorted(readers.items()))


def policies_of(source: ModelSource, allowed_code: Collection[str], warn: Warn) -> dict[str, StoredPolicy]:
    """What its models were exported from, by behaviour."""
    checkpoint, policies = checkpoint_of(source), {}
    for behavior, model in source.models.items():
        entry = checkpoint.manifest.behaviors[behavior]
        require_permission(entry.policy_spec(), allowed_code, checkpoint.path)
        weights: Weights
        if source.name.endswith(f"@{BEST}"):
            weights = best_weights(checkpoint, behavior, warn)[0]
        elif model.step == entry.step:
            weights = checkpoint.release_weights(behavior)
        else:
            weights = readers_by_step(checkpoint.folder, behavior)[model.step or 0]()
        policies[behavior] = StoredPolicy(entry.policy_spec(), weights)
    return policies

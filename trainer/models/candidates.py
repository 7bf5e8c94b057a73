"""All the models that a run has stored, for the commands that choose among them."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from trainer.errors import TrainerError
from trainer.models.resolve import BEST, ModelSource, numbered_files, open_source, split_step, stored_snapshots
from trainer.store.archive import label_of
from trainer.store.checkpoints import Warn, readable_checkpoints
from trainer.store.folder import RunFolder

_MOST_PER_RUN = 16


def _spread(steps: Collection[int], count: int) -> set[int]:
    """Evenly by their order, and always the newest."""
    ordered = sorted(steps, reverse=True)
    return {ordered[round(k)] for k in np.linspace(0, len(ordered) - 1, max(0, min(count, len(ordered))))}


def stored_candidates(
    name: str, results_dir: str | Path, warn: Warn, allowed_code: Collection[str] = ()
) -> list[ModelSource]:
    """Newest first: checkpoints, the champion, and snapshots as far as there is room. A file or RUN@STEP is itself."""
    newest = open_source(name, results_dir, warn, allowed_code)
    try:
        folder = RunFolder.find(name, results_dir)
    except TrainerError:
        return [newest]
    names = []
    if newest.checkpoint and split_step(name)[1] is None:
        manifest = newest.checkpoint.manifest
        saved = {max(e.step for e in c.manifest.behaviors.values()) for c in readable_checkpoints(folder)}
        steps = _spread(saved, _MOST_PER_RUN)
        champions = [champion for behavior in manifest.behaviors if (champion := manifest.champion(behavior))]
        if len(manifest.behaviors) == 1:  # Several behaviours take their snapshots at different moments.
            steps |= {champion.step for champion in champions if label_of(champion.name) == "step"}
            snapshots = {step for step, _ in stored_snapshots(folder) if step} - steps
            steps |= _spread(snapshots, _MOST_PER_RUN - len(steps))
        is_listed = (label_of(champion.name) == "step" and champion.step in steps for champion in champions)
        names += [] if all(is_listed) else [f"{name}@{BEST}"]
    else:
        steps = _spread(set(numbered_files(folder.path, "*/*.onnx").values()), _MOST_PER_RUN)
    sources: list[ModelSource] = []
    for each in (*(f"{name}@{step}" for step in sorted(steps, reverse=True)), *names):
        try:
            sources.insert(1 if each in names else len(sources), open_source(each, results_dir, warn, allowed_code))
        except TrainerError as error:
            warn(f"{each} is left out: {error}")
    return [source for source in sources if source.models.keys() == newest.models.keys()] or [newest]

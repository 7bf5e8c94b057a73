"""Writes checkpoints on the learner's thread: snapshots first, then the checkpoint, then models, then pruning."""

import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from typing import Any

from trainer.errors import TrainerError
from trainer.export.model import unity_model
from trainer.nets.actor import build_actor, weights_of
from trainer.run.learning import LearnerThread
from trainer.run.observer import Observer
from trainer.run.plan import RunPlan
from trainer.run.roster import Roster
from trainer.run.trainee import Trainee
from trainer.spec import Weights
from trainer.store.archive import write_snapshot
from trainer.store.checkpoints import Checkpoint, readable_checkpoints, write_checkpoint
from trainer.store.files import write_whole
from trainer.store.manifest import BehaviorEntry, Manifest
from trainer.store.retention import prune


class Saver:
    def __init__(self, plan: RunPlan, roster: Roster, thread: LearnerThread, observer: Observer) -> None:
        self.plan, self.roster, self.thread, self.observer = plan, roster, thread, observer
        self.last_asked = time.monotonic()
        stored = plan.checkpoint.manifest.behaviors if plan.checkpoint else {}
        self.steps = {name: entry.step for name, entry in stored.items() if entry.step}  # as last saved
        self._kept: list[Checkpoint] | None = None

    def save(
        self, status: Mapping[str, Any], curriculum: dict[str, Any], milestones: Collection[str], final_models: bool
    ) -> Future[Checkpoint]:
        """Counters, ratings and pools are taken now; the weights once any update under way has ended."""
        self.last_asked = time.monotonic()
        trainees, controller = dict(self.roster.main), self.roster.league.controller
        self.steps = {name: trainee.step for name, trainee in trainees.items() if trainee.step}
        entries = {}
        for name, trainee in trainees.items():
            own = status["behaviors"][name]
            entries[name] = BehaviorEntry(
                step=trainee.step,
                spec=trainee.learner.spec.to_json(),
                settings=trainee.settings.model_dump(mode="json"),
                milestone=name in milestones,
                score=own["reward"] if own["rating"] is None else own["rating"],
            )
        manifest = Manifest(
            written=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            settings=self.plan.settings.to_plain(),
            behaviors=entries,
            league=controller.state(),
            curriculum=curriculum,
            status=dict(status),
        )
        ghosts = [
            (b, ghost.name, ghost.contents) for b, ghost in controller.ghosts() if not isinstance(ghost.contents, bytes)
        ]
        return self.thread.submit(lambda: self._write(manifest, trainees, ghosts, final_models))

    def _write(
        self, manifest: Manifest, trainees: Mapping[str, Trainee], ghosts: list[tuple[str, str, Weights]], final: bool
    ) -> Checkpoint:
        folder = self.plan.folder
        try:
            kept = list(readable_checkpoints(folder)) if self._kept is None else self._kept
            for ghost in ghosts:
                write_snapshot(folder, *ghost)
            states = {name: trainee.learner.state() for name, trainee in trainees.items()}
            replays = {name: replay for name, trainee in trainees.items() if (replay := trainee.learner.replay_state())}
            self._kept = None
            checkpoint = write_checkpoint(folder, manifest, states, replays)
        except OSError as error:
            raise TrainerError(
                f"cannot write a checkpoint to {folder.path}: {error.strerror or error}.\n"
                "Earlier checkpoints are whole. Free some space or restore access; the next save tries again."
            ) from error
        for name, trainee in trainees.items():
            self._export(name, trainee, manifest.behaviors[name].step, final)
        try:
            keep = {name: trainee.settings.keep_checkpoints for name, trainee in trainees.items()}
            self._kept = prune(folder, [checkpoint, *kept], keep)
        except OSError as error:
            self.observer.warn(f"cannot remove old checkpoints from {folder.path}: {error.strerror or error}.")
        return checkpoint

    def _export(self, name: str, trainee: Trainee, step: int, final: bool) -> None:
        folder = self.plan.folder
        try:
            model = unity_model(build_actor(trainee.learner.spec, weights_of(trainee.learner.actor)))
            for path in (folder.model(name, step), *([folder.model(name)] if final else [])):
                write_whole(path, model)
        except Exception as error:  # Whatever went wrong, the checkpoint is whole and training should go on.
            self.observer.warn(
                f"{name} was saved at step {step:,}, but not exported: {error}\nTry again with `trainer export`."
            )

"""Writes checkpoints on the learner's thread: snapshots first, then the checkpoint, then models, then pruning."""

import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any, TypeVar

from trainer.errors import TrainerError, one_line
from trainer.export.model import export_weights
from trainer.observer import Observer
from trainer.run.behaviors import BehaviorRegistry
from trainer.run.champion_files import Champion, ChampionFiles
from trainer.run.learner.proxy import Saved
from trainer.run.plan import RunPlan
from trainer.run.refereeing import Refereeing
from trainer.spec import Weights
from trainer.store.archive import write_snapshot
from trainer.store.checkpoints import Checkpoint, readable_checkpoints, write_checkpoint
from trainer.store.files import is_disk_full, why_not_written
from trainer.store.manifest import BehaviorEntry, Manifest
from trainer.store.migrations import FORMAT_VERSION
from trainer.store.models import describe_model, write_models
from trainer.store.retention import make_room, prune
from trainer.weights import release_weights

Result = TypeVar("Result")
Pushed = tuple[str, str, Weights]  # behaviour, name, weights

# How long the last save waits for space when nobody is at a terminal. Schedulers allow 30 s after SIGTERM.
_UNATTENDED_WAIT_S = 10


class Checkpointer:
    def __init__(
        self, plan: RunPlan, registry: BehaviorRegistry, refereeing: Refereeing, observer: Observer, stop: Event
    ) -> None:
        self.plan, self.registry, self.observer, self.stop = plan, registry, observer, stop
        self.last_asked = time.monotonic()
        stored = plan.checkpoint.manifest.behaviors if plan.checkpoint else {}
        self.steps = {name: entry.step for name, entry in stored.items() if entry.step}  # as last saved
        self._kept: list[Checkpoint] | None = None
        self._gave_up_waiting = False
        self._refereeing, self._champions = refereeing, ChampionFiles(plan.folder, refereeing)
        self._crowned: dict[str, str] = plan.checkpoint.manifest.referee.get("champions", {}) if plan.checkpoint else {}

    def export_champions(self) -> Future[None] | None:
        """A new champion is written at once, and not only with the next checkpoint."""
        if self._crowned == self._refereeing.referee.champions:
            return None
        self._crowned = dict(self._refereeing.referee.champions)
        return self.registry.thread.submit(
            partial(self._champions.write, self._champions.crowned(), list(self.registry.main))
        )

    def save(
        self, status: Mapping[str, Any], curriculum: dict[str, Any], milestones: Collection[str], final_models: bool
    ) -> Future[Checkpoint]:
        """Counters, ratings and pools are taken now; the weights once any update under way has ended.

        With `final_models`, the future fails unless every BEHAVIOR.onnx holds this save's weights.
        """
        self.last_asked = time.monotonic()
        handles, controller = dict(self.registry.main), self.registry.league.controller
        self.steps = {name: handle.step for name, handle in handles.items() if handle.step}
        entries = {}
        for name, handle in handles.items():
            entry = status["behaviors"][name]
            entries[name] = BehaviorEntry(
                step=handle.step,
                spec=handle.spec.to_json(),
                settings=handle.settings.model_dump(mode="json"),
                milestone=name in milestones,
                score=entry["reward"] if entry["rating"] is None else entry["rating"],
            )
        manifest = Manifest(
            first_format=self.plan.checkpoint.manifest.first_format if self.plan.checkpoint else FORMAT_VERSION,
            written=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            settings=self.plan.settings.to_plain(),
            behaviors=entries,
            league=controller.state(),
            referee=self._refereeing.state(),
            curriculum=curriculum,
            status=dict(status),
        )
        ghosts = [
            (b, ghost.name, ghost.contents)
            for b, ghost in self.registry.league.ghosts()
            if not isinstance(ghost.contents, bytes)
        ]
        saves = {name: handle.learner.save() for name, handle in handles.items()}
        crowned = self._champions.crowned()
        return self.registry.thread.submit(lambda: self._write(manifest, saves, ghosts, crowned, final_models))

    def _write(
        self,
        manifest: Manifest,
        saves: Mapping[str, Future[Saved]],
        ghosts: list[Pushed],
        crowned: Mapping[str, Champion],
        final: bool,
    ) -> Checkpoint:
        folder, failures = self.plan.folder, []
        keep = {name: entry.settings["keep_checkpoints"] for name, entry in manifest.behaviors.items()}
        last = manifest.status["state"] in ("finished", "stopped", "failed")
        states = {name: save.result().state for name, save in saves.items()}
        replays = {name: replay for name, save in saves.items() if (replay := save.result().replay)}

        def write() -> Checkpoint:
            for name in states:
                folder.claim(name)
            for ghost in ghosts:
                write_snapshot(folder, *ghost)
            return write_checkpoint(folder, manifest, states, replays)

        kept, self._kept = self._kept, None
        try:
            try:
                checkpoint = self._with_room(write, partial(make_room, folder, keep, True)) if last else write()
            except OSError as error:
                if not (last and replays and is_disk_full(error)):
                    raise
                replays.clear()
                checkpoint = write()
                self.observer.warn("the replay buffer did not fit on the disk, so a resume starts with an empty one.")
        except OSError as error:
            self.steps = {}
            advice = "Earlier checkpoints are whole. Free some space or restore access; the next save tries again."
            raise TrainerError(
                f"cannot write a checkpoint to {folder.path}: {why_not_written(error)}.\n"
                + (self._losses(manifest) if last else advice)
            ) from error
        exports = [partial(self._export, name, manifest, state, final) for name, state in states.items()]
        for export in (*exports, partial(self._champions.write, crowned, list(states))):
            try:
                self._with_room(export, partial(make_room, folder, keep, False)) if last else export()
            except TrainerError as error:
                failures.append(str(error))
        try:
            stored = list(readable_checkpoints(folder)) if kept is None or last else [checkpoint, *kept]
            self._kept = prune(folder, stored, keep)
        except OSError as error:
            self.observer.warn(f"cannot remove old checkpoints from {folder.path}: {why_not_written(error)}.")
        if failures and final:
            raise TrainerError("\n".join(failures))
        for failure in failures:
            self.observer.warn(failure)
        return checkpoint

    def _export(self, name: str, manifest: Manifest, state: Weights, final: bool) -> None:
        entry = manifest.behaviors[name]
        step = entry.step
        try:
            model = export_weights(entry.policy_spec(), release_weights(state))
        except Exception as error:  # Whatever went wrong, the checkpoint is whole and training should go on.
            held = f"{describe_model(self.plan.folder, name, step)}\n" if final else ""
            raise TrainerError(
                f"{one_line(name)} was saved at step {step:,}, but not exported: {error}\n"
                f"{held}Try again with `trainer export`."
            ) from error
        write_models(self.plan.folder, name, step, model, final)
        if manifest.status["behaviors"][name]["champion"] and not manifest.champion(name):
            self._champions.write_model(name, model, list(manifest.behaviors))

    def _with_room(self, write: Callable[[], Result], remove_spares: Callable[[], None]) -> Result:
        """No save follows the last one. On a full disk it removes spare files, then waits for the user to make room."""
        was_stopped, attempts = self.stop.is_set(), 0
        try:
            while True:
                try:
                    return write()
                except (OSError, TrainerError) as error:
                    if self._gave_up_waiting or not (is_disk_full(error) or is_disk_full(error.__cause__)):
                        raise
                attempts += 1
                if attempts == 1:
                    self.observer.warn("the disk is full, so spare checkpoints and earlier steps' models are removed.")
                    with suppress(OSError):
                        remove_spares()
                    continue
                if attempts == 2:
                    self.stop.clear()  # Only a new request to stop ends the wait.
                    limit = "until you press Ctrl+C" if self.observer.attended else f"for {_UNATTENDED_WAIT_S} s"
                    self.observer.warn(
                        f"the disk of {self.plan.folder.path} is still full. Free some space: the last save is tried "
                        f"again {limit}."
                    )
                timed_out = not self.observer.attended and attempts > _UNATTENDED_WAIT_S
                self._gave_up_waiting = self.stop.wait(1) or timed_out
        finally:
            if was_stopped:
                self.stop.set()

    def _losses(self, unsaved: Manifest) -> str:
        folder, lines = self.plan.folder, []
        newest = next(readable_checkpoints(folder), None)
        stored = newest.manifest.behaviors if newest else {}
        for name, entry in unsaved.behaviors.items():
            step = stored[name].step if name in stored else 0
            lost = f"steps {step:,} to {entry.step:,} are lost" if entry.step > step else "no steps are lost"
            lines.append(f"{one_line(name)}: {lost}. {describe_model(folder, name, entry.step)}")
        then = f"--resume goes on from {newest.path}" if newest else "start again: the run has no checkpoint"
        return "\n".join([*lines, f"Free some space or restore access, then {then}."])

"""What a run writes beside its checkpoints: its configuration, curves, history and logs."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from trainer.config.loader import dump_settings
from trainer.observer import Observer
from trainer.run.monitor.tensorboard import EventFile
from trainer.run.plan import RunPlan
from trainer.store.files import atomic_write, why_not_written
from trainer.store.history import append_history
from trainer.store.play_views import write_play_views
from trainer.store.retention import set_aside_later


class RunLog:
    """Nothing is written before `open`, so a game that does not fit leaves a stored run as it was."""

    def __init__(self, plan: RunPlan, observer: Observer) -> None:
        self.plan, self.folder, self.observer = plan, plan.folder, observer
        self.is_open = False
        stored = plan.checkpoint.manifest.behaviors if plan.checkpoint else {}
        self._first_steps = {behavior: entry.step for behavior, entry in stored.items()}
        self._events: dict[str, EventFile] = {}
        self._warned = False

    def open(self) -> None:
        if self.is_open:
            return
        self.is_open = True
        self.folder.remove_partial_files()
        if self.plan.checkpoint and (aside := set_aside_later(self.folder, self.plan.checkpoint)):
            self.observer.notice(f"What came after that checkpoint is kept in {aside}.")
        with self._tolerating_a_full_disk():
            self.folder.history.touch()  # Tells a run of ours that has no checkpoint yet from another trainer's.
            atomic_write(self.folder.configuration, self._settings_text.encode())

    def summary(
        self, behavior: str, step: int, scalars: Mapping[str, float], histograms: Mapping[str, np.ndarray]
    ) -> None:
        with self._tolerating_a_full_disk():
            self._begin(behavior).write(step, scalars, histograms)
            append_history(self.folder, "summary", behavior, step, {"time": time.time(), "values": scalars})

    def status(self, status: Mapping[str, Any]) -> None:
        """The two files in run_logs that users' scripts read."""
        training = {
            name: {"step": entry["step"], "elo": entry["rating"]} for name, entry in status["behaviors"].items()
        }
        for name, lesson in status["lessons"].items():
            # A parameter that is named like a behaviour shares its entry, where scripts look for both.
            training.setdefault(name, {})["lesson_num"] = lesson["number"]
        timers = {"total": status["seconds"], "shares": status["time"], "advice": status["advice"]}
        with self._tolerating_a_full_disk():
            for name, content in (("training_status.json", training), ("timers.json", timers)):
                atomic_write(self.folder.logs / name, json.dumps(content, indent=1).encode())

    def play(self, views: Mapping[str, Any]) -> None:
        if self.is_open:
            with self._tolerating_a_full_disk():
                write_play_views(self.folder, views)

    @cached_property
    def _settings_text(self) -> str:
        return dump_settings(self.plan.settings)

    def _begin(self, behavior: str) -> EventFile:
        self.open()
        if behavior not in self._events:
            first = self._first_steps.get(behavior, 0)
            append_history(self.folder, "start", behavior, first, {})
            text = "".join(f"    {line}\n" for line in self._settings_text.splitlines())
            self._events[behavior] = EventFile(self.folder.claim(behavior), first, text)
        return self._events[behavior]

    @contextmanager
    def _tolerating_a_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._warned = True
                self.observer.warn(
                    f"cannot write logs to {self.folder.path}: {why_not_written(error)}. Training goes on."
                )

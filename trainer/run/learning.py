"""The learner's thread. Updates and saves run on it one after another, so a save never sees half an update."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from trainer.config.schema import TorchSettings
from trainer.errors import TrainerError
from trainer.learn.learner import Interrupted

Result = TypeVar("Result")

# Past this, more threads slow down networks of the usual size.
_MOST_THREADS = 8


def choose_device(asked: str | None) -> str:
    device = torch.device(asked or ("cuda" if torch.cuda.is_available() else "cpu"))
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if device.type != "cpu" and (device.index or 0) >= present.get(device.type, 0):
        raise TrainerError(
            f"the device {asked} is not available to torch {torch.__version__} on this machine.\n"
            "Pass --torch-device cpu, or install a build of torch that supports it."
        )
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, on the GPUs that have it
    return str(device)


class LearnerThread:
    def __init__(self, settings: TorchSettings, local_games: int) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.serial = settings.serial
        self._all = settings.threads or min(cores, _MOST_THREADS)
        # A game and the acting that answers it take turns, so together they keep one core busy.
        self._spare = self._all if self.serial else settings.threads or min(max(1, cores - local_games), _MOST_THREADS)
        self.games_are_waiting = False
        self.interrupted = False
        self.busy_seconds = 0.0
        self._threads = 0
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="learner")
        torch.set_num_threads(1)

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        return self._executor.submit(self._run, job)

    def pulse(self) -> None:
        """Called between gradient steps, on the learner's thread."""
        if self.interrupted:
            raise Interrupted
        self._match_threads()

    def close(self) -> None:
        self.interrupted = True
        self._executor.shutdown()

    def _match_threads(self) -> None:
        if (wanted := self._all if self.games_are_waiting else self._spare) != self._threads:
            torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line.
            torch.set_num_threads(wanted)
            self._threads = wanted

    def _run(self, job: Callable[[], Result]) -> Result:
        began = time.monotonic()
        torch.set_flush_denormal(True)  # Adam's moments decay into denormals, which are many times slower.
        self._match_threads()
        try:
            return job()
        finally:
            self.busy_seconds += time.monotonic() - began

"""The learner's thread. Updates and saves run on it one after another, so a save never sees half an update."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import exp, inf
from typing import TypeVar

import torch

from trainer.config.settings import TorchSettings
from trainer.errors import TrainerError
from trainer.learn.learner import Interrupted, Learner
from trainer.learn.torch_threads import set_up_thread
from trainer.run.learner.cpu_budget import Cores

Result = TypeVar("Result")

# Past this, more threads slow down networks of the usual size.
_MOST_THREADS = 8
# How long the games must wait, for each second that they play, before the learner takes their cores. torch's threads
# stall on a shared core, so they need more.
_WAIT_FOR_PART_THREADS, _WAIT_FOR_TORCH_THREADS = 0.1, 1.5
_GAMES_REMEMBERED_S = 0.5


def choose_device(asked: str | None, warn: Callable[[str], None]) -> str:
    """One that was not asked for by name gives way to the CPU if it cannot start."""
    device = torch.device(asked or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cpu":
        return str(device)
    try:
        if (device.index or 0) >= torch.get_device_module(device).device_count():
            raise RuntimeError("there is no such device")
        probe = torch.ones(8, 8, device=device)
        (probe @ probe).sum().item()
    except (RuntimeError, AssertionError) as error:  # A torch without CUDA asserts.
        problem = f"the device {device} is not available to torch {torch.__version__} on this machine: {reason(error)}"
        if asked:
            raise TrainerError(
                f"{problem}.\nPass --torch-device cpu, or install a build of torch that supports it."
            ) from None
        warn(f"{problem}. Training goes on with the CPU.")
        return "cpu"
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, on the GPUs that have it
    return str(device)


def reason(error: BaseException) -> str:
    """torch follows its first sentence with advice for its own developers."""
    return str(error).partition("\n")[0].partition(". ")[0].rstrip(".")


def gpu_advice(device: str) -> str:
    """How to move the learner to a GPU on this machine, with this build of torch."""
    if device != "cpu":
        return ""
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        return f"Or use the GPU, with --torch-device {'cuda' if torch.cuda.is_available() else 'mps'}."
    if sys.platform == "darwin" or torch.version.cuda:
        return ""
    return "This torch has no GPU support: for an NVIDIA card, install a CUDA build from pytorch.org/get-started."


class LearnerThread:
    def __init__(self, settings: TorchSettings, local_games: int, warn: Callable[[str], None]) -> None:
        self.device, self.warn = choose_device(settings.device, warn), warn
        self.is_device_named = settings.device is not None
        self.serial, self._local_games, self._cores = settings.serial, local_games, Cores()
        # The count changes the order of sums, so a repeatable run keeps one.
        self._fixed = settings.threads or (min(self._cores.count, _MOST_THREADS) if self.serial else None)
        self._games_played = self._games_waited = 0.0  # seconds, of late
        self.interrupted = False
        self._threads = 0
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="learner")
        torch.set_num_threads(1)

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        return self._executor.submit(self._run, job)

    def note_games(self, played: float, waited: float) -> None:
        """The seconds since the last note in which the games played, and in which they were held for the learner."""
        kept = exp(-(played + waited) / _GAMES_REMEMBERED_S)
        self._games_played, self._games_waited = kept * self._games_played + played, kept * self._games_waited + waited

    def note_games_ended(self) -> None:
        self._local_games = 0

    def on_progress(self, learner: Learner) -> None:
        """Called between gradient steps, on the learner's thread."""
        if self.interrupted:
            raise Interrupted
        self._match_threads(learner.use_cores(self._allowed(_WAIT_FOR_PART_THREADS)))

    def close(self) -> None:
        self.interrupted = True
        self._executor.shutdown()

    def _allowed(self, longest_wait: float) -> int:
        # A game and the acting that answers it take turns, so together they keep one core busy.
        are_held = self._games_waited > longest_wait * self._games_played
        spare = self._cores.count - (0 if are_held else self._local_games)
        return self._fixed or max(1, min(spare, self._cores.free(), _MOST_THREADS))

    def _match_threads(self, most: float = inf) -> None:
        if (wanted := int(max(1, min(most, self._allowed(_WAIT_FOR_TORCH_THREADS))))) != self._threads:
            set_up_thread(wanted)
            self._threads = wanted

    def _run(self, job: Callable[[], Result]) -> Result:
        self._match_threads()
        return job()

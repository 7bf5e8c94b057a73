"""A run's folder: where each file goes, and who may write there."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from trainer.errors import TrainerError
from trainer.store.files import TEMPORARY, digest

_RESERVED = re.compile(r"(?i)(checkpoints|snapshots|run_logs|rewound|exploits|con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_OWN_SUFFIXES = (".onnx", ".yaml", ".html", ".gif", ".replay", TEMPORARY)
_LONGEST_NAME = 100


def file_name(name: str) -> str:
    """A name from a game as one path component on any system. Ordinary names stay as they are."""

    def escaped(text: str) -> str:
        return "".join(f"%{byte:02X}" for byte in text.encode(errors="replace"))

    safe = re.sub(r'[<>:"/\\|?*%]|^[. ]|[. ]$', lambda found: escaped(found[0]), name)
    safe = "".join(c if c.isprintable() else escaped(c) for c in safe)
    if _RESERVED.fullmatch(safe):
        safe = escaped(safe[0]) + safe[1:]
    if safe.lower().endswith(_OWN_SUFFIXES):
        safe = safe[:-1] + escaped(safe[-1])
    if len(safe.encode()) > _LONGEST_NAME:
        safe = f"{safe.encode()[: _LONGEST_NAME - 20].decode(errors='ignore')}%{digest(safe.encode())[:16]}"
    return safe


def unused_path(path: Path) -> Path:
    return next(p for k in count(1) if not (p := path.with_name(path.name + (f"-{k}" if k > 1 else ""))).exists())


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def find(cls, run: str | Path, results_dir: str | Path = "results") -> "RunFolder":
        """Takes a run's id or its path."""
        folders = [cls(Path(results_dir) / run), cls(Path(run))]
        if found := next((folder for folder in folders if (folder.path / "run_logs").is_dir() or folder.is_used), None):
            return found
        runs = sorted(logs.parent.name for logs in Path(results_dir).glob("*/run_logs"))
        known = (
            f"Runs there: {', '.join(runs[:20])}." if runs else "Give its path, or name its parent with --results-dir."
        )
        raise TrainerError(f'there is no run "{run}" in {results_dir}.\n{known}')

    @property
    def logs(self) -> Path:
        return self.path / "run_logs"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def snapshots(self) -> Path:
        return self.path / "snapshots"

    @property
    def configuration(self) -> Path:
        return self.path / "configuration.yaml"

    @property
    def history(self) -> Path:
        return self.logs / "history.jsonl"

    @property
    def control(self) -> Path:
        return self.logs / "control.json"

    @property
    def is_used(self) -> bool:
        """Whether it holds anything trained. Logs of a start that failed do not count."""
        patterns = ("checkpoints/*/manifest.json", "checkpoints/*/*.safetensors", "*.onnx", "*/*.onnx", "*/*.pt")
        return any(TEMPORARY not in file.parent.name for pattern in patterns for file in self.path.glob(pattern))

    @property
    def is_locked(self) -> bool:
        try:
            with FileLock(self.logs / "lock", timeout=0):
                return False
        except Timeout:
            return True

    def behavior(self, name: str) -> Path:
        return self.path / file_name(name)

    def model(self, behavior: str, step: int | None = None) -> Path:
        if step is None:
            return self.path / f"{file_name(behavior)}.onnx"
        return self.behavior(behavior) / f"{file_name(behavior)}-{step}.onnx"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so a crash never leaves a run locked."""
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.logs / "lock", timeout=0.5)  # `is_locked` holds it for a moment
            lock.acquire()
        except Timeout:
            raise TrainerError(
                f"another trainer is already using {self.path}.\n"
                "Stop it with `trainer stop`, or choose another --run-id."
            ) from None
        except OSError as error:
            raise TrainerError(
                f"cannot write to {self.path}: {error.strerror}.\nChoose another --results-dir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def move_aside(self) -> Path:
        with self.locked():
            target = unused_path(self.path.with_name(f"{self.path.name}.old-{time.strftime('%Y%m%d-%H%M%S')}"))
        # Windows cannot rename a folder that holds an open file, so the lock is let go first.
        return self.path.rename(target)

    def remove_partial_files(self) -> None:
        for pattern in ("*", "*/*", "snapshots/*/*"):
            for path in self.path.glob(pattern + TEMPORARY):
                if path.is_dir():
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    path.unlink(missing_ok=True)

"""Trains trials: one at a time in this process, side by side in processes of their own, or on Ray.

Run as a module, it is such a process.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from trainer.config.loader import settings_from_plain
from trainer.errors import TrainerError
from trainer.observer import Observer
from trainer.run.plan import LaunchOptions, named_code
from trainer.run.start import train
from trainer.worker.connections import Connections

_POLL_S = 0.2

Outcomes = Iterator[tuple[int, str | None]]  # each task's position as it ends, with its error if it failed


class Task(NamedTuple):
    settings: dict[str, Any]  # of a run that resumes
    until: int

    @property
    def folder(self) -> Path:
        return Path(self.settings["checkpoint_settings"]["results_dir"], self.settings["checkpoint_settings"]["run_id"])


def _train(task: Task, stop: threading.Event, observer: Observer, kept: Connections | None = None) -> str | None:
    try:
        settings = settings_from_plain(task.settings).settings
        train(settings, LaunchOptions(allow_code=named_code(settings), pause_at=task.until, kept=kept), stop, observer)
    except TrainerError as error:
        return str(error)
    return None


def in_turn(tasks: Sequence[Task], stop: threading.Event, observer: Observer, kept: Connections | None) -> Outcomes:
    for position, task in enumerate(tasks):
        yield position, _train(task, stop, observer, kept)


def side_by_side(tasks: Sequence[Task], stop: threading.Event, jobs: int) -> Outcomes:
    closed = threading.Event()

    def run(task: Task) -> str | None:
        if stop.is_set() or closed.is_set():
            return None
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            command = [sys.executable, "-m", __name__]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as process:
                assert process.stdin
                process.stdin.write(json.dumps(task).encode() + b"\n")
                process.stdin.flush()
                while process.poll() is None and not closed.is_set() and not stop.wait(_POLL_S):
                    pass
            log.seek(0)
            return (log.read()[-2000:].strip() or "its process was killed") if process.returncode else None

    with ThreadPoolExecutor(jobs) as pool:
        futures = {pool.submit(run, task): position for position, task in enumerate(tasks)}
        try:
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            closed.set()


def _files_in(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _put(files: Mapping[str, bytes], folder: Path) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _on_a_node(task: Task, files: Mapping[str, bytes]) -> tuple[str | None, dict[str, bytes]]:
    """The trial's folder travels with it, so that nodes need share no disk."""
    with tempfile.TemporaryDirectory(prefix="trainer-", ignore_cleanup_errors=True) as results:
        start = task.settings["checkpoint_settings"] | {"results_dir": results}
        task = task._replace(settings=task.settings | {"checkpoint_settings": start})
        _put(files, task.folder)
        return _train(task, threading.Event(), Observer()), _files_in(task.folder)


def on_ray(tasks: Sequence[Task], stop: threading.Event, jobs: int, ray: Any) -> Outcomes:
    remote, waiting, running = ray.remote(num_cpus=1)(_on_a_node), list(enumerate(tasks)), dict[Any, int]()
    try:
        while (waiting or running) and not stop.is_set():
            while waiting and len(running) < jobs:
                position, task = waiting.pop(0)
                running[remote.remote(task, _files_in(task.folder))] = position
            for done in ray.wait(list(running), timeout=_POLL_S)[0]:
                position = running.pop(done)
                try:
                    error, files = ray.get(done)
                except ray.exceptions.RayError as failure:
                    error = str(failure)
                if error is None:
                    shutil.rmtree(tasks[position].folder, ignore_errors=True)
                    _put(files, tasks[position].folder)
                yield position, error
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)


def _main() -> None:
    """Saves and ends when its standard input closes, as it does however the search ends."""
    from trainer.run.interrupts import stop_on_signals

    task = Task(*json.loads(sys.stdin.buffer.readline()))
    with stop_on_signals(Observer()) as stop:

        def watch() -> None:
            with suppress(OSError):
                os.read(sys.stdin.fileno(), 1)
            stop.set()

        threading.Thread(target=watch, daemon=True).start()
        error = _train(task, stop, Observer())
    sys.exit(error or ("it was stopped" if stop.is_set() else 0))


if __name__ == "__main__":
    _main()

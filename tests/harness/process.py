"""The `trainer` command as a real process. It is forked from a server that has torch loaded, to start quickly."""

import json
import multiprocessing
import os
import re
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_S = 120

_forking = "forkserver" in multiprocessing.get_all_start_methods()
_context = multiprocessing.get_context("forkserver" if _forking else "spawn")


def preload():
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if _forking:
        modules = ("run.control", "jobs.playback", "jobs.evaluate", "cli.display")
        _context.set_forkserver_preload(["pytest", *(f"trainer.{name}" for name in modules)])


def _main(folder, log, arguments, prepare):
    os.chdir(folder)
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(log + suffix, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.stdout, sys.stderr = (open(d, "w", buffering=1, encoding="utf-8", closefd=False) for d in (1, 2))  # noqa: SIM115
    sys.argv = ["trainer", *arguments]
    if prepare:
        prepare()
    from trainer.cli.main import main

    main()


def eventually(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)
    return result


class Process:
    def __init__(self, folder, log, arguments, prepare=None):
        """`prepare` runs in the process first, to plant a fault."""
        self._log = str(log)
        self._process = _context.Process(target=_main, args=(folder, self._log, list(map(str, arguments)), prepare))
        self._process.start()
        self.pid = self._process.pid

    def _read(self, suffix):
        path = Path(self._log + suffix)
        return path.read_text(encoding="utf-8") if path.exists() else ""

    @property
    def stdout(self):
        return self._read(".out")

    @property
    def output(self):
        """Both streams, with each run of white space as one blank."""
        return " ".join((self.stdout + self._read(".err")).split())

    @property
    def alive(self):
        return self._process.is_alive()

    @property
    def port(self):
        return int(self.says(r"Listening on port (\d+)")[1])

    def says(self, pattern):
        eventually(lambda: not self.alive or re.search(pattern, self.output), pattern)
        found = re.search(pattern, self.output)
        assert found, f"{pattern!r} is not in: {self.output}"
        return found

    def exit_code(self, patience=PATIENCE_S):
        self._process.join(patience)
        assert not self.alive, f"still running: {self.output}"
        return self._process.exitcode

    def succeeds(self):
        assert self.exit_code() == 0, self.output
        return self

    def fails(self, *phrases):
        assert self.exit_code() == 1, self.output
        assert "Traceback" not in self.output
        for phrase in phrases:
            assert phrase in self.output
        return self

    def json(self):
        return json.loads(self.succeeds().stdout)

    def signal(self, number):
        os.kill(self.pid, number)

    def stop(self):
        self._process.terminate()
        return self.succeeds()

    def kill(self):
        self._process.kill()
        self._process.join()

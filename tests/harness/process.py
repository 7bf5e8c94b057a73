"""The `trainer` command as a real process. Where it can be, it is forked from a server that has torch loaded."""

import importlib.util
import json
import multiprocessing
import os
import re
import signal
import sys
import time
from pathlib import Path

import psutil

from tests.harness import windows

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_S = 120
PRELOADED = ("trainer.run.service.server", "trainer.jobs.matches.session", "trainer.jobs.eval", "trainer.cli.display")

_forking = "forkserver" in multiprocessing.get_all_start_methods()
_context = multiprocessing.get_context("forkserver" if _forking else "spawn")


def preload(modules=PRELOADED):
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ["PYTHONPATH"] = str(ROOT)  # Players must run this checkout too, whichever one is installed.
    for name in modules:
        if not importlib.util.find_spec(name):  # The server would pass over it, and every test would start slowly.
            raise ModuleNotFoundError(f"cannot preload {name}. Correct PRELOADED in {__file__}.")
    if _forking:
        _context.set_forkserver_preload(["pytest", *modules])
    else:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each process would compile torch anew.


def _main(folder, log, arguments, prepare):
    os.chdir(folder)
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        with open(log + suffix, "ab") as file:
            os.dup2(file.fileno(), descriptor)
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
        """On Windows, SIGINT is Ctrl+C and SIGTERM is Ctrl+Break."""
        if sys.platform == "win32":
            event = {signal.SIGINT: windows.CTRL_C, signal.SIGTERM: windows.CTRL_BREAK}[number]
            windows.send_console_event(self.pid, event)
        else:
            os.kill(self.pid, number)

    def stop(self):
        if self.alive:
            self.signal(signal.SIGTERM)
        return self.succeeds()

    def kill(self):
        self._process.kill()
        self._process.join()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True

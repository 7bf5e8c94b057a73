"""Serves a run's report on loopback while it trains."""

import json
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import inf
from typing import Any

from trainer.errors import TrainerError
from trainer.report.content import Status, report_content
from trainer.report.curves import RunCurves
from trainer.report.page import page
from trainer.store.checkpoints import readable_checkpoints
from trainer.store.folder import RunFolder

# An open page asks every 3 s. One that has not asked for longer than this is closed, or in the background.
_PAGE_SILENCE_S = 5.0
_STARTING = {"state": "waiting", "behaviors": {}, "time": {}}


class _Server(ThreadingHTTPServer):
    allow_reuse_address = sys.platform != "win32"  # There it would let two servers share a port.


def _usual_port(folder: RunFolder) -> int:
    """The one that the run had last, so that an open page follows a resume. Before that, one that follows its path."""
    stored = next((c.manifest.status.get("dashboard_port") for c in readable_checkpoints(folder)), None)
    return int(stored or 20_000 + zlib.crc32(bytes(folder.path.absolute())) % 10_000)


@contextmanager
def serve_dashboard(folder: RunFolder, port: int, status: Callable[[], Status | None]) -> Iterator[int]:
    """Yields the port. At the end it waits for an open page to fetch the last state."""
    history, lock = RunCurves(folder.path.name, folder), threading.Lock()
    asked_at, saw_the_end = -inf, threading.Event()

    def content() -> dict[str, Any]:
        nonlocal asked_at
        with lock:
            asked_at = time.monotonic()
            return report_content([(history, status() or _STARTING)])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # A web page can point its own name at 127.0.0.1, and would then be allowed to read the answer.
            if self.headers.get("Host", "").rsplit(":", 1)[0] not in ("localhost", "127.0.0.1"):
                self.send_error(HTTPStatus.FORBIDDEN)
            elif self.path == "/":
                self._send("text/html; charset=utf-8", page(content(), live=True))
            elif self.path == "/content.json":
                self._send("application/json", json.dumps(shown := content()))
                if shown["is_over"]:
                    saw_the_end.set()
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def _send(self, kind: str, text: str) -> None:
            with suppress(ConnectionError):
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", kind)
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, format: str, *args: Any) -> None:
            """The terminal belongs to the run."""

    try:
        server = _Server(("127.0.0.1", port or _usual_port(folder)), Handler)
    except OSError as error:
        if port:
            raise TrainerError(
                f"the dashboard cannot use port {port}: {error.strerror}. Change --dashboard-port."
            ) from None
        server = _Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, name="dashboard", daemon=True).start()
    try:
        yield server.server_port
    finally:
        saw_the_end.wait(max(0.0, asked_at + _PAGE_SILENCE_S - time.monotonic()))
        server.shutdown()
        server.server_close()

"""Turns signals into a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from trainer.run.observer import Observer


@contextmanager
def stop_on_signals(observer: Observer) -> Iterator[threading.Event]:
    """Ctrl+C and SIGTERM only ask the loop to stop, so a second one cannot land in the middle of a save."""
    stop = threading.Event()
    names = ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # Under nohup a hang-up is meant to be ignored.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if stop.is_set() and observer.exits_after_run else handler)

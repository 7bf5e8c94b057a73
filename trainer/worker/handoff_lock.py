"""Lets other threads do a thread's work while that thread waits."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class HandoffLock:
    """Its maker holds it, except within `released`. A borrower's failure is raised in the maker."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()
        self._failure: Exception | None = None

    @contextmanager
    def released(self) -> Iterator[None]:
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
        if self._failure:
            raise self._failure

    def try_run(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """The task's result, or None if it could not be done."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            return None if self._failure else task(*arguments)
        except Exception as failure:
            self._failure = failure
            return None
        finally:
            self._lock.release()

"""A transport with one thread for all ports, which polls gRPC's completion queue.

grpcio's server passes each call between two Python threads three times, and each pass may wait for the interpreter or
for a core that the learner holds. The queue is in grpcio's private layer, so `open_transport` tries it first.
"""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import grpc

from trainer.unity.transport import (
    CALLS_PER_PORT,
    GRACE_S,
    METHOD,
    OPTIONS,
    SERVICE,
    Call,
    CannotListen,
    OnCall,
    ThreadedTransport,
    Transport,
)

_PATH = f"/{SERVICE}/{METHOD}".encode()
_ARGUMENTS = tuple((name.encode(), value) for name, value in OPTIONS)
_SHUT_DOWN = object()


class _Accepting(NamedTuple):
    server: Any
    port: int


class _Receiving(NamedTuple):
    number: int
    port: int
    peer: str


class PolledTransport:
    def __init__(self, on_call: OnCall) -> None:
        """Raises ImportError, AttributeError or TypeError if grpcio's private layer has changed."""
        from grpc._cython import cygrpc

        self._core, self._on_call, self._queue = cygrpc, on_call, cygrpc.CompletionQueue()
        self._calls: dict[int, Any] = {}  # those without a reply; a server cannot stop while one is held
        self._numbers = count()
        self._receiving = 0
        self._closing, self._closing_lock = False, threading.Lock()
        # A reply and a server with no port try out the layer before a game depends on it.
        self._ending(grpc.StatusCode.OK, b"")
        self._servers = [self._new_server()]
        self._servers[0].start()
        self._accept(_Accepting(self._servers[0], 0))
        self._thread = threading.Thread(target=self._poll, name="games", daemon=True)
        self._thread.start()

    def listen(self, hosts: Sequence[str], port: int) -> int:
        self._servers.append(server := self._new_server())
        try:
            for host in hosts:
                address = f"{host}:{port}"
                if not (port := server.add_http2_port(address.encode())):
                    raise CannotListen(address)
        finally:
            server.start()  # A server that was never started keeps the ports that it did get.
        self._accept(_Accepting(server, port))
        return port

    def close(self) -> None:
        with self._closing_lock:
            if self._closing:
                return
            self._closing = True
        for server in self._servers:
            server.shutdown(self._queue, _SHUT_DOWN)
        self._thread.join(GRACE_S)
        for server in self._servers:
            server.cancel_all_calls()
        self._calls.clear()
        self._thread.join()
        for server in self._servers:
            server.destroy()

    def _new_server(self) -> Any:
        server = self._core.Server(_ARGUMENTS, False)
        server.register_completion_queue(self._queue)
        return server

    def _accept(self, tag: _Accepting) -> None:
        with self._closing_lock:
            if not self._closing:
                tag.server.request_call(self._queue, self._queue, tag)

    def _poll(self) -> None:
        stopped = 0
        while stopped < len(self._servers):
            event = self._queue.poll()
            tag = event.tag
            if isinstance(tag, _Accepting) and event.success:
                self._receive(event.call, event.call_details.method, tag.port)
                self._accept(tag)
            elif isinstance(tag, _Receiving):
                self._receiving -= 1
                if (data := event.batch_operations[0].message()) is None:
                    self._end(tag.number, grpc.StatusCode.UNIMPLEMENTED, None)
                else:
                    self._on_call(Call(tag.port, tag.peer, data, partial(self._end, tag.number, grpc.StatusCode.OK)))
            stopped += tag is _SHUT_DOWN
            del event  # It holds its call.

    def _receive(self, call: Any, path: bytes, port: int) -> None:
        self._calls[number := next(self._numbers)] = call
        if path != _PATH:
            self._end(number, grpc.StatusCode.UNIMPLEMENTED, None)
        elif self._receiving >= CALLS_PER_PORT * (len(self._servers) - 1):
            self._end(number, grpc.StatusCode.RESOURCE_EXHAUSTED, None)
        else:
            self._receiving += 1
            tag = _Receiving(number, port, call.peer().decode())
            call.start_server_batch((self._core.ReceiveMessageOperation(0),), tag)

    def _end(self, number: int, status: grpc.StatusCode, reply: bytes | None) -> None:
        if (call := self._calls.pop(number, None)) is not None:
            call.start_server_batch(self._ending(status, reply), None)

    def _ending(self, status: grpc.StatusCode, reply: bytes | None) -> list[Any]:
        core = self._core
        return [
            core.SendInitialMetadataOperation(None, 0),
            *([] if reply is None else [core.SendMessageOperation(reply, 0)]),
            core.SendStatusFromServerOperation(None, status.value[0], b"", 0),
            core.ReceiveCloseOnServerOperation(0),
        ]


def open_transport(on_call: OnCall) -> Transport:
    try:
        return PolledTransport(on_call)
    except (ImportError, AttributeError, TypeError):
        return ThreadedTransport(on_call)

"""Carries the calls of one unary gRPC method as bytes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple, Protocol

import grpc

from trainer.unity import limits
from trainer.unity.generated import unity_pb2

SERVICE, METHOD = unity_pb2.DESCRIPTOR.services_by_name["UnityToExternalProto"].full_name, "Exchange"
CALLS_PER_PORT = limits.GAMES_PER_PORT + 1
GRACE_S = 0.5
OPTIONS = (
    ("grpc.so_reuseport", 0),
    # A wide fixed window, so that no step waits for flow control or pays for bandwidth probes.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2**24),
    ("grpc.http2.max_frame_size", 2**24 - 1),
    # Above our own limit, so that an oversized message reaches the code that can explain the refusal.
    ("grpc.max_receive_message_length", 4 * limits.MESSAGE_BYTES),
)


class Call(NamedTuple):
    port: int
    peer: str
    data: bytes
    reply: Callable[[bytes], None]  # from any thread, and only the first counts


OnCall = Callable[[Call], None]  # It must not raise.


class CannotListen(Exception):
    """Holds the address."""


class Transport(Protocol):
    def listen(self, hosts: Sequence[str], port: int) -> int:
        """Returns the port, which is a free one in place of 0."""

    def close(self) -> None:
        """Calls that are under way get a moment to finish."""


class ThreadedTransport:
    """grpcio's own server, on which each call holds a thread until its reply."""

    def __init__(self, on_call: OnCall) -> None:
        self._on_call = on_call
        self._servers: list[grpc.Server] = []

    def listen(self, hosts: Sequence[str], port: int) -> int:
        def exchange(data: bytes, context: grpc.ServicerContext) -> bytes:
            replies: SimpleQueue[bytes] = SimpleQueue()
            self._on_call(Call(port, context.peer(), data, replies.put))
            return replies.get()

        service = grpc.method_handlers_generic_handler(SERVICE, {METHOD: grpc.unary_unary_rpc_method_handler(exchange)})
        server = grpc.server(ThreadPoolExecutor(CALLS_PER_PORT, thread_name_prefix="game"), [service], None, OPTIONS)
        self._servers.append(server)
        try:
            for host in hosts:
                port = server.add_insecure_port(f"{host}:{port}")
        except RuntimeError:
            raise CannotListen(f"{host}:{port}") from None
        finally:
            server.start()  # A server that was never started keeps the ports that it did get.
        return port

    def close(self) -> None:
        for stopped in [server.stop(GRACE_S) for server in self._servers]:
            stopped.wait()

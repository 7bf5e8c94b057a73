"""Calls the control service of a live run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from trainer.errors import TrainerError
from trainer.store.folder import RunFolder
from trainer.unity.generated import control_pb2

SERVICE = control_pb2.DESCRIPTOR.services_by_name["Control"]


class NotLive(TrainerError):
    pass


def token_file(folder: RunFolder) -> Path:
    return folder.logs / "token"


@dataclass(frozen=True)
class LiveRun:
    name: str
    address: str
    token: str
    certificate: Path | None

    @classmethod
    def of(cls, folder: RunFolder) -> "LiveRun":
        try:
            where, token = json.loads(folder.control.read_bytes()), token_file(folder).read_text()
            # A killed run leaves its address behind, and another program may have that port by now.
            if not folder.is_locked:
                raise FileNotFoundError
            return cls(str(folder.path), where["address"], token, where["certificate"] and Path(where["certificate"]))
        except PermissionError:
            raise NotLive(
                f"only the user who started {folder.path} may read its token. Run this as that user."
            ) from None
        except (OSError, ValueError, KeyError):
            raise NotLive(f"{folder.path} is not running. Start it with `trainer serve --resume`.") from None

    def call(self, method: str, timeout: float | None = None, **fields: Any) -> Any:
        with self._stub(method, fields) as (stub, request):
            return stub(request, timeout=timeout, metadata=[("authorization", f"Bearer {self.token}")])

    def watch(self) -> Iterator[dict[str, Any]]:
        with self._stub("WatchStatus", {}) as (stub, request):
            for status in stub(request, metadata=[("authorization", f"Bearer {self.token}")]):
                yield json.loads(status.json)

    @contextmanager
    def _stub(self, name: str, fields: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
        method = SERVICE.methods_by_name[name]
        request, reply = (getattr(control_pb2, message.name) for message in (method.input_type, method.output_type))
        try:
            with self.channel() as channel:
                kind = channel.unary_stream if method.server_streaming else channel.unary_unary
                yield (
                    kind(f"/{SERVICE.full_name}/{name}", request.SerializeToString, reply.FromString),
                    request(**fields),
                )
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise NotLive(f"{self.name} does not answer on {self.address}: {error.details()}") from None
            raise TrainerError(error.details()) from None

    def channel(self) -> grpc.Channel:
        options = [("grpc.enable_http_proxy", 0)]
        if self.certificate is None:
            return grpc.insecure_channel(self.address, options)
        try:
            return grpc.secure_channel(
                self.address, grpc.ssl_channel_credentials(self.certificate.read_bytes()), options
            )
        except OSError as error:
            raise TrainerError(f"cannot read the certificate {self.certificate}: {error.strerror}.") from None

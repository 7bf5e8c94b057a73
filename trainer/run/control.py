"""The control service of a live run."""

import hmac
import json
import os
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from trainer.errors import TrainerError
from trainer.run.control_client import SERVICE, token_file
from trainer.run.plan import Service
from trainer.run.training import Training
from trainer.store.checkpoints import Checkpoint
from trainer.unity.generated import control_pb2 as api
from trainer.unity.server import bracketed

_THREADS = 32


class Control:
    """A method for each call in control.proto. They run on gRPC's threads, and hand changes to the loop."""

    def __init__(self, training: Training) -> None:
        self.training = training
        self.closed = Event()

    def GetStatus(self, request: api.GetStatusRequest) -> api.Status:
        status = self.training.status
        names = api.BehaviorStatus.DESCRIPTOR.fields_by_name
        behaviors = {
            b: api.BehaviorStatus(**{name: own[name] for name in names}) for b, own in status["behaviors"].items()
        }
        head = {name: status[name] for name in ("run", "state", "games")}
        return api.Status(**head, behaviors=behaviors, json=json.dumps(status))

    def WatchStatus(self, request: api.WatchStatusRequest) -> Iterator[api.Status]:
        interval = min(60.0, request.interval_seconds) if request.interval_seconds > 0 else 1.0
        yield self.GetStatus(api.GetStatusRequest())
        while not self.closed.is_set():
            self.closed.wait(max(0.05, interval))
            yield self.GetStatus(api.GetStatusRequest())

    def Save(self, request: api.SaveRequest) -> api.SaveReply:
        checkpoint, steps = self._save(final_models=False)
        return api.SaveReply(checkpoint=str(checkpoint.path), steps=steps)

    def Export(self, request: api.ExportRequest) -> api.ExportReply:
        _, steps = self._save(final_models=True)
        folder = self.training.plan.folder
        if not all(folder.model(name, step).exists() for name, step in steps.items()):
            raise TrainerError("the run was saved, but its export failed. The trainer's log says why.")
        return api.ExportReply(models={name: str(folder.model(name)) for name in steps}, steps=steps)

    def Pause(self, request: api.PauseRequest) -> api.PauseReply:
        self._do(lambda: setattr(self.training, "paused", True))
        return api.PauseReply()

    def Unpause(self, request: api.UnpauseRequest) -> api.UnpauseReply:
        self._do(lambda: setattr(self.training, "paused", False))
        return api.UnpauseReply()

    def Stop(self, request: api.StopRequest) -> api.StopReply:
        self.training.stop.set()
        return api.StopReply()

    def SetParameter(self, request: api.SetParameterRequest) -> api.SetParameterReply:
        def pin() -> None:
            self.training.curriculum.pin(request.name, request.value)
            self.training.progress.send_parameters()
            self.training.observer.notice(f"{request.name} was set to {request.value:g}.")

        self._do(pin)
        return api.SetParameterReply()

    def PinOpponent(self, request: api.PinOpponentRequest) -> api.PinOpponentReply:
        self._do(lambda: self.training.league.pin(request.behavior or None, request.model, request.share))
        return api.PinOpponentReply()

    def _save(self, final_models: bool) -> tuple[Checkpoint, dict[str, int]]:
        checkpoint = self._result(self._do(lambda: self.training.save(self.training.roster.main, final_models)))
        return checkpoint, {name: entry.step for name, entry in checkpoint.manifest.behaviors.items()}

    def _do(self, task: Callable[[], Any]) -> Any:
        return self._result(self.training.errand(task))

    def _result(self, future: Future[Any]) -> Any:
        while not wait([future], timeout=0.1).done:
            if self.closed.is_set():
                raise TrainerError("the run has ended.")
        return future.result()


def _handlers(control: Control, token: str) -> grpc.GenericRpcHandler:
    def guarded(method: Callable[[Any], Any]) -> Callable[[Any, grpc.ServicerContext], Any]:
        def call(request: Any, context: grpc.ServicerContext) -> Any:
            given = dict(context.invocation_metadata()).get("authorization", "")
            if not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "send the run's token, from run_logs/token")
            try:
                return method(request)
            except TrainerError as error:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))

        return call

    handlers = {}
    for method in SERVICE.methods:
        kind = grpc.unary_stream_rpc_method_handler if method.server_streaming else grpc.unary_unary_rpc_method_handler
        request, reply = (getattr(api, message.name) for message in (method.input_type, method.output_type))
        handlers[method.name] = kind(
            guarded(getattr(control, method.name)), request.FromString, reply.SerializeToString
        )
    return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)


def _listen(server: grpc.Server, service: Service) -> int:
    address = f"{bracketed(service.control_host)}:{service.control_port}"
    try:
        if service.tls_cert and service.tls_key:
            credentials = grpc.ssl_server_credentials([(service.tls_key.read_bytes(), service.tls_cert.read_bytes())])
            return int(server.add_secure_port(address, credentials))
        return int(server.add_insecure_port(address))
    except (OSError, RuntimeError) as error:
        raise TrainerError(
            f"the control service cannot listen on {address}: {error}\n"
            "Check --control-host and --control-port, and that --tls-cert and --tls-key are a matching PEM pair."
        ) from None


def _write_private(path: Path, text: str) -> None:
    path.unlink(missing_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)


@contextmanager
def serve_control(training: Training) -> Iterator[None]:
    """Health checks and reflection need no token: probes cannot send one, and neither tells anything about the run."""
    service, folder = training.plan.service, training.plan.folder
    control, token = Control(training), secrets.token_urlsafe(32)
    threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="control")
    server = grpc.server(threads, [_handlers(control, token)], options=[("grpc.so_reuseport", 0)])
    probes = health.HealthServicer()
    probes.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(probes, server)
    reflection.enable_server_reflection([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    port = _listen(server, service)
    server.start()
    host = "localhost" if service.control_host in ("0.0.0.0", "::", "[::]") else bracketed(service.control_host)
    certificate = str(service.tls_cert.absolute()) if service.tls_cert and service.tls_key else None
    try:
        try:
            _write_private(token_file(folder), token)
            _write_private(folder.control, json.dumps({"address": f"{host}:{port}", "certificate": certificate}))
        except OSError as error:
            raise TrainerError(f"cannot write to {folder.logs}: {error.strerror}. Free some space.") from None
        yield
    finally:
        control.closed.set()
        probes.enter_graceful_shutdown()
        server.stop(1.0).wait()
        for path in (folder.control, token_file(folder)):
            with suppress(OSError):
                path.unlink()

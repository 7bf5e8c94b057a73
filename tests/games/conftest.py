from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from trainer.unity.generated import unity_pb2 as wire


class ScriptedTrainer:
    """Shakes hands, gives the listed answers to the calls that follow, and then says stop."""

    def __init__(self):
        self.requests = []
        self.answers = [wire.Answer(command=wire.RESET)]
        self.welcome = wire.Welcome(seed=7, communication_version="1.5.0", num_areas=1)
        handler = grpc.unary_unary_rpc_method_handler(
            self._exchange, wire.Message.FromString, wire.Message.SerializeToString
        )
        service = grpc.method_handlers_generic_handler(
            "communicator_objects.UnityToExternalProto", {"Exchange": handler}
        )
        self.server = grpc.server(ThreadPoolExecutor(1), [service])
        self.port = self.server.add_insecure_port("127.0.0.1:0")
        self.server.start()

    @property
    def steps(self):
        return [request.from_game.step for request in self.requests if request.from_game.HasField("step")]

    def _exchange(self, request, context):
        self.requests.append(request)
        if len(self.requests) == 1 and self.welcome is not None:
            return wire.Message(header={"status": 200}, to_game={"welcome": self.welcome})
        if not self.answers or self.welcome is None:
            return wire.Message(header={"status": 400})
        answer = self.answers.pop(0)
        if answer == "crash":
            context.abort(grpc.StatusCode.UNAVAILABLE, "gone")
        return wire.Message(header={"status": 200}, to_game={"answer": answer})


@pytest.fixture
def trainer():
    scripted = ScriptedTrainer()
    yield scripted
    scripted.server.stop(0).wait()

"""Runs an actor's forward pass on plain arrays of weights: in onnxruntime, or in torch on a GPU."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol

import numpy as np
import onnx
from onnxruntime import InferenceSession

from trainer.onnx_session import open_session, with_constants
from trainer.spec import PolicySpec, Weights, as_floats

# (observations, memory) -> (heads, new memory)
Network = Callable[[Sequence[np.ndarray], np.ndarray], tuple[np.ndarray, np.ndarray]]


class Backend(Protocol):
    def load(self, weights: Weights) -> Network: ...


class OnnxBackend:
    """One session per behaviour takes weights as inputs, so a new version or a ghost costs nothing to load.

    Convolutions are the exception: they run about 1.7 times as fast on constant weights, so each version that plays
    gets a session of its own.
    """

    def __init__(self, graph: bytes, threads: int = 1) -> None:
        self.graph, self.threads, self.session = graph, threads, open_session(graph, threads)
        self.inputs = [graph_input.name for graph_input in self.session.get_inputs()]
        self.sensors = [name for name in self.inputs if name.startswith("obs_")]
        self.outputs = [output.name for output in self.session.get_outputs()]
        self.convolves = any(node.op_type == "Conv" for node in onnx.load_model_from_string(graph).graph.node)

    def load(self, weights: Weights) -> Network:
        used = {name: weights[name] for name in self.inputs if name in weights}
        fed = {} if self.convolves else used

        @cache
        def session() -> InferenceSession:
            return open_session(with_constants(self.graph, used), self.threads) if self.convolves else self.session

        def network(observations: Sequence[np.ndarray], memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            feed = dict(zip(self.sensors, map(as_floats, observations), strict=True), **fed)
            if not memory.shape[1]:
                return session().run(self.outputs, feed)[0], memory
            heads, memory = session().run(self.outputs, feed | {"memory_in": memory})
            return heads, memory

        return network


class TorchBackend:
    def __init__(self, spec: PolicySpec, device: str) -> None:
        from trainer.nets.actor import Actor  # Workers that act on the CPU never import torch.

        self.device, self.actor = device, Actor(spec).to(device)

    def load(self, weights: Weights) -> Network:
        import torch

        from trainer.nets.actor import float_tensor

        resident = {name: torch.tensor(values, device=self.device) for name, values in weights.items()}

        @torch.inference_mode()
        def network(observations: Sequence[np.ndarray], memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            *obs, state = (float_tensor(torch.tensor(x, device=self.device)) for x in (*observations, memory))
            heads, state = torch.func.functional_call(self.actor, resident, (obs, state))
            return heads.cpu().numpy(), state.cpu().numpy()

        return network


def fastest(backends: Sequence[Backend], spec: PolicySpec, weights: Weights, rows: int) -> Backend:
    """A GPU wins on large networks and loses on small ones, and only a trial tells which this is.

    A first call opens sessions and loads kernels, so each is judged by its quickest.
    """
    observations = [np.zeros((rows, *sensor.shape), np.float32) for sensor in spec.sensors]
    memory = np.zeros((rows, spec.network.memory_size), np.float32)

    def seconds(backend: Backend) -> float:
        network, times = backend.load(weights), []
        for _ in range(5):
            began = time.perf_counter()
            network(observations, memory)
            times.append(time.perf_counter() - began)
        return min(times)

    return min(backends, key=seconds)

"""Runs an actor's forward pass on plain arrays of weights: in onnxruntime, or in torch on a GPU."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol
from weakref import WeakSet

import numpy as np
from onnxruntime import InferenceSession

from trainer.onnx_session import open_session, with_constants
from trainer.spec import PolicySpec, Weights, as_floats

# (observations, memory) -> (heads, new memory)
Network = Callable[[Sequence[np.ndarray], np.ndarray], tuple[np.ndarray, np.ndarray]]

# Opening a version's session costs about what it saves in this many passes.
_PASSES_BEFORE_SESSION = 64
# It is closed when the version has sat out this many, so that memory does not grow with the pool.
_IDLE_PASSES = 500


class Backend(Protocol):
    def load(self, weights: Weights, is_lasting: bool = False) -> Network:
        """A lasting version is made ready at once for many passes."""


@dataclass(eq=False)
class _Version:
    weights: Weights
    session: InferenceSession | None = None
    passes: int = 0
    last_pass: int = 0


class OnnxBackend:
    """One session per behaviour takes weights as inputs, so a new version or a ghost costs nothing to load.

    A pass is about 1.5 times as fast on constant weights, so a version that keeps playing gets a session of its own.
    """

    def __init__(self, graph: bytes, threads: int = 1) -> None:
        self.graph, self.threads, self.session = graph, threads, open_session(graph, threads)
        self.inputs = [graph_input.name for graph_input in self.session.get_inputs()]
        self.sensors = [name for name in self.inputs if name.startswith("obs_")]
        self.outputs = [output.name for output in self.session.get_outputs()]
        self._with_sessions = WeakSet[_Version]()
        self._passes = 0

    def load(self, weights: Weights, is_lasting: bool = False) -> Network:
        used = {name: weights[name] for name in self.inputs if name in weights}
        return partial(self._run, _Version(used, passes=_PASSES_BEFORE_SESSION if is_lasting else 0))

    def _run(
        self, version: _Version, observations: Sequence[np.ndarray], memory: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        self._count_pass(version)
        session, fed = (version.session, {}) if version.session else (self.session, version.weights)
        feed = dict(zip(self.sensors, map(as_floats, observations), strict=True), **fed)
        if not memory.shape[1]:
            return session.run(self.outputs, feed)[0], memory
        heads, memory = session.run(self.outputs, feed | {"memory_in": memory})
        return heads, memory

    def _count_pass(self, version: _Version) -> None:
        self._passes += 1
        version.passes, version.last_pass = version.passes + 1, self._passes
        if version.session is None and version.passes > _PASSES_BEFORE_SESSION:
            for other in self._with_sessions:
                if self._passes - other.last_pass > _IDLE_PASSES:
                    other.session = None
            version.session = open_session(with_constants(self.graph, version.weights), self.threads, arena=False)
            self._with_sessions.add(version)


class TorchBackend:
    def __init__(self, spec: PolicySpec, device: str) -> None:
        from trainer.nets.actor import Actor  # Workers that act on the CPU never import torch.

        self.device, self.actor = device, Actor(spec).to(device)

    def load(self, weights: Weights, is_lasting: bool = False) -> Network:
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
        network, times = backend.load(weights, is_lasting=True), []
        for _ in range(5):
            began = time.perf_counter()
            network(observations, memory)
            times.append(time.perf_counter() - began)
        return min(times)

    return min(backends, key=seconds)

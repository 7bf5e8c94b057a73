"""Runs an actor's forward pass on plain arrays of weights, in onnxruntime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakSet

import numpy as np
from onnxruntime import InferenceSession

from trainer.onnx_session import open_session, with_constants
from trainer.spec import Weights, as_floats

# (observations, memory) -> (heads, new memory)
Network = Callable[[Sequence[np.ndarray], np.ndarray], tuple[np.ndarray, np.ndarray]]

# Opening a version's session costs about what it saves in this many passes.
_PASSES_BEFORE_SESSION = 64
# It is closed when the version has sat out this many, so that memory does not grow with the pool.
_IDLE_PASSES = 500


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

    def load(self, weights: Weights) -> Network:
        used = {name: weights[name] for name in self.inputs if name in weights}
        return partial(self._run, _Version(used))

    def _run(
        self, version: _Version, observations: Sequence[np.ndarray], memory: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        self._count_pass(version)
        session, fed = (version.session, {}) if version.session else (self.session, version.weights)
        feed = dict(zip(self.sensors, map(as_floats, observations), strict=True), **fed)
        if not memory.shape[1]:
            return session.run(self.outputs, feed)[0], memory
        heads, *new_memory = session.run(self.outputs, feed | {"memory_in": memory})
        return heads, new_memory[0] if new_memory else memory

    def _count_pass(self, version: _Version) -> None:
        self._passes += 1
        version.passes, version.last_pass = version.passes + 1, self._passes
        if version.session is None and version.passes > _PASSES_BEFORE_SESSION:
            for other in self._with_sessions:
                if self._passes - other.last_pass > _IDLE_PASSES:
                    other.session = None
            version.session = open_session(with_constants(self.graph, version.weights), self.threads, arena=False)
            self._with_sessions.add(version)

"""Turns traces into sessions of onnxruntime, and runs them in place of the computations that they came from."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from math import prod

import numpy as np
import torch
from onnxruntime import InferenceSession, OrtValue
from torch import Tensor

from trainer.errors import TrainerError
from trainer.learn.rewards.base import Stats
from trainer.learn.tracing.operators import TRANSLATIONS, Builder, Untraceable, Value, onnx_type
from trainer.learn.tracing.recorder import Recorder, Trace
from trainer.onnx_session import open_session

Gradients = tuple[Sequence[Tensor], Mapping[str, Tensor | float]]  # with the statistics of their loss
Computed = tuple[Sequence[Tensor], Stats]  # the same, as torch gives them

# A loss gains and loses terms as a run goes on, and a minibatch is cut into as many parts as there are free cores.
_KEPT_SESSIONS = 16
_RESULTS = "results"


class Program:
    """A session that reads the recorded tensors where they lie, and writes all results into one array of its own."""

    def __init__(
        self, session: InferenceSession, recorder: Recorder, gradients: Sequence[Tensor], stats: Stats
    ) -> None:
        self._session, self._binding, self._recorded = session, session.io_binding(), recorder.arrays
        self._varying, self._tags = recorder.varying, list(stats)
        sizes = [gradient.numel() for gradient in gradients]
        self._results = np.zeros(sum(sizes) + len(stats), np.float32)
        *flat, self._stats = torch.from_numpy(self._results).split([*sizes, len(stats)])
        self._gradients = [values.view(like.shape) for values, like in zip(flat, gradients, strict=True)]
        for name in (value.name for value in session.get_inputs()):
            self._binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(self._recorded[name]))
        self._binding.bind_ortvalue_output(_RESULTS, OrtValue.ortvalue_from_numpy(self._results))

    def load(self, varying: Sequence[Tensor]) -> None:
        for own, given in zip(self._varying, varying, strict=True):
            own[...] = given.numpy()

    def run(self) -> "Program":
        """Any thread may call it, and holds the interpreter's lock for a moment only."""
        self._session.run_with_iobinding(self._binding)
        return self

    def add(self, other: "Program") -> "Program":
        """Adds another's results to its own."""
        self._results += other._results
        return self

    def results(self) -> Gradients:
        """The gradients hold only until the next run."""
        return self._gradients, dict(zip(self._tags, self._stats.tolist(), strict=True))


def _session_of(trace: Trace) -> InferenceSession:
    builder = Builder()

    def is_empty(value: Value) -> bool:
        """An agent without continuous actions, say, has empty tensors for them. Few ONNX operators take those well."""
        return not prod(value.shape)

    for value in trace.inputs:
        if not is_empty(value):
            builder.names[value.name] = builder.graph.input(value.name, value.shape, onnx_type(value.dtype))
    for call in trace.calls:
        if results := [value for value in call.results if value and not is_empty(value)]:
            try:
                made = TRANSLATIONS[call.operator](builder, results[0], *call.args, **dict(call.kwargs))
            except TypeError as error:  # The call has an option that its translation lacks.
                raise Untraceable(f"{call.operator}: {error}") from error
            names = [made] if isinstance(made, str) else made
            builder.names |= {value.name: name for value, name in zip(call.results, names, strict=True) if value}
    joined = builder.node("Concat", *(builder.reshape(value, [-1]) for value in trace.outputs), axis=0)
    builder.graph.output(_RESULTS, joined, [sum(prod(value.shape) for value in trace.outputs)])
    try:
        return open_session(builder.graph.serialize())
    except TrainerError as error:  # It lacks some operators for some types, and its versions differ in which.
        raise Untraceable(str(error)) from error


class Tracing:
    """The programs for a learner's gradient computations."""

    def __init__(self) -> None:
        self._programs: dict[Hashable, Program] = {}
        self._session_of = lru_cache(_KEPT_SESSIONS)(_session_of)

    def forget(self) -> None:
        """Call it once a tensor or a float that the computations read has been replaced."""
        self._programs.clear()

    def program(self, case: Hashable, compute: Callable[[], Computed], varying: Sequence[Tensor]) -> Program:
        """Returns one whose run gives the results of `compute`, but for rounding. Raises `Untraceable`.

        Two calls with one case may differ only in the tensors `varying`, and in what other tensors hold. They return
        the same program.
        """
        key = case, *((tensor.shape, tensor.dtype) for tensor in varying)
        if key not in self._programs:
            with Recorder(varying) as recorder:
                gradients, stats = compute()
            session = self._session_of(recorder.trace([*gradients, *stats.values()]))
            self._programs[key] = Program(session, recorder, gradients, stats)
        self._programs[key].load(varying)
        return self._programs[key]

"""Works out a batch's gradients: on a CPU in parts, side by side, and as a trace where the network is small.

torch's own threads share out each operation and wait for each other after it, so they gain little on small images, and
stall when one of them shares its core with a game. Threads that each take whole parts meet once for each batch.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial, reduce
from math import ceil, prod
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn

from trainer.learn.data.minibatches import Batch
from trainer.learn.rewards.base import Stats
from trainer.learn.torch_threads import set_up_thread
from trainer.learn.tracing.operators import Untraceable
from trainer.learn.tracing.programs import Computed, Gradients, Program, Tracing
from trainer.spec import PolicySpec

Item = TypeVar("Item")
Result = TypeVar("Result")
Part = TypeVar("Part", bound="Divisible")
LossOf = Callable[[Batch], tuple[Tensor, Stats]]
# Each loss with the parameters that it is to move, and the statistics of all.
Objectives = tuple[Sequence[tuple[Tensor, Sequence[Tensor]]], Stats]

# With this many input values, a part's activations stay in the cache, and the allocator reuses their memory.
_VALUES_PER_PART, _FEWEST_ROWS = 2**20, 32
# A part must take much longer than its Python calls, which only one thread can make at a time.
_PRODUCTS_PER_THREAD = 2**29
# A traced part makes few such calls, but must be recorded anew after each `forget`. A lasting trace never is.
_PRODUCTS_PER_TRACED_THREAD, _PRODUCTS_PER_LASTING_THREAD = 2**25, 2**23
_MOST_TRACED_PRODUCTS = 2**28  # Beyond it, a batch's arithmetic dwarfs its Python calls.


class Divisible(Protocol):
    """A minibatch."""

    @property
    def size(self) -> int:
        """The number of rows over which its losses are means."""

    def split(self: Part, count: int) -> list[Part]:
        """Returns at most `count` parts."""

    def varying(self) -> list[Tensor]:
        """Returns all in which two minibatches of one size may differ, if they have no sequences."""


class PartPool:
    def __init__(self, spec: PolicySpec, networks: nn.Module, device: torch.device, traces_last: bool = False) -> None:
        on_cpu = device.type == "cpu"
        values = sum(prod(sensor.shape) for sensor in spec.sensors)
        # The most in one part. A GPU takes a batch whole.
        self.most_rows = max(_FEWEST_ROWS, _VALUES_PER_PART // max(1, values)) if on_cpu else sys.maxsize
        self._weights = sum(parameter.numel() for parameter in networks.parameters())
        self.rows_per_thread = self._rows_with(_PRODUCTS_PER_THREAD)
        products = _PRODUCTS_PER_LASTING_THREAD if traces_last else _PRODUCTS_PER_TRACED_THREAD
        self._rows_per_traced_thread = self._rows_with(products)
        self.cores = 1  # that it may use; the run changes this between batches
        self.is_parallel = on_cpu and not spec.network.encoder_factory  # A user's module may not be thread-safe.
        self._executor = lru_cache(2)(_executor)
        self.tracing = Tracing()
        self.untraceable: dict[str, str] = {}  # kinds of computation, and what stands in the way of each
        self.is_tracing = False  # whether the last batch was traced
        # With a memory, hardly two minibatches have the same number of rows.
        self.most_traced_rows = 0 if spec.network.memory_size else _MOST_TRACED_PRODUCTS // self._weights

    def gradients(self, kind: str, objectives_of: Callable[[Part], Objectives], batch: Part) -> Gradients:
        """Returns the gradients of losses that are means over the batch's rows, and the means of their statistics.

        Until `tracing.forget`, calls of one kind must differ only in their batches and in what other tensors hold.
        The gradients hold until the next call.
        """

        def compute(part: Part) -> Computed:
            objectives, stats = objectives_of(part)
            share, gradients = part.size / batch.size, list[Tensor]()
            for loss, parameters in objectives:
                gradients += torch.autograd.grad(share * loss, parameters, materialize_grads=True)
            return gradients, {name: share * value.detach() for name, value in stats.items()}

        self.is_tracing = self.is_parallel and batch.size <= self.most_traced_rows and kind not in self.untraceable
        if self.is_tracing:
            try:
                return self._traced(kind, compute, batch)
            except Untraceable as obstacle:
                self.untraceable[kind], self.is_tracing = str(obstacle), False
        threads = self._threads_for(batch.size, self.rows_per_thread)
        parts = batch.split(threads * ceil(batch.size / threads / self.most_rows))
        # Each thread's parts are fixed, so that the sums do not depend on timing.
        shares = [parts[k::threads] for k in range(min(threads, len(parts)))]
        return reduce(_added, self._map(lambda own: reduce(_added, map(compute, own)), shares, len(shares)))

    def _traced(self, kind: str, compute: Callable[[Part], Computed], batch: Part) -> Gradients:
        """Even a batch that is recorded is run again, or a resumed run would round otherwise than one that went on."""
        fewest = min(self.rows_per_thread, self._rows_per_traced_thread)
        parts = batch.split(self._threads_for(batch.size, fewest))
        first, *others = (
            self.tracing.program((kind, batch.size, len(parts), place), partial(compute, part), part.varying())
            for place, part in enumerate(parts)
        )
        # Waking a thread takes a good share of a traced step's time, so the caller takes a part too.
        running = self._executor(len(others), 1).map(Program.run, others) if others else ()
        return reduce(Program.add, running, first.run()).results()

    def map_rows(self, work: Callable[[slice], Result], count: int, size: int, rows_each: int = 1) -> Iterator[Result]:
        """Yields `work` for each part, in order, of `count` items of `rows_each` rows. A part has at most `size`."""
        step = max(1, min(size, self.most_rows) // rows_each)
        is_worth_threads = step * rows_each >= self.rows_per_thread // 2
        threads = self._threads_for(count * rows_each, self.rows_per_thread) if is_worth_threads else 1
        return self._map(work, (slice(start, min(count, start + step)) for start in range(0, count, step)), threads)

    def _rows_with(self, products: int) -> int:
        return min(self.most_rows, max(_FEWEST_ROWS, products // self._weights))

    def _threads_for(self, rows: int, fewest_each: int) -> int:
        return max(1, min(self.cores, rows // fewest_each)) if self.is_parallel else 1

    def _map(self, work: Callable[[Item], Result], parts: Iterable[Item], threads: int) -> Iterator[Result]:
        """Yields the results in order. The threads take on the caller's gradient mode."""
        if threads == 1:
            return map(work, parts)
        executor = self._executor(threads, max(1, self.cores // threads))
        return executor.map(work if torch.is_grad_enabled() else torch.no_grad()(work), parts)


def _added(one: Computed, other: Computed) -> Computed:
    gradients = torch._foreach_add(list(one[0]), list(other[0]))
    return gradients, {name: value + other[1][name] for name, value in one[1].items()}


def _executor(threads: int, torch_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "learner-part", set_up_thread, (torch_threads,))

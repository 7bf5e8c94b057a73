"""torch's fused Adam, with its state under the names that stored runs use.

It calls the kernel and not `torch.optim.Adam`, whose constructor imports the compiler stack: that costs seconds and
tens of megabytes in every run.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

_OPTIONS: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0, "amsgrad": False, "maximize": False}


class Adam:
    def __init__(self, named: Iterable[tuple[str, nn.Parameter]], max_norm: float | None = None) -> None:
        self.max_norm = max_norm
        trained = {name: parameter for name, parameter in named if parameter.requires_grad}
        self.parameters: list[Tensor] = list(trained.values())
        self._first, self._second = ({name: torch.zeros_like(p) for name, p in trained.items()} for _ in range(2))
        self._steps = torch.zeros((), dtype=torch.int64, device=self.parameters[0].device)
        self._groups = [(list(range(len(trained))), 1.0)]  # places in `parameters`, and their share of the rate

    @property
    def steps(self) -> int:
        return int(self._steps)

    def slow_down(self, parameters: Iterable[Tensor], share: float) -> None:
        """From now on these get only a share of the learning rate. At zero, their moments are still kept."""
        slowed = set(map(id, parameters)) if share < 1 else set()
        slow = [k for k, parameter in enumerate(self.parameters) if id(parameter) in slowed]
        fast = [k for k, parameter in enumerate(self.parameters) if id(parameter) not in slowed]
        self._groups = [group for group in ((slow, share), (fast, 1.0)) if group[0]]

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        self.step(torch.autograd.grad(loss, self.parameters, materialize_grads=True), learning_rate)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], learning_rate: float) -> None:
        # The fused kernel reads raw memory, so a gradient must be laid out like its parameter.
        pairs = zip(gradients, self.parameters, strict=True)
        laid_out = [g if g.stride() == p.stride() else torch.empty_like(p).copy_(g) for g, p in pairs]
        if self.max_norm:  # Not in place, since autograd may hand two parameters the same tensor.
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(laid_out)))
            laid_out = list(torch._foreach_mul(laid_out, (self.max_norm / norm).clamp(max=1.0)))
        self._steps += 1
        steps = self._steps.float()
        columns = self.parameters, laid_out, list(self._first.values()), list(self._second.values())
        for places, share in self._groups:
            parameters, grads, first, second = ([column[k] for k in places] for column in columns)
            rate = share * learning_rate
            torch._fused_adam_(parameters, grads, first, second, [], [steps] * len(places), lr=rate, **_OPTIONS)

    def tensors(self) -> dict[str, Tensor]:
        """The live state, named by parameter so that stored runs do not depend on the parameters' order."""
        moments = {"first": self._first, "second": self._second}
        return {"steps": self._steps} | {f"{kind}.{n}": t for kind, named in moments.items() for n, t in named.items()}

"""The layers that all networks share. Widths and initial values follow ML-Agents, so tuned settings carry over."""

import platform
from collections.abc import Sequence
from math import sqrt
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainer.spec import NetworkSpec

# The (label, size) of each span of features along one axis of a tensor. An integer label is a sensor's position.
# A layer's `segments` gives them for each axis of its tensors, so that `widening` can copy weights by their meaning.
Segments = Sequence[tuple[int | str, int]]


def _is_onednn_faster() -> bool:
    """On x86, torch multiplies matrices with MKL. That is faster on Intel's processors, and half as fast on AMD's."""
    listing = Path("/proc/cpuinfo")
    processor = listing.read_text() if listing.exists() else platform.processor()
    return torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available() and "Intel" not in processor


_PREFERS_ONEDNN = _is_onednn_faster()
# Converting to oneDNN's layout and back pays only for a product with this many rows and multiplications.
_ONEDNN_ROWS, _ONEDNN_MULTIPLICATIONS = 64, 2**24


def width_of(segments: Segments | int) -> int:
    return segments if isinstance(segments, int) else sum(size for _, size in segments)


def join_features(parts: Sequence[Tensor]) -> Tensor:
    """Concatenates along axis 1. A single part is not copied."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), 1)


class Dense(nn.Linear):
    """A linear layer that starts with zero bias, and normal weights of standard deviation gain / sqrt(inputs)."""

    def __init__(self, inputs: Segments | int, outputs: Segments | int, gain: float = 1.0) -> None:
        super().__init__(width_of(inputs), width_of(outputs))
        self.segments = {"weight": (outputs, inputs), "bias": (outputs,)}
        nn.init.normal_(self.weight, std=gain / sqrt(self.in_features))
        nn.init.zeros_(self.bias)
        self.may_use_onednn = _PREFERS_ONEDNN  # oneDNN's layer has no second derivative

    def forward(self, features: Tensor) -> Tensor:
        rows = features.shape[0]
        is_large = rows >= _ONEDNN_ROWS and rows * self.weight.numel() >= _ONEDNN_MULTIPLICATIONS
        if is_large and self.may_use_onednn and features.is_cpu:
            return functional.linear(features.to_mkldnn(), self.weight, self.bias).to_dense()
        return functional.linear(features, self.weight, self.bias)


def value_head(inputs: int, outputs: Segments) -> Dense:
    head = Dense(inputs, outputs)
    nn.init.xavier_uniform_(head.weight)
    return head


class Stack(nn.ModuleList):
    """`depth` dense layers, each followed by SiLU (Swish). At depth 0 it is the identity."""

    def __init__(self, inputs: Segments | int, width: int, depth: int, gain: float = 1.0) -> None:
        super().__init__(Dense(width if k else inputs, width, gain) for k in range(depth))
        self.outputs = width if depth else inputs

    def forward(self, features: Tensor) -> Tensor:
        for layer in self:
            features = functional.silu(layer(features))
        return features


def plain_layer_norm(features: Tensor) -> Tensor:
    """Normalises the last axis, with no learned scale or shift."""
    return functional.layer_norm(features, features.shape[-1:])


class HyperLayer(nn.Module):
    """A dense layer whose weight matrix is generated from the goal: a hypernetwork (Ha et al. 2016)."""

    def __init__(self, inputs: int, width: int, goal: Segments) -> None:
        super().__init__()
        self.reader = Stack(goal, width, 2)
        self.generator = Dense(width, [(f"input {k}", width) for k in range(inputs)])
        bound = 1 / sqrt(width * inputs)
        nn.init.uniform_(self.generator.weight, -bound, bound)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor, goal: Tensor) -> Tensor:
        """features: [rows, inputs], goal: [rows, goal size]. Returns [rows, width]."""
        inputs, width = features.shape[1], len(self.bias)
        matrix = self.generator(plain_layer_norm(self.reader(goal))).reshape(-1, inputs, width)
        return functional.silu((features.reshape(-1, 1, inputs) @ matrix).reshape(-1, width) + self.bias)


class Sequences(NamedTuple):
    """How a batch's rows divide into sequences of consecutive steps. The rows hold one sequence after another."""

    memory: Tensor  # [sequences, memory_size], before each sequence's first step
    filled: Tensor  # bool [sequences, longest sequence]: False where a shorter one is padded


class Memory(nn.LSTM):
    """One LSTM layer. A memory vector is the hidden state followed by the cell state."""

    def __init__(self, inputs: int, memory_size: int) -> None:
        super().__init__(inputs, memory_size // 2, batch_first=True)
        gates = [(gate, self.hidden_size) for gate in ("input", "forget", "cell", "output")]
        self.segments = {name: (gates, *values.shape[1:]) for name, values in self.named_parameters()}
        for values in self.parameters():
            for (gate, _), block in zip(gates, values.data.chunk(4), strict=True):
                if block.dim() == 2:
                    nn.init.xavier_uniform_(block)
                else:  # A bias. An open forget gate lets the memory last from the first update on.
                    block.fill_(1.0 if gate == "forget" else 0.0)

    def step(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Takes one step. Returns the hidden state [rows, memory_size / 2] and the next memory [rows, memory_size].

        These are nn.LSTM's equations, spelled out because Unity's runtimes disagree about the LSTM operator.
        """
        size = self.hidden_size
        input_weight, hidden_weight, input_bias, hidden_bias = self.parameters()
        gates = functional.linear(features, input_weight, input_bias)
        gates = gates + functional.linear(memory[:, :size], hidden_weight, hidden_bias)
        i, f, g, o = (gates[:, k * size : (k + 1) * size] for k in range(4))
        cell = f.sigmoid() * memory[:, size:] + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
        return hidden, torch.cat([hidden, cell], 1)

    def unroll(self, features: Tensor, memory: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Runs features [sequences, length, inputs] from `memory`. Returns nn.LSTM's output and its last state."""
        hidden, cell = memory[None].chunk(2, dim=2)
        return self(features, (hidden.contiguous(), cell.contiguous()))

    def run(self, features: Tensor, sequences: Sequences) -> Tensor:
        """Returns the hidden states [rows, memory_size / 2]. Only this layer pads, so short episodes cost little."""
        count, length = sequences.filled.shape
        filled = sequences.filled.flatten().nonzero()[:, 0]
        padded = features.new_zeros(count * length, features.shape[1]).index_copy(0, filled, features)
        hidden, _ = self.unroll(padded.view(count, length, -1), sequences.memory)
        return hidden.flatten(0, 1).index_select(0, filled)


def optional_memory(network: NetworkSpec) -> tuple[Memory | None, int]:
    """Returns the LSTM that follows a body, if the network has one, and the width of the features after it."""
    if not network.memory_size:
        return None, network.hidden_units
    memory = Memory(network.hidden_units, network.memory_size)
    return memory, memory.hidden_size

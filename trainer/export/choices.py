"""Discrete choices as torch calls that the tracer can write down. A choice is an index within its branch."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import wrap_torch_function


@wrap_torch_function(lambda logits: (logits,))
def drawn_choice(logits: Tensor) -> Tensor:
    """Returns integers [rows, 1], sampled from the softmax."""
    return torch.multinomial(logits.softmax(1), 1)


@wrap_torch_function(lambda logits: (logits,))
def likeliest_choice(logits: Tensor) -> Tensor:
    return logits.argmax(1, keepdim=True)


@wrap_torch_function(lambda choices: (choices,))
def choices_as_floats(choices: Tensor) -> Tensor:
    return choices.float()


@wrap_torch_function(lambda choices: (choices,))
def choices_as_integers(choices: Tensor) -> Tensor:
    return choices.long()


def membership(branches: Sequence[int]) -> Tensor:
    """Returns [branches, choices]: 1 where a choice belongs to a branch."""
    matrix = torch.zeros(len(branches), sum(branches))
    for k, end in enumerate(accumulate(branches)):
        matrix[k, end - branches[k] : end] = 1
    return matrix


def for_each_choice(by_branch: Tensor, branches: Sequence[int]) -> Tensor:
    """Repeats each branch's value, [rows, branches], for all its choices."""
    return functional.linear(by_branch, membership(branches).t())


def sum_by_branch(by_choice: Tensor, branches: Sequence[int]) -> Tensor:
    return functional.linear(by_choice, membership(branches))


def one_hot(choices: Tensor, branches: Sequence[int]) -> Tensor:
    """Returns [rows, sum of branch sizes] from floats [rows, branches], in plain arithmetic that all runtimes share."""
    indices = torch.cat([torch.arange(float(size)) for size in branches])
    return (1 - (for_each_choice(choices, branches) - indices).abs()).relu()

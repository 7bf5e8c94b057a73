"""A player that is a Python function. docs/self-play.md describes what the function is given, and what it returns."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple

from trainer.errors import TrainerError
from trainer.rollout.policies import Decision
from trainer.spec import as_floats, describe_actions

MEMORY_SIZE = 32  # unless the function has an attribute `memory_size`
_OFFERED = ("masks", "memory", "behavior", "rng")


def wanted_arguments(name: str, function: Callable[..., Any]) -> list[str]:
    """Returns the keyword arguments that the function takes after its observations. Raises if it cannot be called."""
    try:
        signature = inspect.signature(function)
        wanted = [key for key in list(signature.parameters)[1:] if key in _OFFERED]
        signature.bind([], **dict.fromkeys(wanted))
    except (TypeError, ValueError) as error:
        raise TrainerError(
            f"{name} cannot be called: {error}.\n"
            f"It must take the observations first, and may then take any of: {', '.join(_OFFERED)}."
        ) from None
    size = getattr(function, "memory_size", MEMORY_SIZE)
    if not (isinstance(size, int) and 0 <= size <= 2**16):
        raise TrainerError(f"{name} has a memory_size of {size!r}.\nSet it to a whole number from 0 to 65,536.")
    return wanted


class ScriptedPolicy:
    def __init__(
        self, name: str, function: Callable[..., Any], behavior: str, actions: ActionSpec, rng: np.random.Generator
    ) -> None:
        self.name, self.function, self.behavior, self.actions, self.rng = name, function, behavior, actions, rng
        self._wanted = wanted_arguments(name, function)
        self.memory_size: int = getattr(function, "memory_size", MEMORY_SIZE) if "memory" in self._wanted else 0
        self._branches = [slice(*ends) for ends in pairwise([0, *accumulate(actions.discrete_branches)])]

    def act(self, observations: Sequence[np.ndarray], action_mask: np.ndarray, memory: np.ndarray) -> Decision:
        # The function gets copies, since a learner may read the same arrays later.
        seen, memory = [as_floats(values).copy() for values in observations], memory.copy()
        masks = [action_mask[:, branch].copy() for branch in self._branches]
        offered = {"masks": masks, "memory": memory, "behavior": self.behavior, "rng": self.rng}
        try:
            answer = self.function(seen, **{key: offered[key] for key in self._wanted})
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise TrainerError(
                f"{self.name} failed at line {place.lineno} of {place.filename}: {type(error).__name__}: {error}\n"
                "Mend the script, and try it with `trainer eval`."
            ) from error
        continuous, discrete = self._checked(answer, len(action_mask))
        for chosen, branch in zip(discrete.T, self._branches, strict=True):
            allowed = action_mask[:, branch]
            is_masked = ~allowed[np.arange(len(chosen)), chosen]
            chosen[is_masked] = allowed[is_masked].argmax(1)
        return Decision(continuous.clip(-1, 1), discrete, memory)

    def _checked(self, answer: Any, agents: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the continuous actions [agents, dimensions] and the discrete ones [agents, branches]."""
        dimensions, branches = self.actions
        parts: tuple[Any, Any]
        try:
            if isinstance(answer, ActionTuple):
                parts = answer.continuous, answer.discrete
            elif dimensions and branches:
                raise ValueError("it is not an ActionTuple")
            else:
                parts = (answer, ()) if dimensions else ((), answer)
            continuous, discrete = _table(parts[0], agents, dimensions), _table(parts[1], agents, len(branches))
            if ((discrete < 0) | (discrete >= branches) | (discrete % 1 != 0)).any():
                raise ValueError("a choice is not a whole number within its branch")
        except (TypeError, ValueError) as error:
            raise TrainerError(
                f"{self.name} gave an answer that does not fit {self.behavior}: {error}.\n"
                f"Return a row for each agent. The actions are: {describe_actions(self.actions)}."
            ) from None
        return continuous, discrete.astype(np.int64)


def _table(values: Any, agents: int, columns: int) -> np.ndarray:
    """Returns them as float32 [agents, columns]. A single column may come as [agents]."""
    table = np.asarray(values, np.float32)
    if table.shape == (agents, columns) or (table.shape == (agents,) and columns == 1) or table.size == columns == 0:
        if not np.isfinite(table).all():
            raise ValueError("it holds NaN or infinite values")
        return table.reshape(agents, columns)
    raise ValueError(f"its shape is {list(table.shape)}, where {[agents, columns]} is needed")

"""Where a policy comes from. The trainer sends a source to each worker, which builds the policy that acts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from mlagents_envs.base_env import ActionSpec

from trainer.rollout.adaptation import Adaptation, AdaptedPolicy
from trainer.rollout.policies import NetworkPolicy, Policy, RandomPolicy, UnityModelPolicy
from trainer.rollout.scripts import ScriptedPolicy
from trainer.spec import Weights
from trainer.user_code import user_function


class PolicyContext(NamedTuple):
    """What a worker offers to a source."""

    behavior: str
    name: str
    actions: ActionSpec
    deterministic: bool
    rng: np.random.Generator
    load_network: Callable[[Weights], NetworkPolicy]  # for weights of the behaviour's own spec


class PolicySource(Protocol):
    """It must pickle, since a worker may be on another machine."""

    def build(self, context: PolicyContext) -> Policy: ...


@dataclass(frozen=True, eq=False)
class NetworkWeights:
    """A learner's or a snapshot's weights."""

    weights: Weights

    def build(self, context: PolicyContext) -> Policy:
        return context.load_network(self.weights)


@dataclass(frozen=True)
class OnnxModel:
    """The bytes of a model that Unity could load."""

    data: bytes
    adaptation: Adaptation | None = None  # to a game that has changed since it was trained
    deterministic: bool = False  # whatever the behaviour's other policies do

    def build(self, context: PolicyContext) -> Policy:
        model = UnityModelPolicy(context.name, self.data, context.deterministic or self.deterministic, context.rng)
        return AdaptedPolicy(model, self.adaptation) if self.adaptation else model


@dataclass(frozen=True)
class Script:
    """A Python function, by name, since each worker imports it for itself."""

    module: str
    function: str

    def load(self) -> Callable[..., Any]:
        return user_function(self.module, self.function)

    def build(self, context: PolicyContext) -> Policy:
        name = f"python:{self.module}:{self.function}"
        return ScriptedPolicy(name, self.load(), context.behavior, context.actions, context.rng)


@dataclass(frozen=True)
class RandomPlay:
    """Uniform over the legal actions."""

    def build(self, context: PolicyContext) -> Policy:
        return RandomPolicy(context.actions, context.rng)

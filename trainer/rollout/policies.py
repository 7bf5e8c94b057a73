"""Everything that can choose actions: our networks, Unity models and chance. Scripts are in scripts.py."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import onnxruntime
from mlagents_envs.base_env import ActionSpec

from trainer.errors import TrainerError
from trainer.onnx_session import open_session, without_barracuda_reordering
from trainer.rollout.inference import Network
from trainer.rollout.sampler import Sampler
from trainer.spec import as_floats


class Decision(NamedTuple):
    continuous: np.ndarray
    discrete: np.ndarray
    memory: np.ndarray


class FixedPolicy(Protocol):
    """One that samples by itself, and is never learned from."""

    memory_size: int

    def act(self, observations: Sequence[np.ndarray], action_mask: np.ndarray, memory: np.ndarray) -> Decision: ...


class NetworkPolicy(NamedTuple):
    network: Network
    sampler: Sampler
    memory_size: int


Policy = NetworkPolicy | FixedPolicy


class UnityModelPolicy:
    """An .onnx of model API 3, fed as Unity feeds it."""

    def __init__(self, name: str, model: bytes, deterministic: bool, rng: np.random.Generator) -> None:
        onnxruntime.set_seed(int(rng.integers(2**31)))  # A session's random operators take it when it opens.
        self.name, self.session, self.rng = name, open_session(without_barracuda_reordering(model)), rng
        self.inputs = {graph_input.name: graph_input.shape for graph_input in self.session.get_inputs()}
        self.memory_size = int(self.inputs["recurrent_in"][-1]) if "recurrent_in" in self.inputs else 0
        offered = {output.name for output in self.session.get_outputs()}
        self.outputs = {
            kind: f"deterministic_{kind}" if deterministic and f"deterministic_{kind}" in offered else kind
            for kind in ("continuous_actions", "discrete_actions", "recurrent_out")
            if kind in offered
        }

    def act(self, observations: Sequence[np.ndarray], action_mask: np.ndarray, memory: np.ndarray) -> Decision:
        rows = len(action_mask)
        feed = {f"obs_{k}": as_floats(obs) for k, obs in enumerate(observations)}
        feed |= {"action_masks": action_mask.astype(np.float32), "recurrent_in": memory[:, None]}
        if "epsilon" in self.inputs:
            feed["epsilon"] = self.rng.standard_normal((rows, self.inputs["epsilon"][-1]), np.float32)
        try:
            values = self.session.run(list(self.outputs.values()), {name: feed[name] for name in self.inputs})
        except Exception as error:  # onnxruntime's errors share no other base class
            raise TrainerError(f"{self.name} failed to run: {error}\nChoose another model.") from None
        got = {kind: value.reshape(rows, -1) for kind, value in zip(self.outputs, values, strict=True)}
        nothing = np.zeros((rows, 0), np.float32)
        discrete = got.get("discrete_actions", nothing).astype(np.int64)
        return Decision(got.get("continuous_actions", nothing), discrete, got.get("recurrent_out", memory))


class RandomPolicy:
    memory_size = 0

    def __init__(self, actions: ActionSpec, rng: np.random.Generator) -> None:
        self.dimensions, self.rng = actions.continuous_size, rng
        self.sampler = Sampler(ActionSpec(0, actions.discrete_branches), False, False, rng)

    def act(self, observations: Sequence[np.ndarray], action_mask: np.ndarray, memory: np.ndarray) -> Decision:
        discrete = self.sampler.draw(np.zeros(action_mask.shape, np.float32), action_mask).discrete
        return Decision(self.rng.uniform(-1, 1, (len(action_mask), self.dimensions)), discrete, memory)

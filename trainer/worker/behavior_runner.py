"""One behaviour on a worker: turns pushed weights into policies, and steps into encoded actions."""

import os

import numpy as np

from ghost.lineup import PolicyId
from trainer.rollout.agent_runner import AgentRunner, WorkerState
from trainer.rollout.inference import OnnxBackend
from trainer.rollout.observers import observers_for
from trainer.rollout.policies import NetworkPolicy
from trainer.rollout.sampler import Sampler
from trainer.rollout.sources import PolicyContext
from trainer.rollout.storage import RolloutStorage
from trainer.spec import Weights
from trainer.unity.codec import ActionEncoder
from trainer.worker.messages import AddBehavior, Push, RolloutMessage, StepCounts, WorkerPlan


class BehaviorRunner:
    def __init__(self, setup: AddBehavior, plan: WorkerPlan, state: WorkerState, rng: np.random.Generator) -> None:
        self.setup, self.plan, self.rng = setup, plan, rng
        self.agents = AgentRunner(setup.behavior, setup.behavior_spec, state, setup.spec)
        self.agents.observers = observers_for(setup.is_probed)
        self.encoder = ActionEncoder(setup.behavior_spec.action_spec)
        self.retired: set[str] = set()
        self._sampler = Sampler(
            setup.behavior_spec.action_spec, bool(setup.spec and setup.spec.squashed), setup.deterministic, rng
        )
        self._backend: OnnxBackend | None = None

    @property
    def storages(self) -> dict[str, RolloutStorage]:
        storages = self.agents.storages
        return {name: storages[number] for name, number in self.agents.numbers.items() if number in storages}

    def push(self, command: Push) -> None:
        actions = self.setup.behavior_spec.action_spec
        context = PolicyContext(
            self.setup.behavior, command.name, actions, self.setup.deterministic, self.rng, self._load_network
        )
        number = self.agents.set_policy(command.name, command.source.build(context))
        self.retired.discard(command.name)
        if command.followed:
            self.agents.recorder.followed[number] = command.followed
        if command.storage:
            if number not in self.agents.storages or self.agents.storages[number].plan != command.storage:
                self.agents.set_storage(
                    number, RolloutStorage(command.storage, first_trajectory_id=self.plan.number << 44)
                )
            self.agents.storages[number].version = command.version

    def take_rollout(self, name: str) -> RolloutMessage:
        filled, generation = self.storages[name].filled, self.storages[name].plan.serial
        return RolloutMessage(PolicyId(self.setup.behavior, name), self.agents.take(name), filled, generation)

    def take_counts(self) -> StepCounts:
        """Returns those since the last call."""
        agents, storages = self.agents, self.storages
        recorded = agents.recorder.take()
        counts = StepCounts(
            decisions=agents.decisions,
            waiting_decisions=agents.waiting_decisions,
            refereed=agents.refereed_decisions,
            steps={name: storage.closed for name, storage in storages.items()},
            rows={name: storage.appended for name, storage in storages.items()},
            samples={name: values for observer in agents.observers for name, values in observer.take().items()},
            recordings={name: recorded[number] for name, number in agents.numbers.items() if number in recorded},
        )
        agents.decisions = agents.waiting_decisions = agents.refereed_decisions = 0
        for storage in storages.values():
            storage.closed = storage.appended = 0
        return counts

    def _load_network(self, weights: Weights) -> NetworkPolicy:
        if self._backend is None:
            self._backend = OnnxBackend(self.setup.graph, threads=min(4, max(1, (os.cpu_count() or 1) // 4)))
        return NetworkPolicy(self._backend.load(weights), self._sampler, self.agents.memory_size)

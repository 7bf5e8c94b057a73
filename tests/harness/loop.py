"""Plays and learns in one thread, with no sockets. A game gives a StepBatch from `reset` and from `step`."""

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from ghost.lineup import LIVE
from trainer.config.loader import settings_from_plain
from trainer.export.model import acting_graph
from trainer.learn.factory import build_learner
from trainer.learn.schedule import Schedule
from trainer.learn.setup import Setup, policy_spec
from trainer.rollout.agent_runner import AgentRunner, WorkerState
from trainer.rollout.inference import OnnxBackend
from trainer.rollout.policies import NetworkPolicy
from trainer.rollout.sampler import Sampler
from trainer.rollout.storage import RolloutStorage, StoragePlan
from trainer.spec import StepBatch, sensor_spec


def scene(*shapes, continuous=0, branches=(2,), goal=None):
    sensors = [sensor_spec(f"sensor {k}", shape, goal=k == goal) for k, shape in enumerate(shapes)]
    return BehaviorSpec(sensors, ActionSpec(continuous, tuple(branches)))


def behavior_settings(**given):
    return settings_from_plain({"behaviors": {"Toy": {"trainer_type": "ppo", **given}}}).settings.behaviors["Toy"]


def new_learner(spec, seed=0, demonstrations=None, **given):
    settings = behavior_settings(**given)
    return build_learner(Setup(policy_spec(spec, settings), settings, seed, demonstrations=demonstrations or {}))


def update(learner, rollout, step=0):
    """Follows the learner's settings, or the `schedule` that a test has given it."""
    schedule = getattr(learner, "schedule", Schedule(learner.settings))
    return learner.update(rollout, schedule.hyperparameters(step, rollout.steps))


def batch(observations, agent=None, choices=2, **columns):
    """Columns that are left out are zero, and scalars are repeated."""
    rows = len(observations[0])
    kinds = dict.fromkeys(("game", "team", "group"), np.int64) | {"done": bool, "interrupted": bool}
    kinds |= {"reward": np.float32, "group_reward": np.float32}
    filled = {name: np.full(rows, columns.get(name, 0), kind) for name, kind in kinds.items()}
    return StepBatch(
        **filled,
        agent=np.arange(rows) if agent is None else np.asarray(agent, np.int64),
        action_mask=np.array(columns.get("action_mask", np.ones((rows, choices))), bool),
        observations=[np.asarray(seen, np.float32) for seen in observations],
    )


class Loop:
    def __init__(self, game, learner, seed=0):
        self.game, self.learner, self.step = game, learner, 0
        spec, settings = learner.spec, learner.settings
        self.runner = AgentRunner("Toy", spec.behavior_spec, WorkerState(), spec)
        self._backend = OnnxBackend(acting_graph(learner.actor))
        self._sampler = Sampler(spec.actions, spec.squashed, False, np.random.default_rng(seed))
        plan = StoragePlan(
            learner.rows_per_update,
            settings.time_horizon,
            learner.sequence_length,
            settings.uses_groups,
            noise_span=settings.noise_span,
        )
        self.storage = self.runner.storages[self.publish()] = RolloutStorage(plan)
        self._steps = game.reset()

    def publish(self):
        network = self._backend.load(self.learner.acting_weights())
        return self.runner.set_policy(LIVE, NetworkPolicy(network, self._sampler, self.runner.memory_size))

    def play(self, messages):
        for _ in range(messages):
            self.runner.state.message_index += 1
            actions = self.runner.act(self._steps)
            actions.record()
            self._steps = self.game.step(actions.continuous, actions.discrete)

    def gather(self):
        while not self.storage.full:
            self.play(1)
        return self.take()

    def take(self):
        rollout = self.runner.take(LIVE)
        self.step += rollout.steps
        return rollout

    def train(self, steps):
        """Returns the last update's statistics."""
        stats = {}
        while self.step < steps:
            stats = update(self.learner, self.gather(), self.step)
            self.storage.version = self.learner.updates
            self.publish()
        return stats

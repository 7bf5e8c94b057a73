"""`trainer check-gpu`: gives the same games to a learner on the CPU and to one on a device, and compares them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from ghost.lineup import LIVE
from trainer.config.settings import BehaviorSettings
from trainer.errors import NotFinite
from trainer.experience import Rollout
from trainer.export.model import checked_acting_graph, export_weights
from trainer.learn.factory import build_learner
from trainer.learn.learner import Learner
from trainer.learn.schedule import Schedule
from trainer.learn.setup import Setup, policy_spec
from trainer.nets.actor import float_tensor
from trainer.observer import Observer
from trainer.rollout.agent_runner import AgentRunner, WorkerState
from trainer.rollout.inference import OnnxBackend
from trainer.rollout.policies import NetworkPolicy
from trainer.rollout.sampler import Sampler
from trainer.rollout.storage import RolloutStorage, StoragePlan
from trainer.run.devices import choose_device, reason
from trainer.spec import PolicySpec, StepBatch, sensor_spec

_AGENTS, _LENGTH, _EPISODES = 16, 8, 4
_MEMORY = {"network_settings": {"memory": {"memory_size": 32, "sequence_length": 4}}}
_CASES: Mapping[str, tuple[tuple[int, ...], Mapping[str, Any]]] = {
    "PPO": ((12,), {"network_settings": {"normalize": True}}),
    "POCA": ((12,), {"trainer_type": "poca"}),
    "SAC": ((12,), {"trainer_type": "sac", "hyperparameters": {"steps_per_update": 64, "save_replay_buffer": True}}),
    "memory": ((12,), _MEMORY),
    "camera": ((3, 36, 36), {"network_settings": {"vis_encode_type": "nature_cnn"}}),
}
# Adam's first steps go by each gradient's sign, so rounding, and TF32's most of all, flips those near zero.
_MOST_DIFFERENCE = {"learning": 0.25, "acting": 0.01}


def check_gpu(asked: str, observer: Observer) -> dict[str, Any]:
    device, checks = choose_device(asked, observer.warn), list[dict[str, Any]]()
    torch.set_num_threads(1)  # The networks are small, and threads that wait for a busy core would take minutes.
    for name, (shape, given) in _CASES.items():
        observer.notice(f"Checking {name} on {device}.")
        settings = BehaviorSettings.model_validate({"hyperparameters": {"batch_size": 128}, **given})
        scene = BehaviorSpec([sensor_spec("sensor", shape)], ActionSpec(2, (3, 2)))
        try:
            for check, gap in _differences(Setup(policy_spec(scene, settings), settings), device):
                passed = gap <= _MOST_DIFFERENCE.get(check.rpartition(" ")[2], 0.0)
                checks.append({"case": name, "check": check, "difference": gap, "passed": passed})
        except (RuntimeError, TypeError, NotFinite) as error:
            checks.append({"case": name, "check": reason(error) or "NaN", "difference": None, "passed": False})
    return {"device": device, "passed": all(check["passed"] for check in checks), "checks": checks}


def _differences(setup: Setup, device: str) -> Iterator[tuple[str, float]]:
    on_cpu, on_device = build_learner(setup), build_learner(replace(setup, device=device))
    yield "learning", _learning_gap(on_cpu, on_device)
    for direction, source, target in (("to the CPU", on_device, "cpu"), ("from the CPU", on_cpu, device)):
        resumed, state = build_learner(replace(setup, device=target)), source.state()
        resumed.restore(state)
        resumed.restore_replay(source.replay_state() or {})
        yield f"resume {direction}", float(any((state[name] != kept).any() for name, kept in resumed.state().items()))
        exports = {export_weights(setup.spec, learner.acting_weights()) for learner in (source, resumed)}
        yield f"export after a resume {direction}", len(exports) - 1.0
        yield f"resume {direction}, then learning", _learning_gap(source, resumed)
    weights, seen = on_device.acting_weights(), _steps(setup.spec, np.random.default_rng(0), False).observations
    memory = np.zeros((_AGENTS, setup.spec.memory_size), np.float32)
    played = OnnxBackend(checked_acting_graph(setup.spec, weights)).load(weights)(seen, memory)[0]
    *observations, remembered = (float_tensor(torch.tensor(x, device=on_device.device)) for x in (*seen, memory))
    yield "acting", _gap(played, on_device.actor(observations, remembered)[0].detach().cpu().numpy())


def _gap(expected: np.ndarray, found: np.ndarray) -> float:
    return round(float(np.linalg.norm(found - expected) / np.linalg.norm(expected)), 6)


def _learning_gap(first: Learner, second: Learner) -> float:
    """How far apart one update leaves the two, as a share of how far it moved the first."""

    def weights(learner: Learner) -> np.ndarray:
        return np.concatenate([p.detach().cpu().numpy().ravel() for p in learner.networks.parameters()])

    before, rollout = weights(first), _play(first)
    for learner in (first, second):
        learner.update(rollout, Schedule(learner.settings).hyperparameters(0, rollout.steps))
    return _gap(weights(first) - before, weights(second) - before)


def _steps(spec: PolicySpec, rng: np.random.Generator, done: bool) -> StepBatch:
    (sensor,), agents, zeros = spec.sensors, np.arange(_AGENTS), np.zeros(_AGENTS, np.int64)
    values, (reward, group_reward) = (
        rng.random((_AGENTS, *sensor.shape), np.float32),
        rng.random((2, _AGENTS), np.float32),
    )
    seen = (255 * values).astype(np.uint8) if len(sensor.shape) == 3 else values
    ended, mask = np.full(_AGENTS, done), np.ones((_AGENTS, sum(spec.actions.discrete_branches)), bool)
    mask[::2, 0] = False
    return StepBatch(
        zeros, zeros, agents, 1 + agents // 2, ended, ended & (agents < 4), reward, group_reward, mask, [seen]
    )


def _play(learner: Learner) -> Rollout:
    """Episodes of noise, which the learner's policy answers."""
    spec, settings, weights, rng = learner.spec, learner.settings, learner.acting_weights(), np.random.default_rng(0)
    runner = AgentRunner("check", spec.behavior_spec, WorkerState(), spec)
    network = OnnxBackend(checked_acting_graph(spec, weights)).load(weights)
    policy = NetworkPolicy(network, Sampler(spec.actions, spec.squashed, False, rng), runner.memory_size)
    plan = StoragePlan(learner.rows_per_update, settings.time_horizon, learner.sequence_length, settings.uses_groups)
    runner.set_storage(runner.set_policy(LIVE, policy), RolloutStorage(plan))
    for tick in [*range(_LENGTH + 1)] * _EPISODES:
        runner.state.message_index += 1
        runner.act(_steps(spec, rng, tick == _LENGTH)).record()
    return runner.take(LIVE)

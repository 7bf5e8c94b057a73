"""Starts a behaviour from another run's weights, ours or ML-Agents', and says what was kept."""

from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import torch
from mlagents_envs.base_env import ObservationSpec

from trainer.learn.factory import build_learner
from trainer.learn.learner import Learner
from trainer.learn.setup import Setup
from trainer.models.compatibility import require_permission, settings_differences
from trainer.models.init_source import InitSource, Stored
from trainer.models.resolve import read_onnx
from trainer.nets.actor import Actor, build_actor, weights_of
from trainer.nets.widening import TOLERANCE, Widening
from trainer.observer import Observer
from trainer.sensor_matching import named_like
from trainer.spec import Weights
from trainer.store.archive import read_snapshot
from trainer.store.manifest import CorruptFile
from trainer.store.mlagents_import import import_actor


def warm_start(
    behavior: str, learner: Learner, origin: InitSource, allowed_code: Collection[str], observer: Observer
) -> list[Weights]:
    """Fills the learner, and returns the origin's pool, converted to fit it."""
    if isinstance(origin, Path):
        source_net = import_actor(origin, _old_sensors(origin, learner.spec.sensors), learner.spec.network)
        _report(behavior, str(origin), _copy_actor(source_net, learner), ["the critic and the optimiser"], observer)
        return []
    entry = origin.checkpoint.manifest.behaviors[origin.behavior]
    spec, settings = entry.policy_spec(), entry.behavior_settings()
    state = origin.checkpoint.learner_state(origin.behavior)
    require_permission(spec, allowed_code, origin.checkpoint.path, settings)
    old = build_learner(Setup(spec, settings.model_copy(update={"behavioral_cloning": None})))
    old.restore(state)
    outcome = _copy_actor(old.actor, learner)
    widening, fresh = Widening(spec, learner.spec), []
    if outcome.changes or list(settings_differences(settings, learner.settings)):
        for name, network in learner.networks.items():
            if name not in ("actor", "magnet") and (
                name not in old.networks or widening.copy_weights(old.networks[name], network)
            ):
                fresh.append(f"{'parts of ' * (name in old.networks)}the {name} network")
        fresh.append("the optimiser")
    else:
        learner.restore(state)
        learner.counters["updates"].zero_()
    pool = list(_converted_pool(origin, widening, learner, observer))
    _report(behavior, f"{origin.checkpoint.path} (step {entry.step:,})", outcome, fresh, observer, len(pool))
    return pool


@dataclass(frozen=True)
class _Outcome:
    changes: list[str]
    fresh: list[str]
    max_output_change: float
    is_hyper: bool


def _copy_actor(source_net: Actor, learner: Learner) -> _Outcome:
    widening = Widening(source_net.spec, learner.spec)
    fresh = widening.copy_weights(source_net, learner.actor)
    learner.reset_magnet()
    max_output_change = widening.max_output_change(source_net, deepcopy(learner.actor).cpu())
    return _Outcome(widening.changes(), fresh, max_output_change, learner.actor.body.hyper is not None)


def _report(behavior: str, origin: str, outcome: _Outcome, fresh: list[str], observer: Observer, pool: int = 0) -> None:
    layers = list(dict.fromkeys(name.rpartition(".")[0] or name for name in outcome.fresh))
    lines = [f"{behavior} starts from {origin}."]
    lines += [f"  changed: {change}" for change in outcome.changes]
    exact = outcome.max_output_change <= TOLERANCE
    kept = "the policy, whose old actions are unchanged on the old inputs" if exact else "the weights that fit"
    lines.append(f"  kept: {kept}" + (f"; {pool} snapshots" if pool else ""))
    fresh = [*(["any added inputs, at zero weight"] if outcome.changes else []), *layers, *fresh]
    lines += [f"  new: {'; '.join(fresh)}"] if fresh else []
    for line in lines:
        observer.notice(line)
    if not exact:
        why = "A goal hypernetwork cannot be widened exactly" if outcome.is_hyper else "This change is no widening"
        observer.warn(
            f"{behavior} will not act exactly as before: its outputs move by up to {outcome.max_output_change:.2g}. "
            f"{why}, so expect a dip while it adapts."
        )


def _converted_pool(origin: Stored, widening: Widening, learner: Learner, observer: Observer) -> Iterator[Weights]:
    for snapshot in origin.checkpoint.manifest.snapshots(origin.behavior) if learner.settings.self_play else ():
        try:
            weights = read_snapshot(origin.checkpoint.folder, origin.behavior, snapshot.name)
        except CorruptFile as damage:
            observer.warn(f"{damage}, and is left out.")
            continue
        with torch.random.fork_rng(devices=[]):
            target_net = Actor(widening.new)
        widening.copy_weights(build_actor(widening.old, weights), target_net)
        yield weights_of(target_net)


def _old_sensors(path: Path, live: tuple[ObservationSpec, ...]) -> list[ObservationSpec]:
    """Their shapes are in the .onnx beside the file."""
    beside = [path.with_suffix(".onnx"), path.parent.with_name(f"{path.parent.name}.onnx"), *path.parent.glob("*.onnx")]
    if (model := next((file for file in beside if file.is_file()), None)) is None:
        return list(live)
    return named_like(read_onnx(model)[1].observations, live) or list(live)

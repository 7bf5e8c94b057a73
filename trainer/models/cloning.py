"""Turns a person's recorded play into a model that plays as they did, by behavioural cloning."""

from math import inf
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainer.config.recipe_rules import image_encoder
from trainer.errors import TrainerError
from trainer.experience import Transitions
from trainer.export.model import export_weights
from trainer.learn.optimizer import Adam
from trainer.nets.actor import Actor, float_tensor, weights_of
from trainer.nets.distributions import distribution, log_prob
from trainer.spec import NetworkSpec, PolicySpec, Weights, sensor_kind
from trainer.store.checkpoints import Warn
from trainer.unity.demo import demo_files, load_demonstrations, read_demo

_FEWEST_STEPS, _ENOUGH_STEPS = 50, 1000
_BATCH, _RATE, _MOST_UPDATES = 256, 0.002, 4000
# Neighbouring steps are nearly the same, so whole stretches of the recording are kept back to check the fit.
_LONGEST_STRETCH, _KEPT_BACK_ONE_IN, _MOST_KEPT_BACK = 50, 8, 4096
_UPDATES_BETWEEN_CHECKS = 25
_PATIENCE, _LEAST_GAIN = 12, 0.002  # It stops after this many checks that gained less than this, in nats.


def cloned_model(path: Path, float_order: str, warn: Warn) -> bytes:
    """Returns an .onnx model of the play in a .demo file, or in a folder of them. The same files give the same one."""
    recorded = read_demo(demo_files(path)[0], float_order).spec
    steps = load_demonstrations(path, recorded, float_order, warn=warn)
    if len(steps) < _FEWEST_STEPS:
        raise TrainerError(f"{path} holds {len(steps)} decisions, too few to copy.\nRecord some minutes of play.")
    if len(steps) < _ENOUGH_STEPS:
        warn(f"{path} holds only {len(steps):,} decisions, so its copy will be a rough one. Record more play.")
    sides = [min(sensor.shape[1:]) for sensor in recorded.observation_specs if sensor_kind(sensor) == "image"]
    encoder = image_encoder(min(sides)) if sides else "simple"
    network = NetworkSpec(normalize=True, vis_encode_type=encoder, goal_conditioning_type="none")
    spec = PolicySpec(tuple(recorded.observation_specs), recorded.action_spec, network)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        actor = Actor(spec)
    # Batches this small gain nothing from more threads, and on a busy machine those wait for each other.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return export_weights(spec, _fitted(actor, steps))
    finally:
        torch.set_num_threads(threads)


def _fitted(actor: Actor, steps: Transitions) -> Weights:
    """Returns the weights that best predict the steps that were kept back.

    The fit is by likelihood, so the copy is as random as the person was, as far as its sensors can tell.
    """
    observations = [torch.from_numpy(values) for values in steps.observations]
    # The network's deviations are three times the game's; see `game_range`.
    continuous, discrete = 3 * torch.from_numpy(steps.continuous), torch.from_numpy(steps.discrete)
    actions = actor.spec.actions

    def loss(rows: np.ndarray) -> Tensor:
        seen = actor.normalizer([float_tensor(values[rows]) for values in observations])
        allowed = torch.ones(len(rows), sum(actions.discrete_branches), dtype=torch.bool)
        policy = distribution(actor.heads(actor.features(seen, None)), allowed, *actions)
        return -log_prob(policy, continuous[rows], discrete[rows], actions.discrete_branches).mean()

    rng, every_row = np.random.default_rng(0), np.arange(len(steps))
    stretch = min(_LONGEST_STRETCH, len(steps) // (2 * _KEPT_BACK_ONE_IN))
    is_kept_back = every_row // stretch % _KEPT_BACK_ONE_IN == _KEPT_BACK_ONE_IN - 1
    learned, kept_back = every_row[~is_kept_back], rng.permutation(every_row[is_kept_back])[:_MOST_KEPT_BACK]
    actor.normalizer.update(observations, torch.from_numpy(every_row))

    optimizer = Adam(actor.named_parameters(), max_norm=1.0)
    best, least_loss, checks_in_vain = weights_of(actor), inf, 0
    while optimizer.steps < _MOST_UPDATES and checks_in_vain < _PATIENCE:
        for _ in range(_UPDATES_BETWEEN_CHECKS):
            optimizer.minimize(loss(rng.choice(learned, _BATCH)), _RATE)
        with torch.no_grad():
            checked = float(loss(kept_back))
        checks_in_vain += 1
        if checked < least_loss - _LEAST_GAIN:
            best, least_loss, checks_in_vain = weights_of(actor), checked, 0
    return best

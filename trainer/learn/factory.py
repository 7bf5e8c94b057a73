"""Builds the learner that a behaviour's settings ask for."""

import torch

from trainer.learn.algorithms.distillation import Distillation
from trainer.learn.algorithms.ppo import Ppo
from trainer.learn.algorithms.sac import Sac
from trainer.learn.learner import Learner
from trainer.learn.setup import Setup


def build_learner(setup: Setup) -> Learner:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(setup.seed)
        if setup.teacher:
            return Distillation(setup)
        return Sac(setup) if setup.settings.trainer_type == "sac" else Ppo(setup)

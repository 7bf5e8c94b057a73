"""On-policy distillation (Czarnecki et al. 2019): the student plays, and learns what the teacher would have done.

Its state is a PPO learner's, and its critics are fitted on the side, so that the run can be trained on as any other.
"""

import numpy as np
import torch

from trainer.experience import Rollout
from trainer.learn.algorithms.ppo import BuildCritic, Ppo
from trainer.learn.learner import OnProgress
from trainer.learn.optimizer import Adam
from trainer.learn.passes import Passes
from trainer.learn.schedule import Hyperparameters
from trainer.learn.setup import Setup
from trainer.learn.teaching import Teaching
from trainer.nets.actor import build_actor
from trainer.nets.distributions import entropy
from trainer.nets.teacher import Teacher

_ROWS_PER_UPDATE, _BATCH, _EPOCHS = 2048, 256, 4
_RATE, _CRITIC_RATE, _MAX_GRAD_NORM = 5e-3, 1e-3, 1.0


class Distillation(Ppo):
    def __init__(self, setup: Setup, build_critic: BuildCritic) -> None:
        super().__init__(setup, build_critic)
        assert setup.teacher
        # These two optimisers are not stored, since their moments would mislead PPO's first steps.
        self._course = Teaching(Teacher(build_actor(*setup.teacher)), self.actor, self.device)
        self._for_critics = Adam(self.parameters_of(*self.critic.networks), _MAX_GRAD_NORM)

    @property
    def rows_per_update(self) -> int:
        return _ROWS_PER_UPDATE

    def learn(
        self, rollout: Rollout, hyperparameters: Hyperparameters, rng: np.random.Generator, on_progress: OnProgress
    ) -> None:
        buffer = self.normalized_buffer(rollout)
        passes = Passes(buffer, self.parts, _BATCH, lambda _: on_progress(0.0))
        valuation = self.evaluate(passes, hyperparameters._replace(novelty=0.0), rng)
        for batch in buffer.shuffled(max(1, _BATCH // self.sequence_length), rng):
            on_progress(0.0)
            with torch.no_grad():
                minibatch = self.minibatch(buffer, batch)
            loss, stats = valuation.loss(minibatch)
            for _, own_loss in valuation.own_losses:
                loss = loss + own_loss(batch)[0]
            self._for_critics.minimize(loss, _CRITIC_RATE)
            self.record_stats(stats | {"Policy/Entropy": entropy(minibatch.policy).mean()})
        rate = _RATE * hyperparameters.remaining
        distance = self._course.teach(buffer, [rate] * _EPOCHS, rng, lambda: on_progress(0.0))
        self.record_stats({"Losses/Teacher KL": distance, "Policy/Learning Rate": rate})
        self.reset_magnet()

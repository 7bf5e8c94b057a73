"""On-policy distillation (Czarnecki et al. 2019): the student plays, and learns what the teacher would have done.

Its state is a PPO learner's, and its critics are fitted on the side, so that the run can be trained on as any other.
"""

import numpy as np
import torch

from trainer.config.schedules import LEARNING_RATE_END, scheduled
from trainer.experience import Rollout
from trainer.learn.algorithms.ppo import Ppo, evaluate, select
from trainer.learn.algorithms.value_estimates import CarriedMemory
from trainer.learn.data.minibatches import gather, to_device
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.learner import OnProgress
from trainer.learn.optimizer import Adam
from trainer.learn.setup import Setup
from trainer.nets.actor import build_actor
from trainer.nets.distributions import Distribution, distribution, divergence, entropy

_ROWS_PER_UPDATE, _BATCH, _EPOCHS = 2048, 256, 4
_RATE, _CRITIC_RATE, _MAX_GRAD_NORM = 5e-3, 1e-3, 1.0
# Where a student cannot follow, KL(student || teacher) has it pick a move that the teacher likes, and not blur them
# all. A little of the other direction keeps it from dropping moves for good.
_FORWARD_KL = 0.1
_SMALLEST_SIGMA = 0.03


class Distillation(Ppo):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.teacher
        self.teacher = build_actor(*setup.teacher).to(self.device)
        self._teacher_memory = CarriedMemory(self.device)
        self.sequences_per_batch = max(1, _BATCH // self.sequence_length)
        # These are not stored, since their moments would mislead PPO's first steps.
        self._for_actor = Adam(self.actor.named_parameters(), _MAX_GRAD_NORM)
        critics = ((n, p) for n, p in self.networks.named_parameters() if n.startswith(("critic.", "group_critic.")))
        self._for_critics = Adam(critics, _MAX_GRAD_NORM)

    @property
    def rows_per_update(self) -> int:
        return _ROWS_PER_UPDATE

    def learn(self, rollout: Rollout, step: int, rng: np.random.Generator, on_progress: OnProgress) -> None:
        rate = scheduled("linear", _RATE, LEARNING_RATE_END, step, self.settings.max_steps)
        buffer = self.normalized_buffer(rollout)
        targets, critic_memory = self.targets(buffer, lambda _: on_progress(0.0))
        taught = self._teacher_policy(buffer)
        for epoch in range(_EPOCHS):
            for batch in buffer.shuffled(self.sequences_per_batch, rng):
                on_progress((epoch + 1) / (_EPOCHS + 1))
                minibatch = select(buffer, batch, targets, critic_memory, bool(self.critic) and not epoch)
                policy, _, features = evaluate(self.actor, minibatch.actor)
                teacher = taught.rows(batch.index)
                loss = (divergence(policy, teacher) + _FORWARD_KL * divergence(teacher, policy)).mean()
                self._for_actor.minimize(loss, rate)
                self.record_stats({"Losses/Teacher KL": loss, "Policy/Entropy": entropy(policy).mean()})
                if not epoch:
                    value_loss, stats = self.value_loss(minibatch, features.detach(), self.hparams.epsilon)
                    self._for_critics.minimize(value_loss, _CRITIC_RATE)
                    self.record_stats(stats)
        self.record_stats({"Policy/Learning Rate": rate})
        self.reset_magnet()

    @torch.no_grad()
    def _teacher_policy(self, buffer: OnPolicyBuffer) -> Distribution:
        teacher, rows = self.teacher, buffer.valued_rows
        features = torch.zeros(1, len(buffer.rollout), teacher.body.width, device=self.device)
        for index in to_device(rows, self.device).split(_BATCH):
            features[0, index] = teacher.body(teacher.normalizer(gather(buffer.raw, index)))
        if teacher.memory:
            features = self._teacher_memory.unroll(teacher.memory, features, rows, buffer.rollout)[0]
        policy = distribution(teacher.heads(features[0]), buffer.action_mask, *self.spec.actions)
        if not teacher.spec.squashed:
            return policy
        # The game gets tanh of SAC's values and a third of the student's, so match the two to first order.
        action = policy.mean.tanh()
        sigma = (3 * (1 - action.square()) * policy.log_sigma.exp()).clamp(min=_SMALLEST_SIGMA)
        return Distribution(3 * action, sigma.log(), policy.log_probs)

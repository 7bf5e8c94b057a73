"""Teaches an actor what a teacher would have done in the games that the actor has played itself."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from trainer.learn.carried_memory import CarriedMemory
from trainer.learn.data.minibatches import gather, normalized, to_device
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.optimizer import Adam
from trainer.nets.actor import Actor
from trainer.nets.distributions import Distribution, distribution
from trainer.nets.teacher import Teacher, imitation_loss

_BATCH, _FEWEST_SEQUENCES, _EPOCHS = 256, 8, 6
_RATE, _MAX_GRAD_NORM = 2e-3, 1.0
# A student that is this close has nothing to gain, and a step would only add noise.
_CLOSE_ENOUGH = 1e-3


def fading_rates(before: float, after: float) -> list[float]:
    """Returns a learning rate for each epoch of one update, given the share of the course left before and after it."""
    return [_RATE * float(share) for share in np.linspace(before, after, _EPOCHS, endpoint=False)]


class Teaching:
    def __init__(self, teacher: Teacher, student: Actor, device: torch.device) -> None:
        self.teacher, self.student = teacher, student
        self.optimizer = Adam(student.named_parameters(), _MAX_GRAD_NORM)
        # Unless both are told the same of their last actions, they are compared as at the start of an episode.
        self._shares_recent = teacher.actor.spec.recent_size == student.spec.recent_size
        self._memory = CarriedMemory(device)
        teacher.actor.to(device)

    @torch.no_grad()
    def targets(self, buffer: OnPolicyBuffer) -> Distribution:
        """Returns the teacher's policy in each row. Call it once for a buffer: it moves the teacher's memory on."""
        actor, rows = self.teacher.actor, buffer.valued_rows
        features = torch.zeros(1, len(buffer.rollout), actor.body.width, device=buffer.device)
        for index in to_device(rows, buffer.device).split(_BATCH):
            features[0, index] = self.teacher.encode(gather(buffer.raw, index))
        if actor.memory:
            features = self._memory.unroll(actor.memory, features, rows, buffer.rollout)[0]
        recent = buffer.recent if self._shares_recent else None
        return self.teacher.policy(features[0], buffer.action_mask, self.student.spec.squashed, recent)

    def teach(
        self, buffer: OnPolicyBuffer, rates: Iterable[float], rng: np.random.Generator, on_step: Callable[[], None]
    ) -> Tensor:
        """Runs an epoch at each of these learning rates. Returns the mean imitation loss."""
        student, targets, losses = self.student, self.targets(buffer), []
        buffer.normalized = normalized(buffer.raw, student.normalizer)
        size = max(_FEWEST_SEQUENCES, _BATCH * len(buffer.sequence_rows) // len(buffer.steps))
        for rate in rates:
            for batch in buffer.shuffled(size, rng):
                on_step()
                inputs = buffer.for_actor(batch)
                recent = inputs.recent if self._shares_recent else None
                heads = student.heads(student.features(inputs.obs, inputs.sequences), recent)
                policy = distribution(heads, inputs.action_mask, *student.spec.actions)
                loss = imitation_loss(policy, targets.rows(batch.index))
                if loss > _CLOSE_ENOUGH:
                    self.optimizer.minimize(loss, rate)
                losses.append(loss.detach())
        return torch.stack(losses).mean()

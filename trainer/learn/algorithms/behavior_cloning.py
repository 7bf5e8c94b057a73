"""Behavioural cloning: supervised steps toward demonstrations, beside the main algorithm (Pomerleau 1991).

As in ML-Agents, it ignores action masks. Unlike there, continuous actions are compared in the game's range.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from trainer.config.settings import BehaviorSettings, CloningSettings
from trainer.experience import NO_ROW, Transitions
from trainer.learn.data.minibatches import Batch, gather, minibatches, sequences_from, to_device
from trainer.learn.optimizer import Adam
from trainer.nets.actor import Actor
from trainer.nets.distributions import distribution, flat_choices


class BehaviorCloning:
    def __init__(
        self, actor: Actor, behavior: BehaviorSettings, settings: CloningSettings, expert: Transitions
    ) -> None:
        self.actor, self.settings = actor, settings
        self.optimizer = Adam(actor.named_parameters())
        self.device = next(actor.parameters()).device
        self.observations = [to_device(obs, self.device) for obs in expert.observations]
        self.continuous, self.discrete = (to_device(x, self.device) for x in (expert.continuous, expert.discrete))
        memory = behavior.network_settings.memory
        length = memory.sequence_length if memory else 1
        rows = np.arange(len(expert))
        episode_start = np.maximum.accumulate(np.where(np.r_[True, expert.last[:-1]], rows, 0))
        starts = rows[(rows - episode_start) % length == 0]
        self.rows = sequences_from(starts, np.where(expert.last, NO_ROW, rows + 1).take, length)
        self.size = max(1, (settings.batch_size or behavior.hyperparameters.batch_size) // length)
        self.batches = None  # in each epoch, where it does not take them all
        if settings.samples_per_update:
            self.batches = max(1, settings.samples_per_update // (self.size * length))
        # A recording holds no memory, so each sequence starts from none.
        self.memory = torch.zeros(1, actor.spec.network.memory_size, device=self.device).expand(len(expert), -1)

    def update(self, rate: float, rng: np.random.Generator, on_progress: Callable[[], None]) -> dict[str, Tensor]:
        losses = []
        for _ in range(self.settings.num_epoch):
            for rows in list(minibatches(self.rows, np.arange(len(self.rows)), self.size, rng))[: self.batches]:
                on_progress()
                loss = self._loss(Batch.of(rows, self.device, self.actor.memory is not None), rng)
                self.optimizer.minimize(loss, rate)
                losses.append(loss.detach())
        return {"Losses/Pretraining Loss": torch.stack(losses).mean()}

    def _loss(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        actor, (dimensions, branches) = self.actor, self.actor.spec.actions
        obs = actor.normalizer(gather(self.observations, batch.index))
        # It is not told the actions before, or it would learn to repeat them and to ignore what it sees.
        heads = actor.heads(actor.features(obs, batch.sequences(self.memory)))
        policy = distribution(
            heads, torch.ones_like(heads[:, 2 * dimensions :], dtype=torch.bool), dimensions, branches
        )
        loss = heads.new_zeros(())
        if branches:
            loss = loss - policy.log_probs.gather(1, flat_choices(self.discrete[batch.index], branches)).mean()
        if dimensions:
            noise = to_device(rng.standard_normal(policy.mean.shape, np.float32), self.device)
            raw = policy.mean + noise * policy.log_sigma.exp()
            # In the game's range, as the recording is; unclipped, so that a far miss still has a gradient.
            sent = raw.tanh() if actor.spec.squashed else raw / 3
            loss = loss + (sent - self.continuous[batch.index]).square().mean()
        return loss

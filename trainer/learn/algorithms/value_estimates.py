"""A critic's estimates for a whole buffer, without gradients."""

from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from trainer.experience import Rollout
from trainer.learn.data.minibatches import gather, to_device
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.learner import OnProgress
from trainer.learn.part_pool import PartPool
from trainer.nets.actor import Actor
from trainer.nets.critics import Critic
from trainer.nets.layers import Memory

_REMEMBERED_TRAJECTORIES = 65_536


def _valued(
    network: Callable[[np.ndarray, Tensor], Tensor],
    shape: tuple[int, int],
    buffer: OnPolicyBuffer,
    parts: PartPool,
    size: int,
    on_progress: OnProgress,
) -> Tensor:
    """[streams, rows, width], for a shape of (streams, width). The network gets row numbers, as array and tensor."""
    rows, found = buffer.valued_rows, torch.zeros(shape[0], len(buffer.rollout), shape[1], device=buffer.device)

    def fill(part: slice) -> int:
        index = to_device(rows[part], buffer.device)
        found[:, index] = network(rows[part], index)
        return part.stop

    for done in parts.map_rows(fill, len(rows), size):
        on_progress(done / len(rows))
    return found


def shared_estimates(
    actor: Actor, head: nn.Linear, buffer: OnPolicyBuffer, parts: PartPool, size: int, on_progress: OnProgress
) -> Tensor:
    """[1, rows, signals], from a head on the actor's body."""

    def values(_: np.ndarray, index: Tensor) -> Tensor:
        features = actor.body(gather(buffer.normalized, index))
        return head(actor.memory.step(features, buffer.memory[index])[0] if actor.memory else features)

    return _valued(values, (1, head.out_features), buffer, parts, size, on_progress)


class CriticEstimates:
    def __init__(self, critic: Critic, grouped: bool, device: torch.device) -> None:
        self.critic, self.streams = critic, 1 + grouped
        self._memory = CarriedMemory(device)

    def __call__(
        self, buffer: OnPolicyBuffer, parts: PartPool, size: int, on_progress: OnProgress
    ) -> tuple[Tensor, Tensor | None]:
        """[streams, rows, signals], and with memory the critic's own before each row."""
        memory, head = self.critic.memory, self.critic.head

        def outputs(rows: np.ndarray, index: Tensor) -> Tensor:
            features = self.critic.features(*buffer.for_critic(rows, gather(buffer.normalized, index)))
            return features if memory else head(features)

        width = memory.input_size if memory else head.out_features
        found = _valued(outputs, (self.streams, width), buffer, parts, size, on_progress)
        if memory is None:
            return found, None
        hidden, before = self._memory.unroll(memory, found, buffer.valued_rows, buffer.rollout)
        return head(hidden), before


class CarriedMemory:
    """The memory of a network that did not act, such as a critic of its own, from one buffer to the next."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._open_memories: dict[int, Tensor] = {}

    def unroll(self, cell: Memory, features: Tensor, rows: np.ndarray, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Steps the memory along all trajectories at once, going on from where the last rollout left each."""
        trajectories, trajectory_id = np.unique(rollout.trajectory_id[rows], return_inverse=True)
        state = features.new_zeros(len(features), len(trajectories), 2 * cell.hidden_size)
        for k, name in enumerate(trajectories.tolist()):
            if name in self._open_memories:
                state[:, k] = self._open_memories.pop(name)
        carried = state.clone()  # Rows that are not steps come again in the next rollout.
        first_index = np.full(len(trajectories), np.iinfo(np.int64).max)
        np.minimum.at(first_index, trajectory_id, rollout.step_index[rows])
        depth = rollout.step_index[rows] - first_index[trajectory_id]
        before = features.new_zeros(*features.shape[:2], state.shape[2])
        hidden = features.new_zeros(*features.shape[:2], cell.hidden_size)
        for level in np.split(np.argsort(depth, kind="stable"), np.cumsum(np.bincount(depth))[:-1]):
            index, owner, is_step = (
                to_device(x, self.device) for x in (rows[level], trajectory_id[level], rollout.is_step[rows[level]])
            )
            before[:, index] = state[:, owner]
            stepped = cell.step(features[:, index].flatten(0, 1), before[:, index].flatten(0, 1))
            hidden[:, index], after = (x.unflatten(0, (len(features), len(level))) for x in stepped)
            state[:, owner], carried[:, owner[is_step]] = after, after[:, is_step]
        for k in np.setdiff1d(trajectory_id, trajectory_id[rollout.done[rows]]).tolist():
            self._open_memories[int(trajectories[k])] = carried[:, k].nan_to_num()
        for name in list(islice(self._open_memories, max(0, len(self._open_memories) - _REMEMBERED_TRAJECTORIES))):
            del self._open_memories[name]
        return hidden, before

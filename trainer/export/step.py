"""One decision as Unity runs it: from observations, masks and `recurrent_in` to actions and `recurrent_out`.

Unity does not say whether it played the sampled actions or the deterministic ones, so the memory follows both.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from trainer.export.choices import (
    choices_as_floats,
    drawn_choice,
    for_each_choice,
    likeliest_choice,
    one_hot,
    sum_by_branch,
)
from trainer.nets.actor import Actor
from trainer.nets.distributions import FORBIDDEN_LOGIT, game_range
from trainer.nets.layers import join_features

_DECISIVE = 1e4  # outweighs any logit, and is still small beside a forbidden one
_LEAST_CHANCE = 1e-6


class MemoryLayout(NamedTuple):
    """The sizes of the parts of `recurrent_in`, in order."""

    lstm: int
    has_begun: int
    # The body's last outputs, newest first. Delaying those equals delaying what it sees, and a camera needs no room.
    waiting_features: int
    sampled_actions: int
    deterministic_actions: int
    urges: int  # to change, for each branch: see `_steady_logits`

    @classmethod
    def of(cls, actor: Actor) -> "MemoryLayout":
        spec, delay = actor.spec, actor.spec.network.reaction_time
        urges = len(spec.actions.discrete_branches) if spec.network.steadiness else 0
        recent = spec.recent_size
        return cls(spec.network.memory_size, min(delay, 1), delay * actor.body.width, recent, recent, urges)

    @property
    def shared(self) -> int:
        """How many values come first that depend on no action."""
        return self.lstm + self.has_begun + self.waiting_features


class Step(NamedTuple):
    actions: dict[str, Tensor]  # by the names of Unity's outputs
    memory: Tensor  # [rows, sum of the layout]
    ranking: Tensor | None  # [rows, choices]: the deterministic choice in each branch is the highest


def decide(actor: Actor, observations: list[Tensor], action_mask: Tensor, memory: Tensor) -> Step:
    """action_mask: floats [rows, choices], 1 for a legal one. memory: [rows, sum of the layout]."""
    layout, (dimensions, branches) = MemoryLayout.of(actor), actor.spec.actions
    lstm, has_begun, waiting, sampled_recent, fixed_recent, urges = memory.split(list(layout), 1)
    features = actor.body(actor.normalizer(observations))
    if layout.waiting_features:
        first_sight = torch.cat([features] * actor.spec.network.reaction_time, 1)
        waiting = waiting * has_begun + first_sight * (1 - has_begun)
        features, waiting = waiting[:, -actor.body.width :], pushed(waiting, features)
        has_begun = has_begun * 0 + 1
    if actor.memory:
        features, lstm = actor.memory.step(features, lstm)
    sampled_heads = actor.heads(features, sampled_recent)
    fixed_heads = actor.heads(features, fixed_recent) if actor.recall else sampled_heads

    actions: dict[str, Tensor] = {}
    ranking = None
    sampled: list[Tensor] = []
    fixed: list[Tensor] = []
    if dimensions:
        mean, log_sigma = sampled_heads[:, :dimensions], sampled_heads[:, dimensions : 2 * dimensions]
        # Barracuda 3.0's first random number in each call is biased, so one more is drawn and the first dropped.
        noise = torch.randn_like(sampled_heads[:, : dimensions + 1])[:, 1:]
        drawn = game_range(mean + noise * log_sigma.exp(), actor.spec.squashed)
        sampled.append(actor.spec.steadied(drawn, sampled_recent))
        fixed.append(actor.spec.steadied(game_range(fixed_heads[:, :dimensions], actor.spec.squashed), fixed_recent))
        actions |= {"continuous_actions": sampled[0], "deterministic_continuous_actions": fixed[0]}
    if branches:
        logits = _masked(sampled_heads[:, 2 * dimensions :], action_mask)
        ranking = _masked(fixed_heads[:, 2 * dimensions :], action_mask) if actor.recall else logits
        if layout.urges:
            last = fixed_recent[:, dimensions : actor.spec.action_size]
            ranking, urges = _steady_logits(ranking, last, urges, branches)
        drawn_choices = [drawn_choice(part) for part in logits.split(list(branches), 1)]
        fixed_choices = [likeliest_choice(part) for part in ranking.split(list(branches), 1)]
        actions["discrete_actions"] = torch.cat(drawn_choices, 1)
        actions["deterministic_discrete_actions"] = torch.cat(fixed_choices, 1)
        if actor.recall:
            for parts, choices in ((sampled, drawn_choices), (fixed, fixed_choices)):
                parts.append(one_hot(torch.cat([choices_as_floats(each) for each in choices], 1), branches))
    if actor.recall:
        sampled_recent = pushed(sampled_recent, join_features(sampled))
        fixed_recent = pushed(fixed_recent, join_features(fixed))
    kept = [part for part in (lstm, has_begun, waiting, sampled_recent, fixed_recent, urges) if part.shape[1]]
    return Step(actions, join_features(kept) if kept else memory, ranking)


def pushed(queue: Tensor, newest: Tensor) -> Tensor:
    """Returns the queue [rows, n * width] with `newest` [rows, width] in front, and without its last entry."""
    staying = queue.shape[1] - newest.shape[1]
    return torch.cat([newest, queue[:, :staying]], 1) if staying else newest


def _masked(logits: Tensor, action_mask: Tensor) -> Tensor:
    return logits * action_mask + (1 - action_mask) * FORBIDDEN_LOGIT


def _steady_logits(logits: Tensor, last: Tensor, urges: Tensor, branches: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Returns logits whose highest changes about as often as a sample does, and the new urges [rows, branches].

    A steady policy's likeliest choice is nearly always its last, so taking that could hold a key for ever. A sample
    changes once the sum of -log P(keep) passes a number that is drawn from Exp(1). Here that number is its mean, 1.
    """
    probs = torch.cat([part.softmax(1) for part in logits.split(list(branches), 1)], 1)
    urges = urges - sum_by_branch(probs * last, branches).clamp(min=_LEAST_CHANCE).log()
    is_due = (urges > 1).float()
    return logits + last * (1 - 2 * for_each_choice(is_due, branches)) * _DECISIVE, urges * (1 - is_due)

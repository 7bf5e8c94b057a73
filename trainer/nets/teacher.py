"""A frozen policy that another network learns to imitate, in its own game or in one that has changed."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from trainer.nets.actor import Actor, build_actor, weights_of
from trainer.nets.distributions import Distribution, distribution, divergence
from trainer.sensor_matching import GONE, View
from trainer.spec import PolicySpec, Weights

# Reverse KL seeks a mode: a student that cannot match the teacher picks one of its likely actions, and does not blur
# them all. A little forward KL keeps it from dropping actions for good.
_FORWARD_KL = 0.1
_SMALLEST_SIGMA, _LARGEST_ACTION = 0.03, 0.98


def imitation_loss(student: Distribution, teacher: Distribution) -> Tensor:
    """Returns the mean over rows of KL(student || teacher) + _FORWARD_KL * KL(teacher || student)."""
    return (divergence(student, teacher) + _FORWARD_KL * divergence(teacher, student)).mean()


class Teacher:
    def __init__(self, actor: Actor, views: Mapping[int, View] | None = None) -> None:
        """The actor has the student's actions. `views` finds its sensors among the student's, if they differ."""
        self.actor, self.views = actor.requires_grad_(False), views

    def encode(self, observations: Sequence[Tensor]) -> Tensor:
        """Returns the body's output [rows, hidden_units], from the raw observations of the student's game."""
        if self.views is not None:
            observations = [self._old_sensor(k, observations) for k in range(len(self.actor.spec.sensors))]
        return self.actor.body(self.actor.normalizer(observations))

    def policy(
        self, features: Tensor, action_mask: Tensor, squashed: bool, recent: Tensor | None = None
    ) -> Distribution:
        """Returns the teacher's distribution, in the terms of a student that is `squashed` or not.

        features: [rows, width], which have been through the LSTM if there is one.
        """
        policy = distribution(self.actor.heads(features, recent), action_mask, *self.actor.spec.actions)
        if squashed == self.actor.spec.squashed:
            return policy
        # For a sample x the game gets a = tanh(x) if squashed, and a = x / 3 if not. The means give the same a, and
        # the sigmas the same deviation of a to first order, by da/dx = 1 - a^2 or 1 / 3.
        if squashed:
            action = (policy.mean / 3).clamp(-_LARGEST_ACTION, _LARGEST_ACTION)
            sigma = (policy.log_sigma.exp() / 3 / (1 - action.square())).clamp(max=1.0)
            return Distribution(action.atanh(), sigma.log(), policy.log_probs)
        action = policy.mean.tanh()
        sigma = (3 * (1 - action.square()) * policy.log_sigma.exp()).clamp(min=_SMALLEST_SIGMA)
        return Distribution(3 * action, sigma.log(), policy.log_probs)

    def _old_sensor(self, old_position: int, observations: Sequence[Tensor]) -> Tensor:
        """Returns one of the teacher's observations. Values that are gone take their running mean, or else zero."""
        assert self.views is not None
        default = observations[0].new_zeros(len(observations[0]), *self.actor.spec.sensors[old_position].shape)
        if str(old_position) in self.actor.normalizer.sensors:
            default += self.actor.normalizer.get_buffer(f"sensors.{old_position}.mean")
        view = self.views.get(old_position)
        if view is None or not observations[view.position].numel():
            return default
        values = observations[view.position]
        for axis, new_indices in enumerate(view.axes, start=1):
            index = torch.as_tensor(new_indices, device=values.device)
            is_gone = (index == GONE).view(-1, *[1] * (len(view.axes) - axis))
            values = values.index_select(axis, index.clamp(min=0)).masked_fill(is_gone, torch.nan)
        return torch.where(values.isnan(), default, values)

    def state(self) -> dict[str, np.ndarray]:
        """Returns the weights, and under "description" the spec and the views as the bytes of JSON."""
        views = [[k, view.position, [axis.tolist() for axis in view.axes]] for k, view in (self.views or {}).items()]
        description = json.dumps({"spec": self.actor.spec.to_json(), "views": views})
        return weights_of(self.actor) | {"description": np.frombuffer(description.encode(), np.uint8).copy()}

    @classmethod
    def from_state(cls, state: Weights, allowed_encoder: str | None) -> "Teacher | None":
        """Rebuilds a teacher. Returns None if that would run code other than `allowed_encoder`, which is trusted."""
        description = json.loads(state["description"].tobytes())
        spec = PolicySpec.from_json(description["spec"])
        if spec.network.encoder_factory not in (None, allowed_encoder):
            return None
        views = {k: View(position, tuple(np.array(a, int) for a in axes)) for k, position, axes in description["views"]}
        return cls(build_actor(spec, {name: x for name, x in state.items() if name != "description"}), views)

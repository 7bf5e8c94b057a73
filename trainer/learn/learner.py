"""What all algorithms share: the state that is saved, the reward signals, and updates that cannot do harm."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from trainer.config.settings import GailSettings, SignalSettings
from trainer.errors import NotFinite
from trainer.experience import Rollout, Transitions
from trainer.learn.algorithms.behavior_cloning import BehaviorCloning
from trainer.learn.data.minibatches import gather
from trainer.learn.data.on_policy_buffer import OnPolicyBuffer
from trainer.learn.optimizer import Adam
from trainer.learn.part_pool import PartPool
from trainer.learn.rewards.base import Signal, Steps
from trainer.learn.rewards.curiosity import Curiosity
from trainer.learn.rewards.gail import Gail
from trainer.learn.rewards.rnd import Rnd
from trainer.learn.schedule import Hyperparameters
from trainer.learn.setup import Setup
from trainer.learn.sights import refreshed
from trainer.learn.steadiness import ChangeCharge
from trainer.learn.teaching import Teaching, fading_rates
from trainer.nets.actor import Actor, require_same_shapes
from trainer.nets.layers import Sequences
from trainer.nets.teacher import Teacher
from trainer.nets.widening import rescale_inputs, with_variation
from trainer.spec import PolicySpec, Weights, acting_weights

# Called with the share of the update that is done. It may raise `Interrupted`.
OnProgress = Callable[[float], None]

_ROWS_TO_RESCALE = 1024
# Stored beside the tensors, and only by a learner that has them.
_SIGHTS, _TEACHER = "sights.", "teacher."
# A resume may switch these on or off. All other tensors must be in both the learner and its stored state.
_OPTIONAL = ("magnet.", "adam.cloning.", "counters.return_", "adam.teaching.", _SIGHTS, _TEACHER)


class Interrupted(Exception):
    """Ends an update between two gradient steps. Those already taken stand."""


class Learner:
    parts: PartPool  # An algorithm makes it once it has added its networks.

    def __init__(self, setup: Setup) -> None:
        self.spec, self.settings, self.seed = setup.spec, setup.settings, setup.seed
        self.device = torch.device(setup.device)
        self.rewarded = self.settings.reward_signals.active()
        self.counters = {"updates": torch.zeros((), dtype=torch.int64)}
        self.networks = nn.ModuleDict()
        self.optimizers: dict[str, Adam] = {}
        self.actor = Actor(self.spec)
        self.add_network("actor", self.actor)
        self.change_charge: ChangeCharge | None = None
        if self.spec.network.steadiness and self.spec.actions.discrete_branches:
            self.change_charge = ChangeCharge(self.spec, self.device)
            self.counters["change_charges"] = self.change_charge.charges
        expert = {name: steps.delayed(self.spec.network.reaction_time) for name, steps in setup.demonstrations.items()}
        self.signals: dict[str, Signal] = {
            name: build_signal(name, self.spec, settings, expert.get("gail"))
            for name, settings in self.rewarded.items()
            if name != "extrinsic"
        }
        for name, signal in self.signals.items():
            self.add_network(name, signal)
            self.optimizers[name] = Adam(signal.named_parameters())
        self.cloning: BehaviorCloning | None = None
        if self.settings.behavioral_cloning:
            self.cloning = BehaviorCloning(
                self.actor, self.settings, self.settings.behavioral_cloning, expert["cloning"]
            )
            self.optimizers["cloning"] = self.cloning.optimizer
        self.sequence_length = self.settings.sequence_length
        self.sights: dict[int, np.ndarray] = {}
        self._teaching: Teaching | None = None  # by the network of the run that this one started from
        self._stats: dict[str, list[Tensor | float]] = defaultdict(list)

    @property
    def updates(self) -> int:
        return int(self.counters["updates"])

    @property
    def rows_per_update(self) -> int:
        """An update is due when more rows than this have been gathered."""
        raise NotImplementedError

    def learn(
        self, rollout: Rollout, hyperparameters: Hyperparameters, rng: np.random.Generator, on_progress: OnProgress
    ) -> None:
        """The algorithm's own part of an update."""
        raise NotImplementedError

    def values(self, obs: list[Tensor], sequences: Sequences, actions: Tensor, action_mask: Tensor) -> Tensor:
        """Returns [decisions, signals]: what its critic makes of one agent's episode, whose normalised `obs` these are.

        actions: as `action_features` gives them.
        """
        raise NotImplementedError

    def update(
        self, rollout: Rollout, hyperparameters: Hyperparameters, on_progress: OnProgress = lambda done: None
    ) -> dict[str, float]:
        """Learns from a rollout, and returns the means of its statistics by TensorBoard tag.

        An update that fails is rolled back. So is one that leaves NaN or infinite numbers, which raises `NotFinite`.
        """
        if hyperparameters.teaching is None:
            self.teach_from(None)
        for name, optimizer in self.optimizers.items():
            if name != "teaching":
                optimizer.slow_down(self.policy_parameters(), hyperparameters.policy_share)
        live = self.tensors()
        before = dict(zip(live, torch._foreach_mul(list(live.values()), 1), strict=True))  # copies, in one call
        self._stats.clear()
        self.record_stats({"Policy/Lag": float((self.updates - rollout.version[rollout.is_step]).mean())})
        # Seeded by the count of updates, so a checkpoint needs no generator state to repeat a run exactly.
        rng = np.random.default_rng([self.seed, self.updates])
        try:
            self.learn(rollout, hyperparameters, rng, on_progress)
            self._imitate_teacher(rollout, hyperparameters, rng, on_progress)
            stats = {name: self.mean_so_far(name) for name in self._stats}
            if self.change_charge and hyperparameters.policy_share == 1:  # A policy that is held back cannot answer it.
                self.change_charge.steer(stats.get)
        except Interrupted:
            stats = {}
        except BaseException:
            self._assign(live, before)
            raise
        if not _are_finite(live.values()) or not np.isfinite(list(stats.values())).all():
            self._assign(live, before)
            raise NotFinite
        self.sights = refreshed(self.sights, rollout, rng)
        self.counters["updates"] += 1
        return stats

    def policy_parameters(self) -> list[Tensor]:
        """Returns the parameters that get only `Hyperparameters.policy_share` of the learning rate."""
        return list(self.actor.parameters())

    def parameters_of(self, *networks: str) -> Iterator[tuple[str, nn.Parameter]]:
        """Yields the parameters of these networks, under their full names."""
        return ((name, p) for name, p in self.networks.named_parameters() if name.partition(".")[0] in networks)

    def teach_from(self, teacher: Teacher | None) -> None:
        """Has the actor imitate a teacher after each update, for as long as the hyperparameters ask for that."""
        self._teaching = None
        self.optimizers.pop("teaching", None)
        if teacher:
            self._teaching = Teaching(teacher, self.actor, self.device)
            self.optimizers["teaching"] = self._teaching.optimizer

    def _imitate_teacher(
        self, rollout: Rollout, hyperparameters: Hyperparameters, rng: np.random.Generator, on_progress: OnProgress
    ) -> None:
        if self._teaching and hyperparameters.teaching and rollout.steps:
            buffer = OnPolicyBuffer(rollout, self.spec, self.settings, self.device)
            loss = self._teaching.teach(buffer, fading_rates(*hyperparameters.teaching), rng, lambda: on_progress(1.0))
            self.record_stats({"Losses/Teacher KL": loss})
            self.reset_magnet()

    def clone_behavior(
        self, hyperparameters: Hyperparameters, rng: np.random.Generator, on_step: Callable[[], None]
    ) -> None:
        if self.cloning and hyperparameters.cloning_rate is not None:
            self.record_stats(self.cloning.update(hyperparameters.cloning_rate, rng, on_step))

    def tensors(self) -> dict[str, Tensor]:
        """Returns the live tensors by their stored names. Only these are rolled back after a failed update."""
        tensors = dict(self.networks.state_dict()) | {f"counters.{name}": t for name, t in self.counters.items()}
        for owner, optimizer in self.optimizers.items():
            tensors |= {f"adam.{owner}.{name}": tensor for name, tensor in optimizer.tensors().items()}
        return tensors

    def state(self) -> dict[str, np.ndarray]:
        """Returns a copy of all that a checkpoint stores, but for a replay buffer."""
        state = {name: tensor.cpu().numpy().copy() for name, tensor in self.tensors().items()}
        state |= {f"{_SIGHTS}{position}": rows.copy() for position, rows in self.sights.items()}
        if self._teaching:
            state |= {_TEACHER + name: values for name, values in self._teaching.teacher.state().items()}
        return state

    def acting_weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in acting_weights(self.tensors()).items()}

    def restore(self, state: Weights) -> None:
        self.sights = {int(position): rows for position, rows in _under(_SIGHTS, state).items()}
        teacher = _under(_TEACHER, state)
        self.teach_from(Teacher.from_state(teacher, self.spec.network.encoder_factory) if teacher else None)
        live = {name: t for name, t in self.tensors().items() if name in state or not name.startswith(_OPTIONAL)}
        stored = {name: x for name, x in state.items() if name in live or not name.startswith(_OPTIONAL)}
        require_same_shapes(live, stored)
        self._assign(live, {name: torch.tensor(state[name]) for name in live})
        if not any(name.startswith("magnet.") for name in state):
            self.reset_magnet()

    def take_over(self, earlier: "Learner") -> None:
        """Goes on from a learner of the same actor with other settings. Networks that it lacked start fresh."""
        self.restore(self.state() | earlier.state())

    def reset_magnet(self) -> None:
        """Called when the actor's weights have been replaced from outside."""
        if "magnet" in self.networks:
            self.networks["magnet"].load_state_dict(self.actor.state_dict())

    def replay_state(self) -> dict[str, np.ndarray] | None:
        return None

    def restore_replay(self, state: Weights) -> None:
        """Only an off-policy learner has a replay."""

    def add_network(self, name: str, network: nn.Module) -> None:
        self.networks[name] = network.to(self.device)

    def record_stats(self, stats: Mapping[str, Tensor | float]) -> None:
        for name, value in stats.items():
            self._stats[name].append(value.detach() if isinstance(value, Tensor) else value)

    def mean_so_far(self, statistic: str) -> float:
        """Returns its mean over the update under way."""
        return float(sum(self._stats[statistic]) / len(self._stats[statistic]))

    def update_normalizers(self, observations: list[Tensor], rows: Tensor) -> None:
        """Adds these rows to the running means and variances.

        A student's normaliser may be new and move far, so its networks are rescaled to give what they gave before.
        """
        sample = []
        if self._teaching and self.actor.normalizer.sensors and len(rows):
            sample = with_variation(gather(observations, rows[:_ROWS_TO_RESCALE]))
        before = self.actor.normalizer(sample)
        for normalizer in (self.actor.normalizer, *(signal.normalizer for signal in self.signals.values())):
            normalizer.update(observations, rows)
        if sample:
            rescale_inputs(self.normalized_networks(), before, self.actor.normalizer(sample))

    def normalized_networks(self) -> nn.Module:
        """Returns the networks that read observations through the actor's normaliser."""
        return nn.ModuleList(net for name, net in self.networks.items() if name not in (*self.signals, "magnet"))

    def train_signals(self, steps: Steps, rng: np.random.Generator) -> None:
        for name, signal in self.signals.items():
            loss, stats = signal.loss(steps, rng)
            self.optimizers[name].minimize(loss, getattr(self.rewarded[name], "learning_rate"))  # noqa: B009
            signal.after_step(stats)
            self.record_stats(stats)

    @staticmethod
    def _assign(live: Mapping[str, Tensor], values: Mapping[str, Tensor]) -> None:
        for name, tensor in live.items():
            tensor.copy_(values[name])


def _are_finite(tensors: Iterable[Tensor]) -> bool:
    """Zero times a number is NaN unless the number is finite, and such a sum cannot overflow."""
    zeroed = torch._foreach_mul([tensor for tensor in tensors if tensor.is_floating_point()], 0.0)
    return all(norm.item() == 0 for norm in torch._foreach_norm(zeroed, 1))


def _under(prefix: str, state: Weights) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): values for name, values in state.items() if name.startswith(prefix)}


def build_signal(name: str, spec: PolicySpec, settings: SignalSettings, expert: Transitions | None) -> Signal:
    if isinstance(settings, GailSettings):
        return Gail(spec, settings, expert)
    return Curiosity(spec, settings) if name == "curiosity" else Rnd(spec, settings)

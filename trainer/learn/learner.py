"""What all algorithms share: the state that is saved, the reward signals, and updates that cannot do harm."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from trainer.config.schedules import LEARNING_RATE_END, scheduled
from trainer.config.settings import GailSettings, SignalSettings
from trainer.errors import NotFinite
from trainer.experience import Rollout, Transitions
from trainer.learn.algorithms.behavior_cloning import BehaviorCloning
from trainer.learn.optimizer import Adam
from trainer.learn.rewards.base import Signal, Steps
from trainer.learn.rewards.curiosity import Curiosity
from trainer.learn.rewards.gail import Gail
from trainer.learn.rewards.rnd import Rnd
from trainer.learn.setup import Setup
from trainer.nets.actor import Actor, require_same_shapes
from trainer.spec import PolicySpec, Weights
from trainer.weights import acting_weights

# Called with the share of the update that is done. It may raise `Interrupted`.
OnProgress = Callable[[float], None]


class Interrupted(Exception):
    """Ends an update between two gradient steps. Those already taken stand."""


class Learner:
    def __init__(self, setup: Setup) -> None:
        self.spec, self.settings, self.seed = setup.spec, setup.settings, setup.seed
        self.device = torch.device(setup.device)
        self.rewarded = self.settings.reward_signals.active()
        self.counters = {"updates": torch.zeros((), dtype=torch.int64)}
        self.networks = nn.ModuleDict()
        self.optimizers: dict[str, Adam] = {}
        self.actor = Actor(self.spec)
        self.add_network("actor", self.actor)
        self.signals: dict[str, Signal] = {
            name: build_signal(name, self.spec, settings, setup.demonstrations.get("gail"))
            for name, settings in self.rewarded.items()
            if name != "extrinsic"
        }
        for name, signal in self.signals.items():
            self.add_network(name, signal)
            self.optimizers[name] = Adam(signal.named_parameters())
        self.cloning: BehaviorCloning | None = None
        if self.settings.behavioral_cloning:
            self.cloning = BehaviorCloning(
                self.actor, self.settings, self.settings.behavioral_cloning, setup.demonstrations["cloning"]
            )
            self.optimizers["cloning"] = self.cloning.optimizer
        self.sequence_length = self.settings.sequence_length
        self._stats: dict[str, list[Tensor | float]] = defaultdict(list)

    @property
    def updates(self) -> int:
        return int(self.counters["updates"])

    @property
    def rows_per_update(self) -> int:
        """An update is due when more rows than this have been gathered."""
        raise NotImplementedError

    def learn(self, rollout: Rollout, step: int, rng: np.random.Generator, on_progress: OnProgress) -> None:
        raise NotImplementedError

    def update(self, rollout: Rollout, step: int, on_progress: OnProgress = lambda done: None) -> dict[str, float]:
        live = self.tensors()
        before = {name: tensor.clone() for name, tensor in live.items()}
        self._stats.clear()
        self.record_stats({"Policy/Lag": float((self.updates - rollout.version[rollout.is_step]).mean())})
        try:
            # Seeded by the count of updates, so a checkpoint needs no generator state to repeat a run exactly.
            self.learn(rollout, step, np.random.default_rng([self.seed, self.updates]), on_progress)
            stats = {name: float(sum(values) / len(values)) for name, values in self._stats.items()}
        except Interrupted:
            stats = {}
        except BaseException:
            self._assign(live, before)
            raise
        extremes = [tensor.abs().max() for tensor in live.values() if tensor.is_floating_point() and tensor.numel()]
        if not all(map(torch.isfinite, extremes)) or not np.isfinite(list(stats.values())).all():
            self._assign(live, before)
            raise NotFinite
        self.counters["updates"] += 1
        return stats

    def tensors(self) -> dict[str, Tensor]:
        tensors = dict(self.networks.state_dict()) | {f"counters.{name}": t for name, t in self.counters.items()}
        for owner, optimizer in self.optimizers.items():
            tensors |= {f"adam.{owner}.{name}": tensor for name, tensor in optimizer.tensors().items()}
        return tensors

    def state(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.tensors().items()}

    def acting_weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in acting_weights(self.tensors()).items()}

    def restore(self, state: Weights) -> None:
        """A magnet, cloning or normalize_returns may have been switched on or off since; the rest must fit exactly."""
        optional = ("magnet.", "adam.cloning.", "counters.return_")
        live = {name: t for name, t in self.tensors().items() if name in state or not name.startswith(optional)}
        require_same_shapes(
            live, {name: x for name, x in state.items() if name in live or not name.startswith(optional)}
        )
        self._assign(live, {name: torch.tensor(state[name]) for name in live})
        if not any(name.startswith("magnet.") for name in state):
            self.reset_magnet()

    def reset_magnet(self) -> None:
        """Called when the actor's weights have been replaced from outside."""
        if "magnet" in self.networks:
            self.networks["magnet"].load_state_dict(self.actor.state_dict())

    def use_cores(self, count: int) -> int:
        """Offers cores for threads of its own. Returns how many that leaves for torch's."""
        return count

    def replay_state(self) -> dict[str, np.ndarray] | None:
        return None

    def restore_replay(self, state: Weights) -> None:
        """Only an off-policy learner has a replay."""

    def add_network(self, name: str, network: nn.Module) -> None:
        self.networks[name] = network.to(self.device)

    def record_stats(self, stats: Mapping[str, Tensor | float]) -> None:
        for name, value in stats.items():
            self._stats[name].append(value.detach() if isinstance(value, Tensor) else value)

    def learning_rate(self, step: int) -> float:
        hparams = self.settings.hyperparameters
        return scheduled(
            hparams.learning_rate_schedule, hparams.learning_rate, LEARNING_RATE_END, step, self.settings.max_steps
        )

    def update_normalizers(self, observations: list[Tensor], rows: Tensor) -> None:
        for normalizer in (self.actor.normalizer, *(signal.normalizer for signal in self.signals.values())):
            normalizer.update(observations, rows)

    def train_signals(self, steps: Steps, rng: np.random.Generator) -> None:
        for name, signal in self.signals.items():
            loss, stats = signal.loss(steps, rng)
            self.optimizers[name].minimize(loss, getattr(self.rewarded[name], "learning_rate"))  # noqa: B009
            signal.after_step(stats)
            self.record_stats(stats)

    def is_non_episodic(self, signal: str) -> bool:
        return signal in self.signals and self.signals[signal].non_episodic

    @staticmethod
    def _assign(live: Mapping[str, Tensor], values: Mapping[str, Tensor]) -> None:
        for name, tensor in live.items():
            tensor.copy_(values[name])


@torch.no_grad()
def ema_update(follower: nn.Module, leader: nn.Module, share: float) -> None:
    for behind, ahead in zip(follower.state_dict().values(), leader.state_dict().values(), strict=True):
        if behind.is_floating_point():
            behind.lerp_(ahead, share)


def build_signal(name: str, spec: PolicySpec, settings: SignalSettings, expert: Transitions | None) -> Signal:
    if isinstance(settings, GailSettings):
        return Gail(spec, settings, expert)
    return Curiosity(spec, settings) if name == "curiosity" else Rnd(spec, settings)

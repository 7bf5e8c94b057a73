"""Makes the hyperparameters of each update. It holds no tensor, so the training loop may own it."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from trainer.config.schedules import EPSILON_END, LEARNING_RATE_END, scheduled
from trainer.config.settings import BehaviorSettings, OnPolicyHyperparameters
from trainer.experience import Rollout
from trainer.learn.contempt import Contempt
from trainer.learn.gentle_start import GentleStart
from trainer.learn.steering import Steering


class Hyperparameters(NamedTuple):
    """The values that may change from one update to the next."""

    learning_rate: float
    remaining: float = 1.0  # the share of the run that is still to come
    policy_share: float = 1.0  # of the learning rate, for the policy's own weights
    gamma: float | None = None  # for the game's own rewards, in place of the setting
    novelty: float = 0.0  # the pay for it, in the units of a return
    cloning_rate: float | None = None  # None once behavioural cloning has ended
    # While another run's network is imitated: the share of that course still to come, before and after this update.
    teaching: tuple[float, float] | None = None
    has_spare_time: Callable[[], bool] = lambda: False  # whether a further gradient step would keep nothing waiting
    # Only PPO and POCA read the rest: the clip range, lambda, the weights of three loss terms, and a cost of time.
    epsilon: float = 0.0
    lambd: float | None = None  # in place of the setting
    beta: float = 0.0
    log_barrier: float = 0.0
    magnet: float = 0.0
    step_cost: float = 0.0  # that contempt adds, in the game's units


@dataclass
class Schedule:
    settings: BehaviorSettings
    gentle_start: GentleStart | None = None  # of a policy that came from another run
    # For a run that ends early: the steps between which the rest of the schedule is run through.
    wind_down: tuple[int, int] | None = None
    steering: Steering = field(default_factory=Steering)
    contempt: Contempt = field(default_factory=Contempt)

    @property
    def last_step(self) -> int:
        return self.wind_down[1] if self.wind_down else self.settings.max_steps

    @property
    def mixing(self) -> float:
        """How far the policy is kept to mixed play, from 0 to 1. A magnet slows all other learning."""
        given = self.settings.hyperparameters
        if not (isinstance(given, OnPolicyHyperparameters) and given.magnet):
            return 0.0
        return self.steering.mixing if "magnet" in given.steered else 1.0

    def hyperparameters(self, step: int, steps: int) -> Hyperparameters:
        """Returns those for an update on `steps` steps, which were gathered from `step` on."""
        given, last, step = self.settings.hyperparameters, self.settings.max_steps, self._position(step)
        remaining = scheduled("linear", 1.0, 0.0, step, last)
        values = Hyperparameters(
            learning_rate=scheduled(given.learning_rate_schedule, given.learning_rate, LEARNING_RATE_END, step, last),
            remaining=remaining,
            novelty=given.novelty * self.steering.novelty_share(remaining),
            gamma=self.steering.gamma() if "gamma" in given.steered else None,
            cloning_rate=self._cloning_rate(step),
        )
        if self.gentle_start:
            values = values._replace(
                policy_share=self.gentle_start.rate_share(step, last),
                teaching=self.gentle_start.teaching(step, steps, last),
            )
        if not isinstance(given, OnPolicyHyperparameters):
            return values
        if magnet := given.magnet:
            end = magnet.strength if magnet.strength_end is None else magnet.strength_end
            values = values._replace(magnet=self.mixing * scheduled("linear", magnet.strength, end, step, last))
        beta = scheduled(given.beta_schedule, given.beta, given.beta_end, step, last)
        if "beta" in given.steered:
            beta = self.steering.beta(beta, given.settling * (1 - self.mixing))
        fixed_gamma = None if "gamma" in given.steered else self.settings.gamma
        if "learning_rate" in given.steered:
            values = values._replace(learning_rate=values.learning_rate * self.steering.rate_share)
        return values._replace(
            epsilon=scheduled(given.epsilon_schedule, given.epsilon, EPSILON_END, step, last),
            lambd=self.steering.lambd(given.lambd, fixed_gamma) if "lambd" in given.steered else None,
            beta=beta,
            log_barrier=scheduled(given.beta_schedule, given.log_barrier, given.log_barrier / 10, step, last),
            step_cost=self.contempt.step_cost(given.contempt, values.gamma or self.settings.gamma),
        )

    def observe_play(self, rollout: Rollout) -> None:
        """Takes the measurements that the settings ask for."""
        given = self.settings.hyperparameters
        if given.steered or given.novelty:
            self.steering.observe_play(rollout)
        # The draws of a policy that comes from another run say nothing of how beginners play.
        if isinstance(given, OnPolicyHyperparameters) and given.contempt and self.gentle_start is None:
            self.contempt.observe_play(rollout)

    def _position(self, step: int) -> int:
        """Returns how far the schedule has come, in steps up to max_steps. A wind-down speeds it up."""
        if self.wind_down is None or step <= self.wind_down[0]:
            return step
        first, last = self.wind_down
        return first + (step - first) * (self.settings.max_steps - first) // max(1, last - first)

    def _cloning_rate(self, step: int) -> float | None:
        cloning = self.settings.behavioral_cloning
        if cloning is None or 0 < cloning.steps <= step:
            return None
        rate = cloning.strength * self.settings.hyperparameters.learning_rate
        return scheduled("linear" if cloning.steps else "constant", rate, 0.0, step, cloning.steps)

    def state(self) -> dict[str, Any]:
        return {
            "max_steps": self.settings.max_steps,
            "gentle_start": self.gentle_start,
            "wind_down": self.wind_down,
            "steering": asdict(self.steering),
            "contempt": asdict(self.contempt),
        }

    @classmethod
    def restored(cls, settings: BehaviorSettings, state: Mapping[str, Any]) -> "Schedule":
        """An early end holds on a resume, unless max_steps has been raised or now comes sooner."""
        schedule = cls(settings, steering=Steering(**state["steering"]), contempt=Contempt(**state["contempt"]))
        if state["gentle_start"]:
            schedule.gentle_start = GentleStart(*state["gentle_start"])
        if state["wind_down"] and state["wind_down"][1] <= settings.max_steps <= state["max_steps"]:
            schedule.wind_down = tuple(state["wind_down"])
        return schedule

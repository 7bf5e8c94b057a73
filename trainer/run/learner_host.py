"""The loop's only way to a learner: gathers its rollouts, updates it beside the games, and publishes each version.

Updates and saves of all learners run one after another on one thread, so a save never sees half an update. Arrays go
in and copies come out.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from ghost.lineup import LIVE, PolicyId
from trainer.config.settings import BehaviorSettings
from trainer.errors import NotFinite, TrainerError
from trainer.experience import Rollout
from trainer.learn.factory import build_learner
from trainer.learn.introspection import insight_of
from trainer.learn.learner import Interrupted
from trainer.learn.schedule import Hyperparameters, Schedule
from trainer.learn.setup import Setup
from trainer.learn.torch_threads import set_up_thread
from trainer.models.init_source import InitSource
from trainer.models.warm_start import read_source, start_from
from trainer.nets.actor import set_weights
from trainer.observer import Observer
from trainer.playstyle.clips import Clip
from trainer.rollout.sources import NetworkWeights
from trainer.rollout.storage import StoragePlan
from trainer.run.cpu_budget import CpuBudget
from trainer.run.plan import LaunchOptions
from trainer.sensor_matching import Layouts
from trainer.spec import StoredPolicy, Weights
from trainer.store.manifest import LearnerEntry
from trainer.worker.group import WorkerGroup
from trainer.worker.messages import Push, RolloutMessage, StopLearning

_UNDONE_IN_A_ROW = 5
# A buffer may fill with fewer rows than the last one did, and the games would then freeze until the update ends.
_THROTTLED_SHARE = 0.9
# The buffer is to be full this long before the update ends. Otherwise a learner with short updates would idle between
# them, for as long as the estimate was off.
_FULL_EARLY_S = 0.12
# An on-policy learner begins no extra pass once the old policy has played this share of the next buffer.
_STALE_SHARE = 0.4
_WIND_DOWN_SHARE, _WIND_DOWN_UPDATES = 0.2, 8


class Saved(NamedTuple):
    state: Weights
    replay: Weights | None


def learner_thread() -> Executor:
    """Returns the thread that all learners share. The calling thread keeps one core for torch."""
    torch.set_num_threads(1)
    return ThreadPoolExecutor(1, "learner", set_up_thread, (1,))


class LearnerHost:
    """`restore`, `warm_start` and `copy` come before `begin`, and touch the learner from the caller's thread."""

    def __init__(
        self, policy: PolicyId, setup: Setup, workers: WorkerGroup, thread: Executor, budget: CpuBudget
    ) -> None:
        self.policy, self.behavior, self.setup = policy, policy.behavior, setup
        self.spec, self.settings, self.schedule = setup.spec, setup.settings, Schedule(setup.settings)
        self._workers, self._thread, self._budget, self._learner = workers, thread, budget, build_learner(setup)
        self.step = self.weights_step = 0  # The second counts the steps that `weights` have learned from.
        self.weights: Weights = self._learner.acting_weights()
        self.version = 0  # the count of its updates
        self.starting_policy: StoredPolicy | None = None  # the model that `warm_start` began from
        self.pause_at: int | None = None  # a step at which to end, with the schedule left as it is
        self.generation = 0  # tells its rows from those of an earlier learner with the same id
        self.stopped = self.interrupted = False
        self.update: Future[tuple[Weights, int, dict[str, float]]] | None = None
        self._messages: list[RolloutMessage] = []
        self._update_step = self._undone = self._rows_expected = self._rows_gathered = 0
        self._hyperparameters = Hyperparameters(0.0)  # of the last update that began
        self._began: float | None = None
        self._progress = self._last_seconds = 0.0

    def restore(self, entry: LearnerEntry, saved: Saved) -> None:
        self._learner.restore(saved.state)
        self._learner.restore_replay(saved.replay or {})
        self.step = self.weights_step = entry.step
        self.weights, self.version = self._learner.acting_weights(), self._learner.updates
        self.schedule = Schedule.restored(self.settings, entry.schedule)

    def warm_start(
        self, origin: InitSource, launch: LaunchOptions, observer: Observer, layouts: Layouts
    ) -> list[Weights]:
        """Starts from another run, and returns its pool. `layouts` are those that the game's observations show."""
        source = read_source(origin, self.spec, launch.allow_code)
        if not launch.starts_gently:
            source = replace(source, steps=0)
        start = start_from(self.behavior, self._learner, source, observer, layouts)
        self.starting_policy, self.schedule.gentle_start = start.policy, start.gentle_start
        self.weights = self._learner.acting_weights()
        return start.pool

    def copy(self, weights: Weights) -> None:
        """Starts the actor from these weights."""
        set_weights(self._learner.actor, weights)
        self.weights = self._learner.acting_weights()

    def begin(self) -> None:
        """Sends the workers the first weights."""
        self.stopped = self.finished
        self._publish()

    @property
    def last_step(self) -> int:
        return self.schedule.last_step if self.pause_at is None else min(self.schedule.last_step, self.pause_at)

    @property
    def finished(self) -> bool:
        return self.step >= self.last_step

    @property
    def is_due(self) -> bool:
        """Whether an update should begin. When the steps are all in, a rest that fills a minibatch is enough."""
        filled, wanted = sum(message.filled for message in self._messages), self._learner.rows_per_update + 1
        if not self.stopped:
            return filled >= wanted
        return filled >= min(wanted, self.settings.hyperparameters.batch_size) and self._buffer_start() < self.last_step

    @property
    def is_untrained(self) -> bool:
        """Whether building it again would lose nothing. Another run's weights can be had again only in this start."""
        has_stored_skill = self.schedule.gentle_start is not None and self.starting_policy is None
        return not (self.version or self.update or has_stored_skill)

    def adopt(self, settings: BehaviorSettings) -> None:
        """Goes on under other settings for the same actor, once any update under way has ended."""
        plan, self.setup = self._storage_plan(), replace(self.setup, settings=settings)
        self._thread.submit(self._rebuild).result()
        self.settings = self.schedule.settings = settings
        if self._storage_plan() != plan:  # The rows so far are cut and grouped for the old settings.
            self.generation, self._messages = self.generation + 1, []
            self._budget.waiting.discard(self.policy)
        self._publish()

    def _rebuild(self) -> None:
        successor = build_learner(self.setup)
        successor.take_over(self._learner)
        self._learner = successor

    def _buffer_start(self) -> int:
        """The schedule goes by this step. At the buffer's end, the last update would have a learning rate of zero."""
        return max(0, self.step - sum(message.rollout.steps for message in self._messages))

    def wind_down(self) -> None:
        """Ends the run early, with what is left of the schedule run through first."""
        steps = max(int(_WIND_DOWN_SHARE * self.step), _WIND_DOWN_UPDATES * self._learner.rows_per_update)
        self.schedule.wind_down = self.step, min(self.last_step, self.step + steps)

    def count(self, steps: int, rows: int) -> None:
        self.step += steps
        self._rows_gathered += rows

    def receive(self, message: RolloutMessage) -> None:
        if message.generation == self.generation:
            self._messages.append(message)
            if self.is_due:
                self._budget.waiting.add(self.policy)

    def stop(self) -> None:
        """Its policy plays on, but its rows are no longer kept."""
        self.stopped = True
        self._workers.send(StopLearning(self.policy))
        self._publish()

    def submit(self) -> None:
        """Queues an update on the rollouts so far."""
        rollouts = [message.rollout for message in self._messages]
        for rollout in rollouts:
            self.schedule.observe_play(rollout)
        hyperparameters = self.schedule.hyperparameters(self._buffer_start(), sum(each.steps for each in rollouts))
        self._hyperparameters = hyperparameters._replace(has_spare_time=self._has_spare_time)
        self._began, self._progress, self._update_step, self._messages = None, 0.0, self.step, []
        self._rows_expected, self._rows_gathered = max(self._rows_gathered, 1), 0
        self.update = self._thread.submit(self._update, rollouts, self._hyperparameters)

    def collect(self, warn: Callable[[str], None]) -> dict[str, float]:
        """Waits for the update under way, publishes its weights, and returns its statistics."""
        assert self.update
        update, self.update = self.update, None
        try:
            self.weights, self.version, stats = update.result()
        except NotFinite:
            self._undone += 1
            what = f"{self.behavior}: an update gave NaN or infinite numbers, and was rolled back"
            if self._undone >= _UNDONE_IN_A_ROW:
                raise TrainerError(
                    f"{what}, {self._undone} times in a row.\n"
                    "Lower learning_rate, set normalize: true, or scale the rewards down; then go on with --resume."
                ) from None
            warn(f"{what}.")
            return {}
        except Exception as error:
            flags = "--resume" if self.setup.device == "cpu" else "--resume, and --torch-device cpu if the GPU failed"
            raise TrainerError(
                f"the learner of {self.behavior} failed: {type(error).__name__}: {error}\n"
                f"The last good state is kept. Go on with {flags}; --debug shows where it failed."
            ) from error
        if self._hyperparameters.policy_share == 1:  # A policy that is held back shows nothing of the settings.
            self.schedule.steering.observe_update(stats, self._hyperparameters.remaining)
        self._undone, self.weights_step = 0, self._update_step
        self._publish()
        return stats

    def save(self) -> Future[Saved]:
        """Queues the taking of a copy of its state."""
        return self._thread.submit(lambda: Saved(self._learner.state(), self._learner.replay_state()))

    def insight(self, clips: Sequence[Clip], has_rivals: bool) -> Future[dict[str, Any]]:
        """Queues a look at which sensors it relies on in these games, and at what it expected of them."""
        return self._thread.submit(lambda: insight_of(self._learner, clips, has_rivals))

    def seconds_per_row(self) -> float:
        """Returns the delay for each row that fills the next buffer just before this update ends.

        The games then slow down evenly, and do not freeze.
        """
        if self.update is None or self.stopped:
            return 0.0
        spent = time.monotonic() - self._began if self._began else 0.0
        duration = spent / self._progress if self._progress > 0.03 else self._last_seconds
        rows_left = max(_THROTTLED_SHARE * self._rows_expected - self._rows_gathered, 0.02 * self._rows_expected)
        return max(0.0, duration - spent - _FULL_EARLY_S) / rows_left

    def _has_spare_time(self) -> bool:
        """Asked on the learners' thread. A serial run has none, since its games wait and it must repeat exactly."""
        if self.settings.trainer_type != "sac" and self._rows_gathered > _STALE_SHARE * self._rows_expected:
            return False
        return not (self._budget.is_serial or self._budget.waiting or self.stopped)

    def _publish(self) -> None:
        plan = None if self.stopped else self._storage_plan()
        followed = int(self.policy.name == LIVE)
        self._workers.send(Push(*self.policy, NetworkWeights(self.weights), self.version, plan, followed))

    def _storage_plan(self) -> StoragePlan:
        return StoragePlan(
            rows_per_update=self._learner.rows_per_update // self._workers.size,
            time_horizon=self.settings.time_horizon,
            sequence_length=self.settings.sequence_length,
            keep_groups=self.settings.uses_groups,
            serial=self.generation,
            noise_span=self.settings.noise_span,
        )

    def _update(
        self, rollouts: list[Rollout], hyperparameters: Hyperparameters
    ) -> tuple[Weights, int, dict[str, float]]:
        """Runs on the learners' thread, as does `_on_progress`."""
        began = self._began = time.monotonic()
        self._budget.waiting.discard(self.policy)
        rollout = Rollout.join(rollouts)
        rollouts.clear()  # So that the rows are in memory only once.
        self._take_cores()
        stats = self._learner.update(rollout, hyperparameters, self._on_progress)
        self._last_seconds = time.monotonic() - began
        return self._learner.acting_weights(), self._learner.updates, stats

    def _on_progress(self, done: float) -> None:
        if self.interrupted:
            raise Interrupted
        self._progress = done
        self._take_cores()

    def _take_cores(self) -> None:
        parts = self._learner.parts
        parts.cores, for_torch = self._budget.threads()
        if parts.is_tracing:  # torch has little left to do, and its idle threads would spin on the parts' cores.
            for_torch = 1
        if for_torch != torch.get_num_threads():
            set_up_thread(for_torch)

"""A run's learners, by policy id: restored from a checkpoint, or made when a game first shows their behaviour."""

import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ghost.lineup import PolicyId, Seat
from trainer.config.memory_estimate import require_memory
from trainer.config.recipe_rules import SceneFacts
from trainer.config.recipes import Recipe, decide
from trainer.config.settings import BehaviorSettings
from trainer.config.tuning import is_undecided
from trainer.errors import SceneChanged, SpecMismatch, TrainerError
from trainer.export.model import checked_acting_graph
from trainer.learn.setup import Setup, policy_spec
from trainer.models.compatibility import (
    require_compatible_spec,
    require_permission,
    require_teachable,
    unknown_behavior,
)
from trainer.models.init_source import find_init_source, is_sac, network_of
from trainer.observer import Observer
from trainer.run.cpu_budget import CpuBudget
from trainer.run.devices import choose_device
from trainer.run.exploiters import best_response, exploiters_of
from trainer.run.league import League, Pins
from trainer.run.learner_host import LearnerHost, Saved, learner_thread
from trainer.run.plan import RunPlan
from trainer.run.probe import Probe, Seen
from trainer.spec import PolicySpec, Weights, describe_actions, describe_sensor, is_goal, sensor_kind, spec_differences
from trainer.store.archive import snapshot_name
from trainer.store.checkpoints import Checkpoint
from trainer.store.manifest import CorruptFile
from trainer.unity.demo import load_demonstrations
from trainer.unity.limits import BEHAVIORS
from trainer.worker.messages import AddBehavior, BehaviorInfo, JoinRequest


class _Prepared(NamedTuple):
    """A behaviour with every step behind it that can fail, and nothing of the run changed yet."""

    host: LearnerHost
    setup: AddBehavior
    pins: Pins
    pool: list[Weights]  # inherited from another run
    recipe: Recipe | None


class Population:
    def __init__(self, plan: RunPlan, league: League, observer: Observer) -> None:
        settings = plan.settings
        self.plan, self.league, self.workers, self.observer = plan, league, league.workers, observer
        self.device, self.thread = choose_device(settings.torch_settings.device, observer.warn), learner_thread()
        self.budget = CpuBudget(settings.torch_settings, 1 if plan.launch.ray else settings.env_settings.num_envs)
        self.chosen_players: int | None = None  # where the run chooses their number
        self.learners: dict[PolicyId, LearnerHost] = {}
        self.main: dict[str, LearnerHost] = {}  # by behaviour: the learner whose model ships
        self.teams: dict[str, set[int]] = {}  # of the behaviours that a game has shown since the trainer started
        self.recipes: dict[str, Recipe] = {}  # of the behaviours whose settings follow the scene
        self.probe = Probe(self.workers)
        self._probed_game_is_launched = False

    def __iter__(self) -> Iterator[LearnerHost]:
        return iter(list(self.learners.values()))

    def interrupt(self) -> None:
        """Ends the updates under way at their next gradient step."""
        for host in self:
            host.interrupted = True

    def restore(self, checkpoint: Checkpoint) -> None:
        self.league.controller.restore(checkpoint.manifest.league)
        for behavior, entry in checkpoint.manifest.behaviors.items():
            given = self.plan.settings.for_behavior(behavior) or entry.given_settings()
            settings = entry.resumed_with(given)
            host = self._main_learner(behavior, entry.policy_spec(), settings)
            try:
                replay = checkpoint.replay(behavior)
            except CorruptFile as damage:
                replay = None
                self.observer.warn(f"{damage}. {behavior} goes on with an empty replay buffer.")
            host.restore(entry, Saved(checkpoint.learner_state(behavior), replay))
            self._register(self._prepare(host, [], entry.recipe(given)), checkpoint)
            if settings.self_play:
                self.league.refill(host, self.plan.folder, checkpoint.manifest.pool(behavior))

    def admit(self, join: JoinRequest) -> None:
        """Raises `SpecMismatch` before anything has changed, if the game cannot be trained.

        It is fatal only where the run has no other game to go on with. While nothing has been trained, a game with
        other behaviours, sensors or actions raises `SceneChanged`.
        """
        if join.is_first and self._can_start_again() and any(map(self._is_news, join.behaviors)):
            raise SceneChanged
        for info in join.behaviors:
            self._check(info, join.launched, join.launched or not self.teams)
        probed = [info for info in join.behaviors if self._awaits_recipe(info.behavior)]
        self._add(join._replace(behaviors=[info for info in join.behaviors if info not in probed]), {})
        for info in probed:
            self.probe.add(info)
            self._probed_game_is_launched |= join.launched

    def finish_probe(self) -> None:
        """Makes learners for the behaviours that have been probed, as if one game had shown them all."""
        seen = dict(self.probe)
        join = JoinRequest(-1, self._probed_game_is_launched, [each.info for each in seen.values()])
        self.probe.clear()
        self._probed_game_is_launched = False
        try:
            self._add(join, seen)
        except SpecMismatch as mismatch:
            if mismatch.fatal:
                raise
            self.observer.warn(f"{mismatch}\nIt goes on playing at random, and is not trained.")

    def follow_scene(self, grouped: Collection[str]) -> None:
        """Has each recipe choose again if its scene has grown. `grouped` are the behaviours that now play in groups."""
        teams = len(set().union(*self.teams.values()))
        for behavior, recipe in self.recipes.items():
            host, grown = self.main[behavior], recipe.seeing(teams, self._games(), behavior in grouped)
            if grown is recipe or host.stopped:
                continue
            self.recipes[behavior] = grown
            (settings, reasons), earlier_reasons = decide(*grown), decide(*recipe)[1]
            if settings == host.settings:
                continue
            self.observer.notice(f"{behavior}: the scene has grown, so recipe auto has chosen again.")
            for reason in (reason for reason in reasons if reason not in earlier_reasons):
                self.observer.notice(f"  {reason}")
            gains_rivals = settings.self_play and not host.settings.self_play
            host.adopt(settings)
            if gains_rivals:
                self.league.enter(host, {})
                self.league.snapshot(host)
                self.league.meet([Seat(behavior, team) for team in self.teams.get(behavior, ())], under_way=True)

    def renew(self, finished: LearnerHost) -> None:
        """An exploiter that has had its steps joins the pool, and a new one takes its place."""
        main = self.main[finished.behavior]
        name = snapshot_name("exploiter", main.step, finished.weights)
        self.league.controller.push(main.behavior, name, "exploiter", main.step, finished.weights)
        successor = self._exploiter(finished.policy)
        successor.generation = finished.generation + 1
        successor.begin()

    def _games(self) -> int:
        """Returns how many are connected, or will be once all players have started. Those on trial do not count."""
        if self.chosen_players:
            return self.chosen_players
        env = self.plan.settings.env_settings
        return max(1, self.workers.games, env.num_envs * self.workers.size if env.env_path else 0)

    def _can_start_again(self) -> bool:
        is_set_up = bool(self.main or self.probe)
        return is_set_up and not self.plan.launch.ray and all(host.is_untrained for host in self)

    def _is_news(self, info: BehaviorInfo) -> bool:
        """Whether the config allows this behaviour, and the run is not set up for it as it is."""
        known = {name: host.spec.behavior_spec for name, host in self.main.items()}
        known |= {name: seen.info.behavior_spec for name, seen in self.probe.items()}
        if info.behavior in known:
            return bool(spec_differences(known[info.behavior], info.behavior_spec))
        return self.plan.settings.for_behavior(info.behavior) is not None

    def _awaits_recipe(self, behavior: str) -> bool:
        settings = self.plan.settings.for_behavior(behavior)
        return behavior not in self.main and settings is not None and is_undecided(settings)

    def _add(self, join: JoinRequest, seen: Mapping[str, Seen]) -> None:
        under_way = bool(self.teams)
        fatal = join.launched or not under_way
        teams = len({seat.team for seat in join.seats}.union(*self.teams.values()))
        try:
            new = (info for info in join.behaviors if info.behavior not in self.main)
            newcomers = [self._create(info, seen.get(info.behavior, Seen(info)), teams) for info in new]
        except Exception as error:
            if fatal and not isinstance(error, TrainerError):
                raise
            raise SpecMismatch(str(error) or type(error).__name__, fatal) from error
        for newcomer in newcomers:
            self._register(newcomer)
            if newcomer.host.settings.self_play:
                self.league.inherit(newcomer.host, newcomer.pool)
        teams_before = {info.behavior: len(self.teams.get(info.behavior, ())) for info in join.behaviors}
        for info in join.behaviors:
            if info.behavior not in self.teams:
                self._introduce(info, self.main[info.behavior])
            self.teams.setdefault(info.behavior, set()).update(info.teams)
        self.follow_scene({info.behavior for info in join.behaviors if info.grouped})
        for behavior, before in teams_before.items():
            if before < 2 <= len(self.teams[behavior]) and not self.main[behavior].settings.self_play:
                self.observer.notice(
                    f"{behavior} plays on several teams but has no self_play block, so all of them learn as one "
                    "policy, with no past opponents and no rating."
                )
        self.league.meet(join.seats, under_way)

    def _check(self, info: BehaviorInfo, launched: bool, fatal: bool) -> None:
        settings, first = self.plan.settings, info.behavior not in self.teams
        if host := self.main.get(info.behavior):
            run = settings.checkpoint_settings.run_id
            require_compatible_spec(info.behavior, host.spec.behavior_spec, info.behavior_spec, run, fatal and first)
        elif seen := self.probe.get(info.behavior):
            run = settings.checkpoint_settings.run_id
            require_compatible_spec(info.behavior, seen.info.behavior_spec, info.behavior_spec, run, False)
        elif settings.for_behavior(info.behavior) is None:
            raise unknown_behavior(info.behavior, list(settings.behaviors or self.main), fatal=launched)
        elif len(self.main) + len(self.probe) >= BEHAVIORS:
            raise SpecMismatch(
                f'"{info.behavior}" is one behaviour more than the {BEHAVIORS} that a run can train.', fatal
            )

    def _create(self, info: BehaviorInfo, seen: Seen, teams: int) -> _Prepared:
        settings = self.plan.settings.for_behavior(info.behavior)
        assert settings
        # Resuming wins over a leftover init_path, but a behaviour that is new to the run may still use its own.
        origin = find_init_source(info.behavior, settings, self.plan.settings, self.observer)
        recipe = None
        if is_undecided(settings):
            facts = SceneFacts(
                spec=info.behavior_spec,
                agents_per_game=max(1, seen.agents),
                games=self._games(),
                teams=teams,
                has_groups=info.grouped,
                hides_state=seen.hides_state,
                is_guided=seen.is_guided,
                inherited=network_of(origin) if origin else None,
                inherits_sac=origin is not None and is_sac(origin),
            )
            given, (settings, reasons) = settings, decide(settings, facts)
            recipe = Recipe(given, facts).begun(settings)
            self.observer.notice(f"{info.behavior}: recipe auto has chosen as follows. Any key that you set wins.")
            for reason in reasons:
                self.observer.notice(f"  {reason}")
        spec = policy_spec(info.behavior_spec, settings)
        host = self._main_learner(info.behavior, spec, settings, info.bytes_per_row)
        pool = host.warm_start(origin, self.plan.launch, self.observer, info.ray_layouts) if origin else []
        return self._prepare(host, pool, recipe)

    def _main_learner(
        self, behavior: str, spec: PolicySpec, settings: BehaviorSettings, bytes_per_row: int = 0
    ) -> LearnerHost:
        require_permission(spec, self.plan.launch.allow_code, behavior, settings)
        inputs = sum(sensor.shape[0] for sensor in spec.sensors if sensor_kind(sensor) == "vector")
        require_memory(behavior, settings, bytes_per_row, inputs, has_goal=any(map(is_goal, spec.sensors)))
        users = {"gail": settings.reward_signals.gail, "cloning": settings.behavioral_cloning}
        order = self.plan.settings.env_settings.float_image_order
        demos = {
            name: load_demonstrations(
                Path(user.demo_path),
                spec.behavior_spec,
                order,
                reads_actions=getattr(user, "use_actions", True),
                warn=self.observer.warn,
            )
            for name, user in users.items()
            if user
        }
        seed = (self.plan.seed + zlib.crc32(behavior.encode())) % 2**32
        teacher = self.plan.launch.teachers.get(behavior)
        if teacher:
            require_teachable(behavior, teacher.spec.behavior_spec, spec.behavior_spec)
        try:
            return self._host(PolicyId(behavior), Setup(spec, settings, seed, self.device, demos, teacher))
        except TrainerError as error:
            raise TrainerError(f"{behavior}: {error}") from error

    def _exploiter(self, policy: PolicyId) -> LearnerHost:
        main = self.main[policy.behavior]
        assert main.settings.self_play and main.settings.self_play.exploiters
        wanted = main.settings.self_play.exploiters
        seed = main.setup.seed + main.step + zlib.crc32(policy.name.encode())
        setup = replace(main.setup, settings=best_response(main.settings, wanted.steps), seed=seed)
        host = self.learners[policy] = self._host(policy, setup)
        if not wanted.from_scratch:
            host.copy(main.weights)
        return host

    def _host(self, policy: PolicyId, setup: Setup) -> LearnerHost:
        return LearnerHost(policy, setup, self.workers, self.thread, self.budget)

    def _prepare(self, host: LearnerHost, pool: list[Weights], recipe: Recipe | None) -> _Prepared:
        host.pause_at = self.plan.launch.pause_at
        spec, self_play = host.spec, host.settings.self_play
        graph = checked_acting_graph(spec, host.weights)
        setup = AddBehavior(
            host.behavior, spec.behavior_spec, host.settings.network_settings.deterministic, spec, graph
        )
        pins = self.league.open_pins(host.behavior, self_play.pinned if self_play else ())
        return _Prepared(host, setup, pins, pool, recipe)

    def _register(self, prepared: _Prepared, checkpoint: Checkpoint | None = None) -> None:
        """Adds a behaviour's main learner, and then its others, which go on from `checkpoint` if it has them."""
        main = prepared.host
        self.learners[main.policy] = self.main[main.behavior] = main
        if prepared.recipe:
            self.recipes[main.behavior] = prepared.recipe
        self.workers.send(prepared.setup)
        main.begin()
        if main.settings.self_play:
            self.league.enter(main, prepared.pins)
        stored = checkpoint.manifest.behaviors[main.behavior].others if checkpoint else {}
        for member, share in exploiters_of(main.settings).items():
            self.league.controller.add_member(main.behavior, member, share)
            host = self._exploiter(PolicyId(main.behavior, member.name))
            if checkpoint and member.name in stored:
                try:
                    host.restore(stored[member.name], Saved(checkpoint.learner_state(*host.policy), None))
                except CorruptFile as damage:
                    self.observer.warn(f"{damage}. {member.name} of {main.behavior} starts again.")
            host.begin()

    def _introduce(self, info: BehaviorInfo, host: LearnerHost) -> None:
        settings, behavior_spec = host.settings, host.spec.behavior_spec
        sensors = ", ".join(map(describe_sensor, behavior_spec.observation_specs))
        actions = describe_actions(behavior_spec.action_spec)
        self.observer.notice(
            f"{info.behavior}: {settings.trainer_type.upper()}{' with self-play' if settings.self_play else ''}. "
            f"Observations {sensors}; actions {actions}."
        )
        if "recipe" not in settings.model_fields_set and not (self.teams or self.plan.checkpoint):
            self.observer.notice("To have the trainer choose the tuning keys, start a run with --recipe auto.")
        if info.grouped and not settings.uses_groups:
            self.observer.notice(
                f"{info.behavior} has agent groups. {settings.trainer_type.upper()} adds the group's reward to each "
                "member's; trainer_type poca would also tell who earned it."
            )

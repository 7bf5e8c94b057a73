"""Says who plays: snapshots, partners, pinned opponents, other learners, and the referee in its share of the games."""

from collections.abc import Mapping, Sequence
from functools import partial

from mlagents_envs.base_env import BehaviorSpec

from ghost.controller import GhostController, Member, Rules
from ghost.lineup import Offer, Role, Seat
from ghost.scheduler import Scheduler
from ghost.snapshot import BadPush, Ghost
from trainer.config.settings import PinnedOpponent, SelfPlaySettings
from trainer.errors import TrainerError
from trainer.evaluation.referee import Referee
from trainer.evaluation.wording import NO_ENDINGS
from trainer.models.resolve import ModelLoader
from trainer.models.rivals import Rival, open_rival, players_for
from trainer.rollout.agent_runner import SeatInPlay
from trainer.rollout.sources import NetworkWeights, PolicySource
from trainer.run.learner_host import LearnerHost
from trainer.run.scoring import Scoring
from trainer.spec import Weights
from trainer.store.archive import read_snapshot, snapshot_name
from trainer.store.folder import RunFolder
from trainer.store.manifest import CorruptFile, Snapshot
from trainer.worker.group import WorkerGroup
from trainer.worker.messages import Push, RemovePolicy, Report, SetLineups

# The turn passes on when the waiting teams have made this many decisions, and the learning team none.
_ABSENT_DECISIONS = 5000
# An episode this long, in decisions, may be one that never ends.
_LONG_EPISODE = 200
_LEARNING_SHARE = 0.5  # of a behaviour's agents, at the least

Pins = dict[tuple[str, str], tuple[Rival, float]]  # (the behaviour that faces it, its name) -> (rival, share)


def _rules(settings: SelfPlaySettings) -> Rules:
    return Rules(
        save_steps=settings.save_steps,
        team_change=settings.team_change,
        swap_steps=settings.swap_steps,
        window=settings.window,
        latest_ratio=settings.play_against_latest_model_ratio,
        learn_from_latest=settings.learn_from_latest,
        matchmaking=settings.matchmaking,
        keep_old=settings.keep_old,
    )


class League:
    def __init__(self, workers: WorkerGroup, scoring: Scoring, seed: int, loader: ModelLoader) -> None:
        observer = scoring.observer
        self.workers, self.scoring, self.judge, self.observer = workers, scoring, scoring.judge, observer
        self.controller, self.referee = GhostController(seed, scoring.win_rate), Referee(scoring.judge)
        self.refereed: list[Offer] = []  # the referee's lineups; the controller's get the rest of the games
        self.behavior_specs: dict[str, BehaviorSpec] = {}
        self._open = partial(open_rival, loader=loader)
        self._pins: Pins = {}
        self._configured: set[tuple[str, str]] = set()
        self._in_play: dict[Seat, SeatInPlay] = {}
        self._patience: dict[str, int] = {}  # decisions without a new episode, after which the user is warned
        self._absent_for = 0
        self._placed: set[tuple[str, str, str]] = set()
        # By behaviour and name, the opponents that are not weights of the behaviour's own network.
        self.foreign: dict[tuple[str, str], PolicySource] = {}
        self._pushed: dict[tuple[str, str], Ghost | PolicySource] = {}
        self._published: tuple[Offer, ...] = ()
        self._scheduler, self._drawn_from, self._drawn = Scheduler(), list[Offer](), self.controller.offers[0]
        self._changes_at_once = self._took_over = False

    def open_pins(self, behavior: str, pinned: Sequence[PinnedOpponent]) -> Pins:
        return {(behavior, pin.model): (self._open(pin.model), pin.share) for pin in pinned}

    def enter(self, host: LearnerHost, pins: Pins) -> None:
        assert host.settings.self_play
        shapes = {name: values.shape for name, values in host.weights.items()}
        self.controller.add_behavior(host.behavior, _rules(host.settings.self_play), shapes)
        self.scoring.add(host.behavior, host.settings.self_play.initial_elo)
        self.behavior_specs[host.behavior] = host.spec.behavior_spec
        self._pins |= pins
        self._configured |= pins.keys()
        self._patience[host.behavior] = min(host.settings.self_play.team_change, host.settings.max_steps // 4)
        if host.finished:
            self.controller.finish(host.behavior)

    def ghosts(self) -> list[tuple[str, Ghost]]:
        return [*self.referee.candidates.ghosts(), *self.referee.strangers.ghosts(), *self.controller.ghosts()]

    def roles(self) -> dict[Seat, Role]:
        """Returns the roles as they are really played: a new lineup reaches an agent only with its next episode."""
        return {
            seat: self._in_play[seat].role if seat in self._in_play else role
            for seat, role in self.controller.offers[0].lineup.roles.items()
        }

    def snapshot_due(self, host: LearnerHost) -> bool:
        """A snapshot waits for new weights, or the pool would hold and rate the same ones twice."""
        if not self.controller.snapshot_due(host.behavior):
            return False
        return host.weights_step > self.controller.pool(host.behavior).of_kind("recent")[-1].step

    def steps_in_a_round(self, behavior: str) -> int:
        """Returns about how many steps the behaviour takes while each of its agents plays one episode."""
        contest = self.judge.by_behavior.get(behavior)
        length = contest.decisions.total() / max(1, contest.episodes) if contest else 0.0
        agents = sum(played.agents for seat, played in self._in_play.items() if seat.behavior == behavior)
        return round(_LEARNING_SHARE * length * agents * self.workers.active)

    def refill(self, host: LearnerHost, folder: RunFolder, pool: Sequence[Snapshot]) -> None:
        """Pushes again what the archive holds. Whatever is missing, the learner's own weights make a pool."""
        faults = []
        for ghost in pool:
            try:
                weights = read_snapshot(folder, host.behavior, ghost.name)
                self.controller.push(host.behavior, ghost.name, ghost.kind, ghost.step, weights)
            except (CorruptFile, BadPush) as fault:
                faults.append(str(fault))
        if faults:
            self.observer.warn(
                f"{faults[0]}. {host.behavior} goes on without {len(faults)} of its {len(pool)} snapshots."
            )
        if not self.controller.pool(host.behavior).of_kind("recent"):
            self.snapshot(host)

    def inherit(self, host: LearnerHost, pool: Sequence[Weights]) -> None:
        """Another run's snapshots go in first, so that this run's own start is the newest."""
        for number, weights in enumerate(pool):
            self.controller.push(host.behavior, snapshot_name("inherited", number + 1, weights), "recent", 0, weights)
        self.snapshot(host)

    def snapshot(self, host: LearnerHost) -> None:
        name = snapshot_name("step", host.weights_step, host.weights)
        self.controller.push(host.behavior, name, "recent", host.weights_step, host.weights)
        self.controller.snapshot_taken(host.behavior)
        self.rate({host.behavior: self.controller.pool(host.behavior).of_kind("recent")[-1]})

    def rate(self, frozen: Mapping[str, Ghost]) -> None:
        """`frozen` holds, by behaviour, ghosts that have just been given the learners' weights."""
        in_play = {(behavior, ghost.name) for behavior, ghost in self.ghosts()}
        for behavior in frozen.keys() & self.scoring.ratings.keys():
            self.scoring.ratings[behavior].freeze(frozen[behavior].name, in_play)

    def set_refereed(self, offers: Sequence[Offer], at_once: bool = False) -> None:
        """`at_once`, agents change over in mid-episode. They also change back at once when those offers end."""
        self._changes_at_once |= at_once or self._took_over
        self.refereed, self._took_over = list(offers), at_once and bool(offers)

    def meet(self, seats: list[Seat], under_way: bool) -> None:
        """Pins are placed first, so that the very first opponent may be one."""
        known = [*self.controller.seats, *(seat for seat in seats if seat.behavior in self.controller)]
        for (owner, name), (source, share) in list(self._pins.items()):
            try:
                self._place(owner, name, source, share, known)
            except TrainerError as error:
                if (owner, name) in self._configured and not under_way:
                    raise
                self.observer.warn(f"{error}\nTraining goes on without it.")
                del self._pins[owner, name]
        self.controller.meet(seats)
        self.judge.meet(seats)

    def pin(self, owner: str | None, model: str, share: float) -> None:
        """Pins a model while the run goes on. That lasts until the trainer stops."""
        owners = [owner] if owner else list(self.behavior_specs)
        if not owners or not set(owners) <= self.behavior_specs.keys():
            those = ", ".join(self.behavior_specs) or "none"
            raise TrainerError(f"{owner or 'no behaviour'} has no self-play here. Those that do: {those}.")
        if len(owners) > 1:
            raise TrainerError(f"say which behaviour should face it, with --behavior: {', '.join(owners)}.")
        others = sum(
            taken for (facing, name), (_, taken) in self._pins.items() if facing == owners[0] and name != model
        )
        if not 0 <= share <= 1 - others + 1e-6:
            raise TrainerError(f"the share must be from 0 to {1 - others:g}, which other pinned opponents leave free.")
        source = self._open(model)
        self._placed = {placed for placed in self._placed if placed[:2] != (owners[0], model)}
        self._place(owners[0], model, source, share, self.controller.seats)
        self._pins[owners[0], model] = source, share

    def _place(self, owner: str, name: str, source: Rival, share: float, seats: Sequence[Seat]) -> None:
        own_teams = {seat.team for seat in seats if seat.behavior == owner}
        rivals = {seat.behavior: self.behavior_specs[seat.behavior] for seat in seats if own_teams - {seat.team}}
        for rival, player in players_for(source, rivals).items():
            if (owner, name, rival) not in self._placed:
                self._placed.add((owner, name, rival))
                self.foreign[rival, f"pinned {name}"] = player
                self.controller.add_member(rival, Member(f"pinned {name}", faces=owner), share)

    def absorb(self, report: Report) -> None:
        """Drops pinned models that have failed, and passes on the turn of a team that does not play."""
        for name in report.failed_opponents:
            self._pins = {key: pin for key, pin in self._pins.items() if f"pinned {key[1]}" != name}
            self.controller.remove_member(name)
            self.foreign = {key: source for key, source in self.foreign.items() if key[1] != name}
            self.set_refereed([])
        self._in_play |= report.seats_in_play
        for seat, played in report.seats_in_play.items():
            self._warn_of_endless_episodes(seat, played)
        counts_by_behavior = [counts for behavior, counts in report.counts_by_behavior if behavior in self.controller]
        self._absent_for += sum(counts.waiting_decisions for counts in counts_by_behavior)
        if any(counts.decisions > counts.waiting_decisions for counts in counts_by_behavior):
            self._absent_for = 0
        elif self._absent_for > _ABSENT_DECISIONS:
            self._absent_for = 0
            self.controller.pass_turn()

    def _warn_of_endless_episodes(self, seat: Seat, played: SeatInPlay) -> None:
        length, patience = played.shortest_episode, self._patience.get(seat.behavior)
        has_rivals = len(self.controller.teams) > 1
        if has_rivals and patience is not None and length >= _LONG_EPISODE and length * played.agents >= patience:
            del self._patience[seat.behavior]
            self.observer.warn(
                f"no episode of {seat.behavior} on team {seat.team} has ended for {length:,} decisions. Opponents and "
                "turns change only between episodes, so they stay as they are, and no game is rated.\n"
                f"{NO_ENDINGS}."
            )

    def sync(self) -> None:
        """Sends the workers new ghosts, then the lineups that may name them, then word of those that have left."""
        opponents = {(behavior, ghost.name): ghost for behavior, ghost in self.ghosts()} | self.foreign
        for key, opponent in opponents.items():
            if self._pushed.get(key) is not opponent:
                source = NetworkWeights(dict(opponent.weights)) if isinstance(opponent, Ghost) else opponent
                self.workers.send(Push(*key, source))
        offers = self._offers()
        if offers != self._published or self._changes_at_once:
            self.workers.send(SetLineups(offers, self._changes_at_once))
            self._published, self._changes_at_once = offers, False
        for key in self._pushed.keys() - opponents.keys():
            self.workers.send(RemovePolicy(*key))
        self._pushed = opponents

    def _offers(self) -> tuple[Offer, ...]:
        training = self.controller.offers
        if self.judge.ends_apart:  # Rivals would draw different lineups, so all games get the same one.
            if training is not self._drawn_from:
                name = self._scheduler.next({offer.name: offer.share for offer in training})
                self._drawn_from, self._drawn = training, next(offer for offer in training if offer.name == name)
            training = [self._drawn._replace(share=1.0)]
        rest = round(1 - sum(offer.share for offer in self.refereed), 9)
        return (*(offer._replace(share=offer.share * rest) for offer in training if rest > 0), *self.refereed)

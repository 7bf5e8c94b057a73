"""What passes between the trainer and a worker, in this process or on another machine. Never a single step."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mlagents_envs.base_env import BehaviorSpec

from ghost.lineup import Lineup, Offer, PolicyId, Seat
from trainer.config.settings import EngineSettings, EnvSettings
from trainer.evaluation.payments import Payments
from trainer.experience import Rollout
from trainer.observer import Observer
from trainer.playstyle.view import Recording
from trainer.rollout.agent_runner import SeatInPlay
from trainer.rollout.observers import Samples
from trainer.rollout.sources import PolicySource
from trainer.rollout.storage import StoragePlan
from trainer.sensor_matching import Layouts
from trainer.spec import PolicySpec
from trainer.unity.side_channel import Stat
from trainer.worker.timing import Seconds


@dataclass(frozen=True)
class WorkerPlan:
    env: EnvSettings
    engine: EngineSettings
    logs: Path
    seed: int
    players: range  # the numbers of those to launch
    port: int | None = None
    watch_port: int | None = None
    number: int = 0  # never reused within a run
    restart_finished: bool = True
    # Report after this many batches. With `repeatable`, counts are never reported by the clock.
    batches: int = 16
    repeatable: bool = False
    # A report costs as much as a fast game's step, so such a game plays more than its batches between two.
    between_counts_s: float = 0.06


@dataclass(frozen=True)
class AddBehavior:
    """Introduces a behaviour. `spec` and `graph` are needed only where weights will be pushed."""

    behavior: str
    behavior_spec: BehaviorSpec
    deterministic: bool
    spec: PolicySpec | None = None
    graph: bytes = b""
    is_probed: bool = False


@dataclass(frozen=True)
class Push:
    """Sets the policy that lineups call by this name."""

    behavior: str
    name: str
    source: PolicySource
    version: int = 0  # of a learner: the count of its updates
    storage: StoragePlan | None = None  # of a learner: how to keep the rows that it plays
    followed: int = 0  # With any, its play is recorded, and this many of its agents at a time game by game.


@dataclass(frozen=True)
class RemovePolicy:
    behavior: str
    name: str


@dataclass(frozen=True)
class StopLearning:
    policy: PolicyId


@dataclass(frozen=True)
class SetLineups:
    """Each game draws one of them as its episode ends. `at_once`, all agents change over in mid-episode."""

    offers: tuple[Offer, ...]
    at_once: bool = False


@dataclass(frozen=True)
class SetParameters:
    frames: bytes


@dataclass(frozen=True)
class Reset:
    pass


@dataclass(frozen=True)
class Throttle:
    seconds_per_row: float


@dataclass(frozen=True)
class SetPlayers:
    count: int


@dataclass(frozen=True)
class JoinReply:
    """Answers a `JoinRequest`."""

    game: int
    refusal: str | None = None


Command = (
    AddBehavior
    | Push
    | RemovePolicy
    | StopLearning
    | SetLineups
    | SetParameters
    | SetPlayers
    | Reset
    | Throttle
    | JoinReply
)


class BehaviorInfo(NamedTuple):
    behavior: str
    behavior_spec: BehaviorSpec
    teams: list[int]
    grouped: bool
    bytes_per_row: int
    ray_layouts: Layouts  # as its first observations show them


class JoinRequest(NamedTuple):
    """A game has shown behaviours or teams for the first time, and waits for a `JoinReply`."""

    game: int
    launched: bool  # by the trainer, which has no other game to turn to
    behaviors: list[BehaviorInfo]
    is_first: bool = False  # nothing else of this game, or of any other that is connected, has been let in

    @property
    def seats(self) -> list[Seat]:
        return [Seat(info.behavior, team) for info in self.behaviors for team in info.teams]


class RolloutMessage(NamedTuple):
    policy: PolicyId
    rollout: Rollout
    filled: int  # the rows that count toward a full buffer
    generation: int  # of the learner


@dataclass
class StepCounts:
    """One behaviour's, since the last report."""

    decisions: int  # in training games
    waiting_decisions: int  # those of them that a waiting team made
    refereed: int  # decisions in the referee's games
    steps: dict[str, int]  # by learner's name: rows whose segments have closed
    rows: dict[str, int]  # by learner's name: all rows gathered
    samples: Samples  # from the observers
    recordings: dict[str, Recording] = field(default_factory=dict)  # by policy


@dataclass
class Report:
    worker: int = 0
    games: int = 0
    joins: list[JoinRequest] = field(default_factory=list)
    rollouts: list[RolloutMessage] = field(default_factory=list)
    counts_by_behavior: list[tuple[str, StepCounts]] = field(default_factory=list)
    payments: dict[str, Payments] = field(default_factory=dict)  # by behaviour
    lineups: dict[int, Lineup] = field(default_factory=dict)  # all that `payments` may name
    broken_off: float = 0.0  # games
    exchanges: int = 0
    stats: list[Stat] = field(default_factory=list)  # less those of the referee's games
    invitation: str | None = None  # how to connect, where a person is to start the game
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seconds: Seconds = field(default_factory=Seconds)
    lineups_in_use: set[int] | None = None
    seats_in_play: dict[Seat, SeatInPlay] = field(default_factory=dict)
    failed_opponents: list[str] = field(default_factory=list)
    play_stopped: bool = False  # a game that a person started has left
    players: int = 0  # that were launched, and have not been ended for good
    players_starting: int = 0  # those of them that have yet to play
    players_finished: bool = False
    is_resetting: bool = False  # some game has yet to send its first step after a `Reset`

    def tell(self, observer: Observer) -> None:
        if self.invitation:
            observer.waiting_for_play(self.invitation)
        for text in self.notices:
            observer.notice(text)
        for text in self.warnings:
            observer.warn(text)

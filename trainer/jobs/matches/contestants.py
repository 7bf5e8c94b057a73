"""The models, scripts and random play that take part in a tournament, and the seats that each can take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ghost.lineup import SCRIPTED, Seat
from trainer.errors import TrainerError
from trainer.evaluation.schedule import Matchup, Pair
from trainer.models.resolve import ModelSource
from trainer.observer import Observer
from trainer.rollout.sources import OnnxModel, PolicySource, RandomPlay
from trainer.worker.group import WorkerGroup
from trainer.worker.messages import AddBehavior, BehaviorInfo, Push

IDLE = "idle"  # the policy that plays while no game counts; at random, unless a contestant is entered under it
_FOLLOWED = 4  # agents at a time. A match is short, and should still give a few wins and losses.


@dataclass(frozen=True)
class Contestant:
    name: str
    source: ModelSource | None = None
    fixed: PolicySource = field(default_factory=RandomPlay)  # plays every behaviour, where there is no `source`
    adapts: bool = False  # to a game that has gained sensors or actions
    deterministic: bool = False  # whatever its rivals do
    is_recorded: bool = False  # how it plays


class Contestants(dict[str, Contestant]):
    """A tournament's contestants by policy name. Each is sent to the workers for every behaviour that it fits."""

    def __init__(self, workers: WorkerGroup, deterministic: bool, observer: Observer) -> None:
        self.workers, self.deterministic, self.observer = workers, deterministic, observer
        self.behaviors: dict[str, BehaviorInfo] = {}

    def name(self, policy: str) -> str:
        return SCRIPTED if policy == SCRIPTED else self[policy].name

    def add(self, *contestants: Contestant) -> list[str]:
        """Returns their new policy names. These are numbered alphabetically, so that order cannot change the games."""
        order, first = sorted(range(len(contestants)), key=lambda k: contestants[k].name), len(self)
        added = {f"contestant {first + order.index(k)}": contestant for k, contestant in enumerate(contestants)}
        self.enter(added)
        return list(added)

    def enter(self, contestants: Mapping[str, Contestant]) -> None:
        """Adds or replaces contestants under the given policy names."""
        self.update(contestants)
        for info in self.behaviors.values():
            self._push(info, contestants)

    def withdraw(self, policy: str) -> None:
        """Frees a contestant's models, and keeps its results."""
        self.enter({policy: Contestant(self.name(policy))})

    def introduce(self, info: BehaviorInfo) -> None:
        if info.behavior not in self.behaviors:
            self.behaviors[info.behavior] = info
            self.workers.send(AddBehavior(info.behavior, info.behavior_spec, self.deterministic))
            self.workers.send(Push(info.behavior, IDLE, RandomPlay()))
            self._push(info, self)

    def teams_for(self, pair: Pair, seats: Sequence[Seat]) -> list[int]:
        """Returns the teams that the pair's first can play, with its second on the others. Raises if none."""
        teams = sorted({seat.team for seat in seats})
        faults = {team: self._mismatch(Matchup(*pair, team), seats) for team in teams}
        if len(teams) == 1 and pair[1] != SCRIPTED:  # Both take the one seat in turn.
            faults[teams[0]] = faults[teams[0]] or self._mismatch(Matchup(pair[1], SCRIPTED, teams[0]), seats)
        if all(faults.values()) and (fault := faults[teams[0]]):
            raise fault
        return [team for team in teams if not faults[team]]

    def _mismatch(self, matchup: Matchup, seats: Sequence[Seat]) -> TrainerError | None:
        for behavior, team in seats:
            contestant, spec = self[matchup.player(team)], self.behaviors[behavior].behavior_spec
            if contestant.source and not contestant.source.compatible(behavior, spec, contestant.adapts):
                return contestant.source.mismatch(behavior, spec)
        return None

    def _push(self, info: BehaviorInfo, contestants: Mapping[str, Contestant]) -> None:
        for policy, contestant in sorted(contestants.items()):
            if not contestant.source:
                self.workers.send(Push(info.behavior, policy, contestant.fixed))
            elif model := contestant.source.compatible(info.behavior, info.behavior_spec, contestant.adapts):
                adaptation = model.adaptation(info.behavior_spec) if model.info.mismatches(info.behavior_spec) else None
                if adaptation:
                    self.observer.notice(f"{contestant.name} is adapted: {'; '.join(adaptation.gains())}.")
                source = OnnxModel(model.data, adaptation, contestant.deterministic)
                self.workers.send(Push(info.behavior, policy, source, followed=_FOLLOWED * contestant.is_recorded))

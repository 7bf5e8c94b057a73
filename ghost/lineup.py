"""Who plays where."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Final, NamedTuple

LIVE = "latest"
SCRIPTED = "scripted"
PARTNER: Final = "partner"  # Sparring partners come and go, so records name them all alike.
# The referee's lineups count down from here, and the league's count up from 0.
FIRST_REFEREED = -10


class Seat(NamedTuple):
    behavior: str
    team: int


class PolicyId(NamedTuple):
    """One policy of a behaviour: its main learner, another learner, a snapshot or a pinned model."""

    behavior: str
    name: str = LIVE


class Role(NamedTuple):
    policy: str  # the name in a `PolicyId`
    learns: bool


@dataclass(frozen=True)
class Lineup:
    """An agent takes its role from one lineup and keeps it for the whole episode."""

    serial: int
    roles: Mapping[Seat, Role] = field(default_factory=dict)
    learning_team: int | None = None
    # Behaviours without self-play have no seat here.
    default: Role = Role(LIVE, True)  # noqa: RUF009 (a tuple)

    def role(self, seat: Seat) -> Role:
        return self.roles.get(seat, self.default)


class Offer(NamedTuple):
    """A lineup that games may draw as they start."""

    name: Hashable  # lasts while the lineup under it changes, so that it keeps its place in the schedule
    lineup: Lineup
    share: float  # of the games

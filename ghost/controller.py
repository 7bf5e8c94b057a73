"""Decides whose turn it is to learn, and which lineups the games draw from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ghost.lineup import LIVE, PARTNER, Lineup, Offer, Role, Seat
from ghost.matchmaking import joint_odds, opponent_odds
from ghost.pool import Pool
from ghost.snapshot import Ghost, Kind, Shapes

# A seat's odds name places in the pool, which last while the ghosts in them change. This one holds the seat's snapshot.
_SNAPSHOT = "snapshot"


@dataclass(frozen=True)
class Rules:
    save_steps: int
    team_change: int
    swap_steps: int
    window: int
    latest_ratio: float
    learn_from_latest: bool = True
    matchmaking: str = "uniform"
    keep_old: int = 0


class Member(NamedTuple):
    """A policy outside the pool that gets a fixed share of a behaviour's waiting seats."""

    name: str
    faces: str | None  # the behaviour that must be learning for it to play; None stands for any
    learns: bool = False


@dataclass
class _Counters:
    since_snapshot: int = 0
    since_swap: int = 0
    this_turn: int = 0


@dataclass
class _League:
    rules: Rules
    pool: Pool
    shares: dict[Member, float] = field(default_factory=dict)
    partner_share: float = 0.0  # of the games that the members leave
    finished: bool = False

    def partners(self) -> dict[str, str]:
        """Returns their names, by place."""
        return {f"{PARTNER} {place}": ghost.name for place, ghost in enumerate(self.pool.of_kind(PARTNER))}


class GhostController:
    def __init__(self, seed: int, win_rate: Callable[[str, str], float]) -> None:
        """`win_rate` gives the learners' recent score against a behaviour's snapshot, by its name."""
        self._win_rate = win_rate
        self.seats: list[Seat] = []
        self.learning_team: int | None = None
        self.offers = [Offer((), Lineup(0), 1.0)]  # a new list after every swap
        self._serials = count(1)
        self._leagues: dict[str, _League] = {}
        self._counters: dict[str, _Counters] = defaultdict(_Counters)
        self._snapshots: dict[Seat, str] = {}  # one at a time for each waiting seat, since each costs a network pass
        self._rng = np.random.default_rng(seed)

    def __contains__(self, behavior: str) -> bool:
        return behavior in self._leagues

    @property
    def teams(self) -> list[int]:
        return list(dict.fromkeys(seat.team for seat in self.seats))

    def add_behavior(self, behavior: str, rules: Rules, shapes: Shapes) -> None:
        self._leagues[behavior] = _League(rules, Pool(shapes, rules.window, rules.keep_old))

    def pool(self, behavior: str) -> Pool:
        return self._leagues[behavior].pool

    def ghosts(self) -> Iterator[tuple[str, Ghost]]:
        for behavior, league in self._leagues.items():
            yield from ((behavior, ghost) for ghost in league.pool)

    def pinned(self) -> dict[str, set[str]]:
        """Returns, by the name of each member that does not learn, the behaviours that it can play."""
        pinned = defaultdict(set)
        for behavior, league in self._leagues.items():
            for member in league.shares:
                if not member.learns:
                    pinned[member.name].add(behavior)
        return dict(sorted(pinned.items()))

    def trained_against(self) -> set[str]:
        """Returns the names of the members that have a share of the games."""
        return {member.name for league in self._leagues.values() for member, share in league.shares.items() if share}

    def push(self, behavior: str, name: str, kind: Kind, step: int, weights: Mapping[str, np.ndarray]) -> None:
        """Adds a snapshot to the pool."""
        self._leagues[behavior].pool.push(name, kind, step, weights)
        if self.seats:
            self._publish()

    def add_member(self, behavior: str, member: Member, share: float) -> None:
        self._leagues[behavior].shares[member] = share

    def share_with_partners(self, behavior: str, share: float) -> None:
        if share != self._leagues[behavior].partner_share:
            self._leagues[behavior].partner_share = share
            self._publish()

    def meet(self, seats: list[Seat]) -> None:
        """Takes in seats that a game has shown."""
        new = [seat for seat in seats if seat not in self.seats and seat.behavior in self]
        self.seats += sorted(new, key=lambda seat: seat.team)
        if self.learning_team is None and self.seats:
            self.learning_team = self.teams[0]
        if self.learning_team in self.teams and not self._learning():
            self._next_turn()
        self._publish()

    def finish(self, behavior: str) -> None:
        """The behaviour has had all its steps. It goes on playing, but takes no more turns."""
        self._leagues[behavior].finished = True
        if self.seats:
            if not self._learning():
                self._next_turn()
            self._publish()

    def pass_turn(self) -> None:
        """The team whose turn it is asks for no decisions."""
        self._next_turn()
        self._publish()

    def remove_member(self, name: str) -> None:
        for league in self._leagues.values():
            league.shares = {member: share for member, share in league.shares.items() if member.name != name}
        self._publish()

    def count(self, behavior: str, steps: int, waiting_decisions: int) -> None:
        """Adds to the counts that pass the turn on, and that have waiting seats draw another snapshot."""
        rules, counters = self._leagues[behavior].rules, self._counters[behavior]
        counters.since_snapshot += steps
        counters.since_swap += waiting_decisions
        if behavior in self._learning():
            counters.this_turn += steps
        # After a resume, the team whose turn it was may be gone from the scene.
        absent = not self._learning() and counters.since_swap > rules.swap_steps
        if counters.this_turn > rules.team_change or absent:
            self._next_turn()
        elif counters.since_swap > rules.swap_steps:
            counters.since_swap %= rules.swap_steps or 1
            self._snapshots = {seat: name for seat, name in self._snapshots.items() if seat.behavior != behavior}
        else:
            return
        self._publish()

    def snapshot_due(self, behavior: str) -> bool:
        return self._counters[behavior].since_snapshot > self._leagues[behavior].rules.save_steps

    def snapshot_taken(self, behavior: str) -> None:
        self._counters[behavior].since_snapshot = 0

    def _learning(self, team: int | None = None) -> list[str]:
        """Returns the unfinished behaviours of a team, by default the one whose turn it is."""
        team = self.learning_team if team is None else team
        return [name for name, own in self.seats if own == team and not self._leagues[name].finished]

    def _next_turn(self) -> None:
        teams = self.teams
        after = teams.index(self.learning_team) + 1 if self.learning_team in teams else 0
        self.learning_team = next((t for t in teams[after:] + teams[:after] if self._learning(t)), self.learning_team)
        self._snapshots.clear()
        for counters in self._counters.values():
            counters.this_turn = counters.since_swap = 0

    def _odds(self, behavior: str) -> dict[str, float]:
        """Returns who plays a waiting seat of this behaviour, with shares that add up to 1."""
        league, rules, learning = self._leagues[behavior], self._leagues[behavior].rules, self._learning()
        faced = [None, *learning] if learning else []
        fixed = {member.name: share for member, share in league.shares.items() if member.faces in faced}
        taken = sum(fixed.values())
        if taken >= 1:
            return {name: share / taken for name, share in fixed.items()}
        partners = league.partners()
        fixed |= {place: (1 - taken) * league.partner_share / len(partners) for place in partners}
        rest = max(0.0, 1 - sum(fixed.values()))
        return fixed | {LIVE: rest * rules.latest_ratio, _SNAPSHOT: rest * (1 - rules.latest_ratio)}

    def _snapshot_for(self, seat: Seat) -> str:
        league = self._leagues[seat.behavior]
        if self._snapshots.get(seat, "") not in league.pool:
            names = [ghost.name for ghost in league.pool.snapshots()]
            win_rates = np.array([self._win_rate(seat.behavior, name) for name in names])
            odds = opponent_odds(league.rules.matchmaking, win_rates)
            self._snapshots[seat] = names[self._rng.choice(len(names), p=odds)]
        return self._snapshots[seat]

    def _roles(self, opponents: Mapping[Seat, str]) -> dict[Seat, Role]:
        roles, has_other_learner = {}, False
        for seat, name in opponents.items():
            league = self._leagues[seat.behavior]
            is_other_learner = any(member.learns and member.name == name for member in league.shares)
            has_other_learner |= is_other_learner
            learns = is_other_learner or (name == LIVE and league.rules.learn_from_latest)
            policy = self._snapshot_for(seat) if name == _SNAPSHOT else league.partners().get(name, name)
            roles[seat] = Role(policy, learns)
        for seat in (seat for seat in self.seats if seat.team == self.learning_team):
            # Another learner faces the main one frozen, or the main one would adapt and hide its weakness.
            newest = self.pool(seat.behavior).of_kind("recent")[-1]
            roles[seat] = Role(newest.name, False) if has_other_learner else Role(LIVE, True)
        return roles

    def _publish(self) -> None:
        """Makes the offers anew. A lineup that has not changed keeps its serial."""
        known = [offer.lineup for offer in self.offers if offer.lineup.learning_team == self.learning_team]
        odds = {seat: self._odds(seat.behavior) for seat in self.seats if seat.team != self.learning_team}
        self.offers = []
        for opponents, share in joint_odds(odds):
            roles = self._roles(opponents)
            lineup = next((lineup for lineup in known if lineup.roles == roles), None)
            lineup = lineup or Lineup(next(self._serials), roles, self.learning_team)
            self.offers.append(Offer(tuple(opponents.values()), lineup, share))

    def state(self) -> dict[str, Any]:
        """Returns counters and the names in each pool. No weights: those come back only by `push`."""
        return {
            "learning_team": self.learning_team,
            "counters": {behavior: asdict(counters) for behavior, counters in self._counters.items()},
            "opponents": [[*seat, name] for seat, name in self._snapshots.items()],
            "pools": {
                behavior: [{"name": ghost.name, "kind": ghost.kind, "step": ghost.step} for ghost in league.pool]
                for behavior, league in self._leagues.items()
            },
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.learning_team = state["learning_team"]
        self._counters.update({behavior: _Counters(**counters) for behavior, counters in state["counters"].items()})
        self._snapshots = {Seat(behavior, team): name for behavior, team, name in state["opponents"]}

"""Plays one behaviour across all games and teams, with one network pass per policy in use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

from ghost.lineup import LIVE, Lineup, Role, Seat
from trainer.experience import NO_ROW, Rollout
from trainer.rollout.episodes import Ledger
from trainer.rollout.policies import NetworkPolicy, Policy
from trainer.rollout.screening import Screen
from trainer.rollout.slots import NOBODY, Slots, keys_of
from trainer.rollout.store import Choices, RolloutStore
from trainer.spec import StepBatch

WATCHING = Lineup(-2, default=Role(LIVE, False))
_EVERY = slice(None)


@dataclass
class Stage:
    """What all behaviours of one worker share."""

    current: Lineup = field(default_factory=lambda: Lineup(0))
    lineups: dict[int, Lineup] = field(default_factory=lambda: {0: Lineup(0), WATCHING.serial: WATCHING})
    watchers: set[int] = field(default_factory=set)
    games: int = 1
    tick: int = 0


class Actions(NamedTuple):
    """For the entries that are not done, in order. Call `record` once they are on their way to the game."""

    continuous: np.ndarray
    discrete: np.ndarray
    record: Callable[[], None]


class Actors:
    def __init__(self, behavior: str, spec: BehaviorSpec, stage: Stage, result: str | None, memory_size: int) -> None:
        self.behavior, self.spec, self.stage, self.memory_size = behavior, spec, stage, memory_size
        self.slots = Slots()
        self.slots.widen_memory(memory_size)
        self.ledger = Ledger(self.slots, result)
        self.screen = Screen(behavior, spec.observation_specs)
        self.decisions = self.waiting_decisions = 0
        self.broken_off = 0.0
        self.handles: dict[str, int] = {}
        self.stores: dict[int, RolloutStore] = {}
        self._policies: dict[int, Policy] = {}
        self._new_handle = count()

    def set_policy(self, name: str, policy: Policy) -> int:
        if name not in self.handles:
            self.handles[name] = next(self._new_handle)
        self._policies[self.handles[name]] = policy
        if policy.memory_size > self.slots.memory.shape[1]:
            self.slots.widen_memory(policy.memory_size)
        return self.handles[name]

    def drop_policy(self, name: str) -> None:
        del self._policies[self.handles.pop(name)]

    def lineups_in_use(self) -> set[int]:
        return set(self.slots.lineup[self.slots.playing].tolist())

    def take(self, name: str) -> Rollout:
        rollout, moved = self.stores[self.handles[name]].take()
        mine = self.slots.store == self.handles[name]
        self.slots.row[mine] = moved[self.slots.row[mine]]
        return rollout

    def forget_game(self, game: int) -> None:
        """For a game that has left or been reset: neither sends endings."""
        self._forget(self.slots.of_game(game))

    def act(self, steps: StepBatch) -> Actions:
        if (surplus := self.slots.surplus(self.stage.games)) is not None:
            self._forget(surplus)
        keys = keys_of(steps.game, steps.agent).tolist()
        cuts = [] if len(set(keys)) == len(keys) else list(_out_of_order(keys, steps.done.tolist()))
        if not cuts:
            return self._act(steps, keys)
        answers = []
        for part in (slice(*bounds) for bounds in pairwise([0, *cuts, len(keys)])):
            answers.append(self._act(steps.part(part), keys[part]))
            answers[-1].record()
            self.stage.tick += 1
        continuous, discrete, _ = zip(*answers, strict=True)
        return Actions(np.concatenate(continuous), np.concatenate(discrete), lambda: None)

    def _act(self, steps: StepBatch, keys: list[int]) -> Actions:
        slots, tick = self.slots, self.stage.tick
        bad = self.screen.clean(steps)
        at = slots.find(keys, tick)
        groups = keys_of(steps.game, steps.group) * (steps.group != 0)
        store, previous, memory = slots.store[at], slots.row[at], slots.memory[at]
        asking: np.ndarray | slice = _EVERY
        if np.count_nonzero(steps.done):
            asking = np.flatnonzero(~steps.done)
            self._end(steps, np.flatnonzero(steps.done & slots.playing[at]), at, bad)
        deciding = at[asking]
        slots.group[deciding] = groups[asking]
        paying, paid = asking, deciding
        if np.count_nonzero(playing := slots.playing[deciding]) < len(deciding):
            entries = np.arange(len(at))[asking]
            starting, paying, paid = entries[~playing], entries[playing], deciding[playing]
            self._start(steps, starting, at[starting], groups[starting])
            store[starting], previous[starting], memory[starting] = slots.store[at[starting]], NO_ROW, 0
        sent, choices = self._decide(steps, asking, deciding, memory)

        def record() -> None:
            self.ledger.pay(steps, paying, paid)
            self.decisions += len(deciding)
            self.waiting_decisions += int(np.count_nonzero(slots.waiting[deciding]))
            rows = np.full(len(at), NO_ROW)
            for handle, target in self.stores.items():
                mine = store == handle
                if bad is not None:
                    target.abandon(previous[mine & bad], tick)
                    mine &= ~bad
                if asking is not _EVERY:
                    mine &= ~steps.done | (previous != NO_ROW)
                if np.count_nonzero(mine):
                    kept = _as_run(mine)
                    rows[kept] = target.append(steps, choices, kept, previous[kept], groups, tick)
            slots.row[deciding] = rows[asking]

        return Actions(sent[asking], choices.discrete[asking], record)

    def _decide(
        self, steps: StepBatch, asking: np.ndarray | slice, deciding: np.ndarray, memory: np.ndarray
    ) -> tuple[np.ndarray, Choices]:
        rows, (dimensions, branches) = len(steps), self.spec.action_spec
        sent, continuous = np.zeros((2, rows, dimensions), np.float32)
        discrete = np.zeros((rows, len(branches)), np.int64)
        log_prob = np.zeros((rows, dimensions + len(branches)), np.float32)
        handles = self.slots.policy[deciding]
        in_use = sorted(set(handles.tolist()))
        # Our own networks share a sampler, which then draws for all of them at once.
        sampler, heads, sampled = None, None, np.zeros(rows, bool)
        for handle in in_use:
            policy, own = self._policies[handle], _EVERY if len(in_use) == 1 else _as_run(handles == handle)
            entries = own if asking is _EVERY else asking[own]  # type: ignore[index]
            seen, size = [values[entries] for values in steps.observations], policy.memory_size
            if isinstance(policy, NetworkPolicy):
                output, after = policy.network(seen, memory[entries, :size])
                heads = np.zeros((rows, output.shape[1]), np.float32) if heads is None else heads
                sampler, heads[entries], sampled[entries] = policy.sampler, output, True
            else:
                sent[entries], discrete[entries], after = policy.act(
                    seen, steps.allowed[entries], memory[entries, :size]
                )
            if size:
                self.slots.memory[deciding[own], :size] = after
        if sampler and heads is not None:
            drawn = sampler.draw(heads, steps.allowed)
            if np.count_nonzero(sampled) == len(deciding):
                sent, discrete = drawn.sent, drawn.discrete
            else:
                sent[sampled], discrete[sampled] = drawn.sent[sampled], drawn.discrete[sampled]
            continuous, log_prob = drawn.continuous, drawn.log_prob
        return sent, Choices(memory[:, : self.memory_size], continuous, discrete, log_prob)

    def _end(self, steps: StepBatch, entries: np.ndarray, at: np.ndarray, bad: np.ndarray | None) -> None:
        slots, ended = self.slots, at[entries]
        slots.playing[ended], slots.row[ended] = False, NO_ROW
        counted = slots.lineup[ended] != WATCHING.serial
        if bad is not None:
            self.broken_off += self._sides(ended[bad[entries]])
            counted &= ~bad[entries]
        live = counted & (slots.policy[ended] == self.handles.get(LIVE))
        self.ledger.close(steps, entries, ended, live, counted, self.stage.tick)
        # Chosen now, while rivals end together: in a turn-based game a swap could come between their first moves.
        slots.lineup[at[steps.done]] = self.stage.current.serial

    def _start(self, steps: StepBatch, entries: np.ndarray, starting: np.ndarray, groups: np.ndarray) -> None:
        slots, stage = self.slots, self.stage
        serials = slots.lineup[starting].tolist()
        founders = np.ones(len(starting), bool)
        if groups.any():
            serials, founders = self._join_groups(serials, groups.tolist())
        if stage.watchers:
            games = steps.game[entries].tolist()
            serials = [WATCHING.serial if g in stage.watchers else s for g, s in zip(games, serials, strict=True)]
        places = list(zip(serials, steps.team[entries].tolist(), strict=True))
        roles = {place: self._role(*place) for place in set(places)}
        columns = np.array(list(map(roles.__getitem__, places))).T
        slots.lineup[starting], slots.policy[starting], slots.store[starting], slots.waiting[starting] = columns
        slots.playing[starting], slots.founder[starting] = True, founders
        self.ledger.open(starting)

    def _join_groups(self, serials: list[int], groups: list[int]) -> tuple[list[int], np.ndarray]:
        """Only founders pass their lineup on, or a group that is never empty would keep one for ever."""
        leading = self.slots.playing & self.slots.founder & (self.slots.group != 0)
        playing = dict(zip(self.slots.group[leading].tolist(), self.slots.lineup[leading].tolist(), strict=True))
        chosen = {group: serial for group, serial in zip(groups, serials, strict=True) if group and serial != NOBODY}
        chosen |= playing
        shared = [chosen.get(group, serial) for group, serial in zip(groups, serials, strict=True)]
        return shared, np.array([group not in playing for group in groups])

    def _role(self, serial: int, team: int) -> tuple[int, int, int, bool]:
        seat = Seat(self.behavior, team)
        lineup = self.stage.lineups.get(serial, self.stage.current)
        if seat in self.stage.current.roles and seat not in lineup.roles and lineup is not WATCHING:
            lineup = self.stage.current
        role = lineup.role(seat)
        handle = self.handles[role.policy]
        waiting = seat in lineup.roles and team != lineup.learning_team
        return lineup.serial, handle, handle if role.learns else NOBODY, waiting

    def _forget(self, lost: np.ndarray) -> None:
        slots = self.slots
        for handle, store in self.stores.items():
            store.abandon(slots.row[lost[slots.store[lost] == handle]], self.stage.tick)
        self.broken_off += self._sides(lost[slots.playing[lost]])
        slots.release(lost)

    def _sides(self, some: np.ndarray) -> int:
        groups = self.slots.group[some[self.slots.lineup[some] != WATCHING.serial]]
        return int(np.count_nonzero(groups == 0)) + len(set(groups[groups != 0].tolist()))


def _as_run(chosen: np.ndarray) -> np.ndarray | slice:
    """A team's entries usually lie side by side, and a slice copies nothing."""
    found = chosen.nonzero()[0]
    return slice(found[0], found[-1] + 1) if found[-1] - found[0] < len(found) else found


def _out_of_order(keys: list[int], done: list[bool]) -> Iterator[int]:
    """Where to cut a batch so that in each part an agent has at most an ending followed by a decision."""
    ended: dict[int, bool] = {}
    for entry, (key, ending) in enumerate(zip(keys, done, strict=True)):
        if key in ended and (ending or not ended[key]):
            yield entry
            ended.clear()
        ended[key] = ending

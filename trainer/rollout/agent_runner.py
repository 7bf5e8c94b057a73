"""Plays one behaviour across all games and teams, with one network pass per policy in use."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

from ghost.lineup import FIRST_REFEREED, LIVE, Role, Seat
from trainer.errors import TrainerError
from trainer.experience import NO_ROW, Rollout
from trainer.rollout.agent_table import NOBODY, AgentTable, game_of, keys_of
from trainer.rollout.episodes import Episodes, add_rewards, open_episodes
from trainer.rollout.held_noise import HeldNoise
from trainer.rollout.input_checks import InputChecker
from trainer.rollout.lineups import WATCHING, Lineups
from trainer.rollout.manner import DelayedSight, with_action
from trainer.rollout.observers import StepObserver
from trainer.rollout.policies import Decision, FixedPolicy, NetworkPolicy, Policy, RandomPolicy
from trainer.rollout.recorder import Recorder
from trainer.rollout.reward_log import RewardLog
from trainer.rollout.routing import EVERY, BatchRouting, Rows, as_slice, out_of_order, split_by
from trainer.rollout.sampler import Draw, Sampler
from trainer.rollout.storage import LONGEST_SILENCE, Choices, RolloutStorage
from trainer.spec import PolicySpec, StepBatch


@dataclass
class WorkerState:
    """What all behaviours of one worker share."""

    lineups: Lineups = field(default_factory=Lineups)
    watchers: set[int] = field(default_factory=set)
    games: int = 1
    message_index: int = 0
    exchange: int = 0  # unlike `message_index`, it is the same for all behaviours in a message
    # The lineups of the episodes that have ended in this exchange.
    ended_lineups: set[int] = field(default_factory=set)


class Actions(NamedTuple):
    """For the entries that are not done, in order. Call `record` once they are on their way to the game."""

    continuous: np.ndarray
    discrete: np.ndarray
    record: Callable[[], None]


class SeatInPlay(NamedTuple):
    """What a seat's agents really play, which lags behind the offered lineups until their episodes end."""

    lineup: int  # the newest that any of them has taken
    role: Role
    agents: int
    shortest_episode: int
    games: int  # among which the agents are spread
    has_groups: bool


class AgentRunner:
    def __init__(self, behavior: str, spec: BehaviorSpec, state: WorkerState, network: PolicySpec | None) -> None:
        """`network` describes the behaviour's own networks, if any are to play."""
        self.behavior, self.spec, self.state, self.network = behavior, spec, state, network
        self.memory_size = network.memory_size if network else 0
        delay = network.network.reaction_time if network else 0
        self._sight = DelayedSight(delay) if delay else None
        self.slots = AgentTable()
        self.slots.widen_memory(self.memory_size)
        self.observers: list[StepObserver] = []
        self._ended: list[Episodes] = []  # not yet shown to the observers
        self.recorder = Recorder(spec.action_spec, self.slots)
        self.reward_log = RewardLog(self.slots)
        self.checker = InputChecker(behavior, spec)
        self.decisions = self.waiting_decisions = self.refereed_decisions = 0
        self.broken_off = 0.0
        self.numbers: dict[str, int] = {}
        self.storages: dict[int, RolloutStorage] = {}
        self.failed: list[str] = []  # opponents whose model has failed to run
        self._policies: dict[int, Policy] = {}
        self._held_noise: dict[int, HeldNoise] = {}  # by span
        self._new_number = count()
        self._cached_routing: BatchRouting | None = None
        self._batch_key = b""

    def set_policy(self, name: str, policy: Policy) -> int:
        """Returns the number by which slots refer to it."""
        if name not in self.numbers:
            self.numbers[name] = next(self._new_number)
        self._policies[self.numbers[name]] = policy
        if policy.memory_size > self.slots.memory.shape[1]:
            self.slots.widen_memory(policy.memory_size)
        return self.numbers[name]

    def drop_policy(self, name: str) -> None:
        self.recorder.followed.pop(self.numbers[name], None)
        del self._policies[self.numbers.pop(name)]

    def lineups_in_use(self) -> set[int]:
        return set(self.slots.lineup[self.slots.playing].tolist())

    def seats_in_play(self) -> dict[Seat, SeatInPlay]:
        slots, seats = self.slots, {}
        playing = np.flatnonzero(slots.playing & (slots.lineup >= 0))
        for team in set(slots.team[playing].tolist()):
            seat, members = Seat(self.behavior, team), playing[slots.team[playing] == team]
            lineup = self.state.lineups[int(slots.lineup[members].max())]
            seats[seat] = SeatInPlay(
                lineup=lineup.serial,
                role=lineup.role(seat),
                agents=len(members),
                shortest_episode=int(slots.length[members].min()),
                games=len(set(game_of(slots.key[members]).tolist())),
                has_groups=bool(slots.group[members].any()),
            )
        return seats

    def set_storage(self, number: int, storage: RolloutStorage) -> None:
        self.storages[number] = storage
        self.slots.row[self.slots.storage_id == number] = NO_ROW

    def take(self, name: str) -> Rollout:
        """Returns a learner's closed segments. Its open ones stay in the storage."""
        number, slots = self.numbers[name], self.slots
        storage = self.storages[number]
        if storage.plan.keep_groups and len(overdue := storage.overdue()):
            storage.truncate(overdue, self.state.message_index)
            slots.row[(slots.storage_id == number) & np.isin(slots.row, overdue)] = NO_ROW
            self.checker.warn_once(
                f"an agent has asked for no decision while its group made {LONGEST_SILENCE:,}, so its last decision is "
                "left out of training. If it is out of the game, end its episode or deactivate it."
            )
        rollout, moved = storage.take()
        self._follow_rows(number, moved)
        return rollout

    def _follow_rows(self, number: int, moved: np.ndarray) -> None:
        mine = self.slots.storage_id == number
        self.slots.row[mine] = moved[self.slots.row[mine]]

    def forget_game(self, game: int) -> None:
        """For a game that has left or been reset: neither sends endings."""
        self._forget(self.slots.of_game(game))

    def log_open_episodes(self) -> np.ndarray:
        """Notes the rewards so far of the episodes under way, since a winner's may never end. Returns their slots."""
        playing = np.flatnonzero(self.slots.playing & (self.slots.lineup != WATCHING.serial))
        self.reward_log.note(playing, self.state.exchange, ended=False, interrupted=False)
        return playing

    def change_over(self) -> None:
        """Has every agent take the current lineup with its next decision, even in mid-episode."""
        slots, playing, self._cached_routing = self.slots, self.log_open_episodes(), None
        self._truncate(playing)
        slots.playing[playing], slots.taken_over[playing], slots.row[playing] = False, True, NO_ROW
        slots.lineup[~slots.playing] = NOBODY

    def act(self, steps: StepBatch) -> Actions:
        """Nothing else may touch the agents or their storages until the result's `record` has been called."""
        # Most messages bring the same agents as the one before, all in mid-episode, and keep their routing.
        batch_key = b"".join([column.tobytes() for column in (steps.game, steps.agent, steps.group, steps.done)])
        if self._cached_routing and batch_key == self._batch_key:
            return self._act(steps, self._cached_routing, self.checker.clean(steps))
        if (surplus := self.slots.surplus(self.state.games)) is not None:
            self._forget(surplus)
        keys = keys_of(steps.game, steps.agent).tolist()
        cuts = [] if len(set(keys)) == len(keys) else list(out_of_order(keys, steps.done.tolist()))
        answers = []
        for rows in (slice(*bounds) for bounds in pairwise([0, *cuts, len(keys)])):
            part = steps.part(rows) if cuts else steps
            bad = self.checker.clean(part)
            routing = self._route(part, keys[rows], bad)
            answers.append(self._act(part, routing, bad))
            if not cuts:
                self._cached_routing = routing if routing.has_previous_action is EVERY else None
                self._batch_key = batch_key
                return answers[0]
            answers[-1].record()
            self.state.message_index += 1
        self._cached_routing = None
        continuous, discrete, _ = zip(*answers, strict=True)
        return Actions(np.concatenate(continuous), np.concatenate(discrete), lambda: None)

    def _route(self, steps: StepBatch, keys: list[int], bad: np.ndarray | None) -> BatchRouting:
        """Ends episodes, starts others, and says who plays each entry."""
        slots = self.slots
        at = slots.find(keys)
        groups = keys_of(steps.game, steps.group) * (steps.group != 0)
        storage_ids, last_rows = slots.storage_id[at], slots.row[at]
        needs_action: Rows = EVERY
        if np.count_nonzero(steps.done):
            needs_action = np.flatnonzero(~steps.done)
            self._end(steps, np.flatnonzero(steps.done & slots.playing[at]), at, bad)
        deciding = at[needs_action]
        slots.group[deciding] = groups[needs_action]
        has_previous_action, starting = needs_action, None
        if np.count_nonzero(playing := slots.playing[deciding]) < len(deciding):
            entries = np.arange(len(at))[needs_action]
            starting, has_previous_action = entries[~playing], entries[playing]
            self._start(steps, starting, at[starting], groups[starting])
            storage_ids[starting], last_rows[starting] = slots.storage_id[at[starting]], NO_ROW
        if needs_action is not EVERY:
            storage_ids[steps.done & (last_rows == NO_ROW)] = NOBODY
        return BatchRouting(
            at=at,
            groups=groups,
            needs_action=needs_action,
            starting=starting,
            has_previous_action=has_previous_action,
            previous_action_slots=as_slice(at[has_previous_action]),
            previous=None if has_previous_action is EVERY else last_rows,
            waiting=int(np.count_nonzero(slots.waiting[deciding])),
            refereed=int(np.count_nonzero(slots.lineup[deciding] <= FIRST_REFEREED)),
            by_policy=split_by(slots.policy[deciding], needs_action),
            by_storage=split_by(storage_ids, EVERY),
        )

    def _act(self, steps: StepBatch, routing: BatchRouting, bad: np.ndarray | None) -> Actions:
        slots, message_index, at, needs_action = self.slots, self.state.message_index, routing.at, routing.needs_action
        seen = replace(steps, observations=self._sight.seen(steps.observations, routing)) if self._sight else steps
        sent, choices = self._decide(steps, seen, routing)

        def record() -> None:
            previous = slots.row[at] if routing.previous is None else routing.previous
            add_rewards(slots, steps, routing.has_previous_action, routing.previous_action_slots)
            deciding, rows = at[needs_action], np.full(len(at), NO_ROW)
            self.decisions += len(deciding) - routing.refereed
            self.refereed_decisions += routing.refereed
            self.waiting_decisions += routing.waiting
            for number, kept in routing.by_storage.items():
                if (storage := self.storages.get(number)) is None:
                    continue
                if bad is not None:
                    storage.truncate(previous[kept][bad[kept]], message_index)
                    kept = np.arange(len(at))[kept][~bad[kept]]
                if len(before := previous[kept]):
                    rows[kept] = storage.append(seen, choices, kept, before, routing.groups, message_index)
            slots.row[deciding], slots.last_message[at] = rows[needs_action], message_index
            if self.recorder.followed:
                self.recorder.on_step(steps, routing, sent, choices.discrete, self._ended)
            self._observe(steps, choices)

        return Actions(sent[needs_action], choices.discrete[needs_action], record)

    def _observe(self, steps: StepBatch, choices: Choices) -> None:
        for observer in self.observers:
            observer.on_step(steps, choices)
            for episodes in self._ended:
                observer.on_episodes(episodes)
        self._ended.clear()

    def _decide(self, steps: StepBatch, seen: StepBatch, routing: BatchRouting) -> tuple[np.ndarray, Choices]:
        """Returns the continuous actions to send, [entries, dimensions], and what a learner keeps of each choice.

        Our own networks act on `seen`, which lags by their reaction time. An exported model has that inside.
        """
        rows, memory = len(steps), self.slots.memory.take(routing.at, 0)
        if routing.starting is not None:
            memory[routing.starting] = 0
        # Our own networks share a sampler, which then draws for all of them at once.
        sampler, heads, fixed, networked = None, None, [], []
        for number, entries in routing.by_policy.items():
            policy = self._policies[number]
            shown, size = seen if isinstance(policy, NetworkPolicy) else steps, policy.memory_size
            obs = [values[entries] for values in shown.observations]
            if isinstance(policy, NetworkPolicy):
                networked.append(entries)
                output, after = policy.network(obs, memory[entries, :size])
                heads = np.zeros((rows, output.shape[1]), np.float32) if heads is None else heads
                sampler, heads[entries] = policy.sampler, output
            else:
                *actions, after = self._act_fixed(
                    number, policy, obs, steps.action_mask[entries], memory[entries, :size]
                )
                fixed.append((entries, actions))
            if size:
                self.slots.memory[routing.at[entries], :size] = after
        if sampler and heads is not None:
            drawn = sampler.draw(heads, steps.action_mask, self._noise(sampler, routing))
        else:
            drawn = self._nothing_drawn(rows)
        if (network := self.network) and network.recent_size:
            columns = slice(network.network.memory_size, self.memory_size)
            drawn = drawn._replace(sent=network.steadied(drawn.sent, memory[:, columns]))
            recent = with_action(network, memory[:, columns], drawn.sent, drawn.discrete)
            for entries in networked:
                self.slots.memory[routing.at[entries], columns] = recent[entries]
        for entries, actions in fixed:
            drawn.sent[entries], drawn.discrete[entries] = actions
            drawn.continuous[entries] = drawn.sent[entries]
        return drawn.sent, Choices(memory[:, : self.memory_size], drawn.continuous, drawn.discrete, drawn.log_prob)

    def _noise(self, sampler: Sampler, routing: BatchRouting) -> np.ndarray:
        """Only agents that are learned from hold their noise. All others play as an exported model does."""
        noise = sampler.noise(len(routing.at))
        for number, entries in routing.by_storage.items():
            if number in self.storages and (span := self.storages[number].plan.noise_span) > 1:
                if span not in self._held_noise:
                    self._held_noise[span] = HeldNoise(span, sampler.rng)
                noise[entries] = self._held_noise[span].hold(routing.at[entries], noise[entries])
        return noise

    def _act_fixed(
        self, number: int, policy: FixedPolicy, observations: list[np.ndarray], mask: np.ndarray, memory: np.ndarray
    ) -> Decision:
        """A pinned model that fails must not end a run that learns. Its open episodes are finished at random."""
        try:
            return policy.act(observations, mask, memory)
        except TrainerError as error:
            if not self.storages:
                raise
            self.checker.warn_once(f"{error}\nTraining goes on without it.")
            self.failed += [name for name, other in self.numbers.items() if other == number]
            policy = self._policies[number] = RandomPolicy(self.spec.action_spec, np.random.default_rng(0))
            return policy.act(observations, mask, memory)

    def _nothing_drawn(self, rows: int) -> Draw:
        dimensions, branches = self.spec.action_spec
        sent, continuous = np.zeros((2, rows, dimensions), np.float32)
        log_prob = np.zeros((rows, dimensions + len(branches)), np.float32)
        return Draw(sent, continuous, np.zeros((rows, len(branches)), np.int64), log_prob)

    def _end(self, steps: StepBatch, entries: np.ndarray, at: np.ndarray, bad: np.ndarray | None) -> None:
        slots, ended = self.slots, at[entries]
        slots.playing[ended], slots.row[ended] = False, NO_ROW
        counted = slots.lineup[ended] != WATCHING.serial
        if bad is not None:
            self.broken_off += self._sides(ended[bad[entries]])
            counted &= ~bad[entries]
        live = counted & (slots.policy[ended] == self.numbers.get(LIVE)) & ~slots.taken_over[ended]
        add_rewards(slots, steps, entries, ended)
        self._ended.append(Episodes.of(slots, ended, steps.interrupted[entries], live))
        # A member that is out before its mates has not ended its side's game.
        group = slots.group[ended[counted]]
        is_last = group == 0
        if group.any():
            is_last |= ~np.isin(group, slots.group[slots.playing])
        self.reward_log.note(ended[counted], self.state.exchange, is_last, steps.interrupted[entries][counted])
        self.state.ended_lineups.update(slots.lineup[ended[counted]].tolist())
        slots.taken_over[at[steps.done]] = False
        # Drawn now, while rivals end together: in a turn-based game other arenas end between their first moves.
        is_game_over = is_last.any()
        lineup = self.state.lineups.draw(self.state.exchange) if is_game_over else self.state.lineups.current
        slots.lineup[at[steps.done]] = lineup.serial
        if group.any():  # Members that were out early start the next game with their mates.
            slots.lineup[np.isin(slots.group, group[is_last & (group != 0)])] = lineup.serial

    def _start(self, steps: StepBatch, entries: np.ndarray, starting: np.ndarray, groups: np.ndarray) -> None:
        slots, state = self.slots, self.state
        serials = slots.lineup[starting].tolist()
        first_members = np.ones(len(starting), bool)
        if groups.any():
            serials, first_members = self._join_groups(serials, groups.tolist())
        if state.watchers:
            games = steps.game[entries].tolist()
            serials = [WATCHING.serial if g in state.watchers else s for g, s in zip(games, serials, strict=True)]
        places = list(zip(serials, steps.team[entries].tolist(), strict=True))
        roles = {place: self._role(*place) for place in set(places)}
        columns = np.array(list(map(roles.__getitem__, places))).T
        slots.lineup[starting], slots.policy[starting], slots.storage_id[starting], slots.waiting[starting] = columns
        slots.playing[starting], slots.first_member[starting] = True, first_members
        slots.team[starting] = steps.team[entries]
        open_episodes(slots, starting)

    def _join_groups(self, serials: list[int], groups: list[int]) -> tuple[list[int], np.ndarray]:
        """An agent that joins a group copies the lineup of a member who started the group's episode.

        It never copies from another late joiner, or a group that always has someone alive would never change opponent.
        """
        leading = self.slots.playing & self.slots.first_member & (self.slots.group != 0)
        playing = dict(zip(self.slots.group[leading].tolist(), self.slots.lineup[leading].tolist(), strict=True))
        chosen = {group: serial for group, serial in zip(groups, serials, strict=True) if group and serial != NOBODY}
        chosen |= playing
        shared = [chosen.get(group, serial) for group, serial in zip(groups, serials, strict=True)]
        return shared, np.array([group not in playing for group in groups])

    def _role(self, serial: int, team: int) -> tuple[int, int, int, bool]:
        """Returns an agent's lineup, the ids of its policy and its storage, and whether it is a waiting team's."""
        seat = Seat(self.behavior, team)
        current = self.state.lineups.current
        lineup = self.state.lineups.get(serial, current)
        if seat in current.roles and seat not in lineup.roles and lineup is not WATCHING:
            lineup = current
        role = lineup.role(seat)
        number = self.numbers[role.policy]
        waiting = seat in lineup.roles and team != lineup.learning_team and lineup.serial > FIRST_REFEREED
        return lineup.serial, number, number if role.learns else NOBODY, waiting

    def _forget(self, lost: np.ndarray) -> None:
        slots, self._cached_routing = self.slots, None
        self._truncate(lost)
        self.broken_off += self._sides(lost[slots.playing[lost]])
        slots.release(lost)

    def _truncate(self, some: np.ndarray) -> None:
        slots = self.slots
        for number, storage in self.storages.items():
            storage.truncate(slots.row[some[slots.storage_id[some] == number]], self.state.message_index)
            if storage.is_fragmented:
                self._follow_rows(number, storage.compact())

    def _sides(self, some: np.ndarray) -> int:
        """Returns how many groups and lone agents these slots hold."""
        groups = self.slots.group[some[self.slots.lineup[some] != WATCHING.serial]]
        return int(np.count_nonzero(groups == 0)) + len(set(groups[groups != 0].tolist()))

"""One learner's experience as it arrives: append-only columns with a next-row index."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trainer.experience import NEVER, NO_ROW, Rollout
from trainer.spec import StepBatch, as_floats


@dataclass(frozen=True)
class StoragePlan:
    rows_per_update: int  # hand over a rollout when it holds more rows than this
    time_horizon: int
    sequence_length: int = 1
    keep_groups: bool = False
    serial: int = 0  # differs for a learner that takes over another's name


class Choices(NamedTuple):
    """What was decided for each entry of a batch; meaningless for an ending."""

    memory: np.ndarray
    continuous: np.ndarray
    discrete: np.ndarray
    log_prob: np.ndarray


_FRAGMENTED_ROWS, _MOVED_AT_ONCE = 4096, 256
# A decision keeps every later row of its group in the store, so it may stay unanswered for only this many messages.
LONGEST_SILENCE = 1000
_LINKS = {
    "version": (np.int64, 0),
    "is_step": (bool, False),
    "next": (np.int64, NO_ROW),
    "reward": (np.float32, 0.0),
    "group_reward": (np.float32, 0.0),
    "done": (bool, False),
    "interrupted": (bool, False),
    "trajectory_id": (np.int64, 0),
    "step_index": (np.int64, 0),
    "group": (np.int64, 0),
    "message_index": (np.int64, 0),
    "next_message_index": (np.int64, NEVER),
}


def _with_room(values: np.ndarray, rows: int, blank: object = 0) -> np.ndarray:
    # Pages of zeros cost no memory until they are written.
    roomy = np.zeros((rows, *values.shape[1:]), values.dtype)
    roomy[: len(values)] = values
    if blank:
        roomy[len(values) :] = blank
    return roomy


def _compacted(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """values[rows] for ascending rows, in place. Those that already lie right are not touched."""
    for start in range(int(np.count_nonzero(rows == np.arange(len(rows)))), len(rows), _MOVED_AT_ONCE):
        part = rows[start : start + _MOVED_AT_ONCE]
        values[start : start + len(part)] = values[part]
    return values[: len(rows)]


class RolloutStorage:
    """A segment closes after `time_horizon` steps or with its episode. Open ones stay for the next rollout."""

    def __init__(self, plan: StoragePlan, first_trajectory_id: int = 0) -> None:
        self.plan = plan
        self.version = 0
        self.filled = 0  # closed steps, and the padding that their sequences will get
        self.closed = 0  # since the last report
        self.appended = 0  # since the last report
        self._size = self._truncated = 0
        self._next_trajectory_id = first_trajectory_id
        self._columns: Rollout | None = None

    @property
    def full(self) -> bool:
        return self.filled > self.plan.rows_per_update

    def append(
        self,
        steps: StepBatch,
        choices: Choices,
        entries: np.ndarray | slice,
        previous: np.ndarray,
        groups: np.ndarray,
        message_index: int,
    ) -> np.ndarray:
        """Adds some entries of a batch, each after its agent's `previous` row or NO_ROW. Returns their rows."""
        count = len(previous)
        columns = self._room_for(count, steps, choices)
        new = slice(self._size, self._size + count)
        rows = np.arange(new.start, new.stop)
        self._size += count
        self.appended += count
        for k, obs in enumerate(steps.observations):
            if obs.dtype != columns.observations[k].dtype:
                columns.observations[k], obs = as_floats(columns.observations[k]), as_floats(obs)
            columns.observations[k][new] = obs[entries]
        done = columns.done[new] = steps.done[entries]
        columns.interrupted[new] = steps.interrupted[entries]
        columns.action_mask[new] = steps.action_mask[entries]
        columns.discrete[new] = choices.discrete[entries]
        columns.log_prob[new] = choices.log_prob[entries]
        if choices.continuous.size:
            columns.continuous[new] = choices.continuous[entries]
        if choices.memory.size:
            columns.memory[new] = choices.memory[entries]
        if self.plan.keep_groups:
            columns.group[new] = groups[entries]
        columns.version[new], columns.message_index[new] = self.version, message_index

        reward, group_reward = steps.reward[entries], steps.group_reward[entries]
        linked = rows
        if previous.min() == NO_ROW:
            columns.trajectory_id[new] = rows + (self._next_trajectory_id - new.start)
            columns.step_index[new] = 0
            self._next_trajectory_id += count
            known = previous != NO_ROW
            previous, linked, reward, group_reward, done = (
                x[known] for x in (previous, rows, reward, group_reward, done)
            )
        step_index = columns.step_index[linked] = columns.step_index[previous] + 1
        columns.trajectory_id[linked] = columns.trajectory_id[previous]
        columns.next[previous], columns.next_message_index[previous] = linked, message_index
        columns.is_step[previous] = True
        columns.reward[previous], columns.group_reward[previous] = reward, group_reward
        closing = step_index[done | (step_index % self.plan.time_horizon == 0)]
        if len(closing):
            self._close((closing - 1) % self.plan.time_horizon + 1)
        return rows

    def truncate(self, rows: np.ndarray, message_index: int) -> None:
        """These decisions will never be paid for. The steps before them are learned from, as if interrupted."""
        if self._columns is not None and len(rows := rows[rows != NO_ROW]):
            self._columns.next_message_index[rows] = message_index
            self._truncated += len(rows)
            self._close(self._columns.step_index[rows] % self.plan.time_horizon)

    def overdue(self) -> np.ndarray:
        """The last rows of agents that have fallen silent while their group plays on."""
        held = self._head()
        tips = np.flatnonzero(~held.done & (held.next_message_index == NEVER) & (held.group != 0))
        if not len(tips):
            return tips
        span = int(np.ptp(held.message_index)) + 1
        group_start = np.unique(held.group, return_inverse=True)[1] * span
        time = group_start + held.message_index - held.message_index.min()
        tip_position, group_end = np.searchsorted(np.unique(time), [time[tips], group_start[tips] + span])
        return tips[group_end - tip_position > LONGEST_SILENCE]

    @property
    def is_fragmented(self) -> bool:
        """Agents that vanish after one decision leave rows but no steps, so the store would grow and never fill."""
        return self._truncated > max(_FRAGMENTED_ROWS, self._size // 2)

    def take(self) -> tuple[Rollout, np.ndarray]:
        """Returns the closed segments, and where the rows that stay have moved."""
        held = self._head()
        staying = self._in_open_segment(held)
        steps = held.is_step & ~staying
        leaving = _needed_for(held, steps)
        rollout, _ = replace(held, observations=[]).select(leaving)
        rollout.is_step = steps[leaving]
        held.is_step &= staying
        self.filled = 0
        # The observations' arrays leave with the rollout, so that a buffer of frames is never in memory twice.
        assert self._columns
        handed_over = self._columns.observations
        self._columns.observations = [_with_room(obs[:0], len(obs)) for obs in handed_over]
        moved = self._keep(held, np.flatnonzero(staying | _mates(held, staying)))
        rollout.observations = [_compacted(obs, leaving) for obs in handed_over]
        return rollout, moved

    def compact(self) -> np.ndarray:
        """Drops the rows that no step needs. Returns where the others have moved."""
        held = self._head()
        return self._keep(held, _needed_for(held, held.is_step | self._in_open_segment(held)))

    def _keep(self, held: Rollout, rows: np.ndarray) -> np.ndarray:
        rest, moved = held.select(rows)
        for column, kept in zip(self._head().observations, rest.observations, strict=True):
            column[: len(rest)] = kept
        for name in vars(rest).keys() - {"observations"}:
            getattr(held, name)[: len(rest)] = getattr(rest, name)
        for name, (_, blank) in _LINKS.items():
            getattr(held, name)[len(rest) :] = blank
        self._size, self._truncated = len(rest), 0
        return moved

    def _close(self, lengths: np.ndarray) -> None:
        padding = -lengths % self.plan.sequence_length
        self.closed += int(lengths.sum())
        self.filled += int(lengths.sum() + padding.sum())

    def _in_open_segment(self, held: Rollout) -> np.ndarray:
        tips = np.flatnonzero(~held.done & (held.next_message_index == NEVER))
        if not len(tips):
            return np.zeros(len(held), bool)
        tips = tips[np.argsort(held.trajectory_id[tips])]
        last_row = tips[np.searchsorted(held.trajectory_id[tips], held.trajectory_id).clip(max=len(tips) - 1)]
        horizon = self.plan.time_horizon
        return (held.trajectory_id[last_row] == held.trajectory_id) & (
            held.step_index // horizon == held.step_index[last_row] // horizon
        )

    def _head(self) -> Rollout:
        columns = self._columns
        assert columns is not None
        named = {name: values[: self._size] for name, values in vars(columns).items() if name != "observations"}
        return Rollout([obs[: self._size] for obs in columns.observations], **named)

    def _room_for(self, count: int, steps: StepBatch, choices: Choices) -> Rollout:
        if self._columns is not None and self._size + count <= len(self._columns):
            return self._columns
        if self._columns is None:
            links = {name: np.zeros(0, kind) for name, (kind, _) in _LINKS.items()}
            decided = {name: values[:0] for name, values in choices._asdict().items()}
            self._columns = Rollout([obs[:0] for obs in steps.observations], steps.action_mask[:0], **decided, **links)
        held, rows = self._head(), max(1024, 2 * (self._size + count))
        named = {
            name: _with_room(values, rows, _LINKS[name][1] if name in _LINKS else 0)
            for name, values in vars(held).items()
            if name != "observations"
        }
        self._columns = Rollout([_with_room(obs, rows) for obs in held.observations], **named)
        return self._columns


def _needed_for(held: Rollout, chosen: np.ndarray) -> np.ndarray:
    """The chosen rows, their next observations, and their mates."""
    wanted = chosen.copy()
    wanted[held.next[chosen & held.is_step]] = True
    return np.flatnonzero(wanted | _mates(held, wanted))


def _mates(held: Rollout, chosen: np.ndarray) -> np.ndarray:
    """The rows of the chosen rows' groups that were current at any time from the group's first chosen row on."""
    grouped = held.group != 0
    if not grouped.any():
        return grouped
    names, group = np.unique(held.group, return_inverse=True)
    since = np.full(len(names), NEVER + 1)
    np.minimum.at(since, group[chosen], held.message_index[chosen])
    return grouped & (np.where(held.done, held.message_index, held.next_message_index) >= since[group])

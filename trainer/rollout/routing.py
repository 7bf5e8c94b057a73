"""Who plays each entry of a batch, and where its rows go."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

Rows = np.ndarray | slice
EVERY = slice(None)


class BatchRouting(NamedTuple):
    """One in which `has_previous_action` is EVERY holds for as long as the same agents come again."""

    at: np.ndarray  # each entry's slot
    groups: np.ndarray
    needs_action: Rows  # the entries that want an action
    starting: np.ndarray | None  # those of them that begin an episode
    has_previous_action: Rows  # the others, whose reward pays for an earlier one
    previous_action_slots: Rows  # the slots of those
    previous: np.ndarray | None  # each entry's last stored row, where the slots have forgotten it
    waiting: int  # how many decisions are the waiting team's
    refereed: int  # how many are in the referee's games
    by_policy: dict[int, Rows]
    by_storage: dict[int, Rows]


def as_slice(rows: np.ndarray) -> Rows:
    """A team's entries usually lie side by side, and a slice copies nothing."""
    listed = rows.tolist()
    if listed and listed == list(range(listed[0], listed[0] + len(listed))):
        return slice(listed[0], listed[-1] + 1)
    return rows


def split_by(handles: np.ndarray, entries: Rows) -> dict[int, Rows]:
    """The entries that have each handle."""
    distinct = sorted(set(handles.tolist()))
    if len(distinct) == 1:
        return {distinct[0]: entries}
    places = {handle: (handles == handle).nonzero()[0] for handle in distinct}
    return {
        handle: as_slice(places_of_handle if isinstance(entries, slice) else entries[places_of_handle])
        for handle, places_of_handle in places.items()
    }


def out_of_order(keys: list[int], done: list[bool]) -> Iterator[int]:
    """Where to cut a batch so that in each part an agent has at most an ending followed by a decision."""
    ended: dict[int, bool] = {}
    for entry, (key, ending) in enumerate(zip(keys, done, strict=True)):
        if key in ended and (ending or not ended[key]):
            yield entry
            ended.clear()
        ended[key] = ending

"""From agents' last rewards to the results of games. Unity names neither the arena nor the winner."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ghost.lineup import SCRIPTED, Lineup, Seat
from ghost.records import Payoff

# A bonus paid just before the end counts only when it dwarfs the margin, so that shaping is not taken for one.
_EARLY_BONUS_MARGINS = 10

_Unit = tuple[int, str, int, int, float]  # an agent or a group: message, behaviour, team, lineup and result


class Side(NamedTuple):
    behavior: str
    team: int
    policy: str


class Pairing(NamedTuple):
    side: Side
    rival: Side
    outcome: int  # 1, 0 or -1, as `side` sees it


class Endings(NamedTuple):
    """Agents of one behaviour whose episode has ended with none of their group left playing."""

    message: np.ndarray  # equal for those that a game reported together
    team: np.ndarray
    group: np.ndarray
    lineup: np.ndarray
    rewards: np.ndarray  # [agents, 3]: the last, the one before it, and the mean of all earlier ones


@dataclass
class Results:
    games: dict[Pairing, float] = field(default_factory=lambda: defaultdict(float))
    payoffs: dict[tuple[Side, Side], Payoff] = field(default_factory=lambda: defaultdict(Payoff))
    signs: Counter[tuple[int, int]] = field(default_factory=Counter)  # (team, the sign of its own result)
    unrated: float = 0.0


def own_results(rewards: np.ndarray, margin: float) -> np.ndarray:
    """The last reward, or 0 where it is within the margin of nothing or of an ordinary step's reward."""
    last, before, usual = rewards.T

    def stands_out(reward: np.ndarray, by: float) -> np.ndarray:
        return np.minimum(np.abs(reward), np.abs(reward - usual)) > by

    early = np.where(stands_out(before, _EARLY_BONUS_MARGINS * margin) & (margin > 0), before, 0.0)
    return np.where(stands_out(last, margin), last, early)


def _by_group(endings: Endings) -> Endings:
    if not endings.group.any():
        return endings
    unit = np.where(endings.group != 0, endings.group, -1 - np.arange(len(endings.group)))
    order = np.lexsort((unit, endings.message))
    changes = (np.diff(unit[order]) != 0) | (np.diff(endings.message[order]) != 0)
    starts = np.flatnonzero(np.r_[True, changes])
    rewards = np.add.reduceat(endings.rewards[order], starts) / np.diff(starts, append=len(order))[:, None]
    return Endings(*(column[order[starts]] for column in endings[:-1]), rewards)  # type: ignore[call-arg]


def judge(
    endings: Mapping[str, Endings],
    margins: Mapping[str, float],
    lineups: Mapping[int, Lineup],
    seats: Sequence[Seat],
    results: Results,
) -> None:
    """Sides that end together, one to a seat, shared an arena and are compared. Any other side is judged alone."""
    teams = {seat.team for seat in seats}
    units: list[_Unit] = []
    for behavior, ended in endings.items():
        ended = _by_group(ended)
        columns = ended.team.tolist(), ended.lineup.tolist(), own_results(ended.rewards, margins[behavior]).tolist()
        units += zip(ended.message.tolist(), [behavior] * len(ended.team), *columns, strict=True)
    sizes = Counter(unit[0] for unit in units)
    together: dict[int, list[_Unit]] = defaultdict(list)
    apart: list[_Unit] = []
    for unit in units:
        (together[unit[0]] if sizes[unit[0]] <= len(seats) else apart).append(unit)
    for match in together.values():
        if len(teams) < 2 or {unit[2] for unit in match} != teams or len({unit[1:3] for unit in match}) < len(match):
            apart += match
            continue
        sides = [(_side(lineups[lineup], Seat(name, team)), result) for _, name, team, lineup, result in match]
        for (side, result), (rival, rival_result) in combinations(sides, 2):
            if side.team != rival.team:
                lead = result - rival_result
                outcome = _sign(lead) if abs(lead) > margins[side.behavior] else 0
                results.games[Pairing(side, rival, outcome)] += 1 / (len(teams) - 1)
                results.payoffs[side, rival].add(lead / 2, 1 / (len(teams) - 1))
    for (name, team, lineup, result), count in Counter(unit[1:] for unit in apart).items():
        side = _side(lineups[lineup], Seat(name, team))
        rivals = [_side(lineups[lineup], seat) for seat in seats if seat.team != team]
        # Each side gives half of the verdict, so a reward that both get, or that all losers get, favours neither.
        weight = 0.5 / (len(teams) - 1) if rivals else 1.0
        for rival in rivals or [Side(name, team, SCRIPTED)]:
            results.games[Pairing(side, rival, _sign(result))] += weight * count
            results.payoffs[side, rival].add(result, weight * count)
    results.signs.update((unit[2], _sign(unit[4])) for unit in units)


def _side(lineup: Lineup, seat: Seat) -> Side:
    return Side(*seat, lineup.role(seat).policy)


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)


def shared_outcome(signs: Counter[tuple[int, int]]) -> str | None:
    """Gives "win" or "lose" where the teams report it together more often than rivals can."""
    games: Counter[int] = Counter()
    for (team, _), count in signs.items():
        games[team] += count
    if len(games) < 2 or min(games.values()) < 50:
        return None
    for sign, word in ((1, "win"), (-1, "lose")):
        if sum(signs[team, sign] / total for team, total in games.items()) > len(games) - 0.6:
            return word
    return None

"""One strength for each frozen policy, on the Elo scale: by weighted least squares on the logits of pairs' scores."""

from collections.abc import Mapping, Sequence
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from ghost.evidence import Estimate

_POINTS_PER_LOGIT = 400 / log(10)
_UNRELATED = 1000.0


class Link(NamedTuple):
    """What is expected of a player before any game: `gain` ± `spread` points above an earlier one."""

    earlier: str
    gain: float
    spread: float


class Strengths:
    def __init__(
        self,
        players: Sequence[str],
        pairs: Mapping[tuple[str, str], Estimate],
        links: Mapping[str, Link],
        misfit: float,
    ) -> None:
        """`misfit` is added to each pair's error, so that no one pair can outweigh the rest."""
        self._place = {player: k for k, player in enumerate(players)}
        rows = [(player, link.earlier, link.gain, link.spread**2) for player, link in links.items()]
        for (first, second), estimate in pairs.items():
            score = (estimate.score * estimate.games + 0.5) / (estimate.games + 1)
            # Near a clean sweep the score's own error says little about its logit's, and the binomial one is less.
            slope = score * (1 - score)
            error = _POINTS_PER_LOGIT * min(estimate.error / slope, 1 / sqrt(estimate.games * slope))
            rows.append((first, second, _POINTS_PER_LOGIT * log(score / (1 - score)), error**2 + misfit**2))
        precision, pull = np.eye(len(players)) / _UNRELATED**2 / len(players), np.zeros(len(players))
        for first, second, gap, variance in rows:
            both = [self._place[first], self._place[second]]
            precision[np.ix_(both, both)] += np.array([[1, -1], [-1, 1]]) / variance
            pull[both] += gap / variance, -gap / variance
        self._covariance = np.linalg.inv(precision)
        self._mean = self._covariance @ pull

    def __getitem__(self, player: str) -> float:
        return float(self._mean[self._place[player]])

    def difference(self, first: str, second: str) -> tuple[float, float]:
        """In points, with its standard error."""
        a, b, covariance = self._place[first], self._place[second], self._covariance
        return self[first] - self[second], sqrt(max(0.0, covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]))

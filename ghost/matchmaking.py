"""How likely each snapshot is to be the next opponent."""

import numpy as np

# Keeps a beaten opponent in play now and then, so that forgetting it shows.
_FLOOR = 1e-3


def opponent_odds(matchmaking: str, win_rates: np.ndarray) -> np.ndarray:
    """Prioritised fictitious self-play (AlphaStar). win_rates: the learner's score against each opponent."""
    weights = {
        "uniform": np.ones_like(win_rates),
        "hard": (1 - win_rates) ** 2,
        "even": win_rates * (1 - win_rates),
    }[matchmaking].clip(min=_FLOOR)
    return weights / weights.sum()

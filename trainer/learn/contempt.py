"""Keeps self-play from settling on draws, by charging for time in a game that beginners seldom finish.

Two copies that avoid each other never lose, so neither has a reason to change, and their games teach nothing. With a
charge, an even fight is better than waiting. All the charges that an agent can foresee add up to less than a loss, so
giving up never pays.

Only the first games decide. Where draws come later, they come from good defence, which the charge would make worthless.
"""

from dataclasses import dataclass, replace

import numpy as np

from trainer.experience import Rollout

_FIRST_GAMES = 200
_FEW_DRAWS, _MANY_DRAWS = 0.3, 0.6  # shares of those games, between which the charge rises to its full size
_DRAWN_BELOW = 0.25  # An ending that pays less than this share of the stake is no win or loss.


@dataclass
class Contempt:
    """Counts and sums over the whole run, except for those of the first games."""

    first_games: int = 0
    first_timeouts: int = 0
    timeouts: int = 0
    paid_at_timeouts: float = 0.0  # without its sign
    wins: int = 0
    won: float = 0.0
    losses: int = 0
    lost: float = 0.0
    steps: int = 0  # in mid-episode
    paid: float = 0.0  # for those
    longest: int = 0  # episode, in decisions

    def observe_play(self, rollout: Rollout) -> None:
        steps = np.flatnonzero(rollout.is_step)
        rewards, following = (rollout.reward + rollout.group_reward)[steps], rollout.next[steps]
        is_last = rollout.done[following]
        endings, last_rows = rewards[is_last], following[is_last]
        self.steps += int((~is_last).sum())
        self.paid += float(rewards[~is_last].sum())

        # A game with a clock of its own ends its episodes as usual, but always at the same length.
        self.longest = int(rollout.step_index.max(initial=self.longest))
        is_timeout = rollout.interrupted[last_rows] | (rollout.step_index[last_rows] >= 0.98 * self.longest - 1)
        self.timeouts += int(is_timeout.sum())
        self.paid_at_timeouts += float(abs(endings[is_timeout]).sum())
        if self.first_games < _FIRST_GAMES:
            self.first_games += len(endings)
            self.first_timeouts += int(is_timeout.sum())

        wins, losses = endings[~is_timeout & (endings > 0)], endings[~is_timeout & (endings < 0)]
        self.wins, self.won = self.wins + len(wins), self.won + float(wins.sum())
        self.losses, self.lost = self.losses + len(losses), self.lost - float(losses.sum())

    def step_cost(self, most: float, gamma: float) -> float:
        """Returns the charge for a step. Discounted for ever, it comes to at most the share `most` of the stake.

        The stake is the smaller of what a win pays and what a loss costs. The game's own charge for a step counts too.
        """
        if not (self.wins and self.losses and self.timeouts):
            return 0.0
        stake = min(self.won / self.wins, self.lost / self.losses)
        if self.paid_at_timeouts / self.timeouts >= _DRAWN_BELOW * stake:
            return 0.0
        drawn = self.first_timeouts / self.first_games
        share = float(np.clip((drawn - _FEW_DRAWS) / (_MANY_DRAWS - _FEW_DRAWS), 0.0, 1.0))
        own_charge = max(0.0, -self.paid / max(1, self.steps))
        return share * max(0.0, most * stake * (1 - gamma) - own_charge)


def charged(rollout: Rollout, step_cost: float) -> Rollout:
    """Returns the rollout with the cost taken from the group's reward, which an agent cannot escape by dying."""
    return replace(rollout, group_reward=rollout.group_reward - np.float32(step_cost)) if step_cost else rollout

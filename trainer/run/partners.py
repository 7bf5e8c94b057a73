"""Keeps each behaviour's sparring partners fresh: its newest weights, each time with another habit."""

import numpy as np

from ghost.lineup import PARTNER
from trainer.models.habits import with_habit
from trainer.run.league import League
from trainer.run.learner_host import LearnerHost
from trainer.store.archive import snapshot_name

_FEWEST_STEPS = 4000  # between two new partners


def renew_partners(league: League, host: LearnerHost) -> None:
    """Sets the partners' share of the games, and replaces the oldest when that is due.

    Mixed play is a best reply only to itself, and games against partners would pull it away from that.
    """
    assert host.settings.self_play
    controller = league.controller
    share = host.settings.self_play.partners * round(1 - host.schedule.mixing, 1)
    controller.share_with_partners(host.behavior, share)
    if not share or len(controller.teams) < 2 or not host.weights_step:
        return
    # Each partner in play costs a network pass, so a new one waits until all agents have had an episode.
    wait = max(_FEWEST_STEPS, league.steps_in_a_round(host.behavior))
    last_step = max((ghost.step for ghost in controller.pool(host.behavior).of_kind(PARTNER)), default=-wait)
    if host.step - last_step >= wait:
        rng = np.random.default_rng([host.setup.seed, host.step])
        weights = with_habit(host.weights, host.spec.actions, rng).weights
        controller.push(host.behavior, snapshot_name(PARTNER, host.step, weights), PARTNER, host.step, weights)

"""Plain warnings about a run, read from its curves."""

from collections.abc import Iterator

from trainer.report.curves import Curves, snapshot_step
from trainer.store.history import RATING

_ENOUGH_SUMMARIES = 6
_FLAT_POINTS = 15
_CLEAR_LEAD = 0.03


def diagnose(curves: Curves) -> Iterator[str]:
    entropy, ratings = curves.values("Policy/Entropy"), curves.values(RATING)
    if len(entropy) > 1 and entropy[0] > 0 and entropy[-1] < 0.03 * entropy[0]:
        yield (
            f"Entropy has collapsed, from {entropy[0]:.2f} to {entropy[-1]:.3f}: the agent has all but stopped "
            "trying new things. If it is not yet good, or the game rewards surprise, raise beta."
        )
    if len(ratings) >= _ENOUGH_SUMMARIES:
        third = ratings[-len(ratings) // 3 - 1 :]
        if third[-1] - third[0] < -4 * _FLAT_POINTS:
            yield "The rating has fallen over the last third of the run. `trainer export --best` gives the peak."
        elif third[-1] - third[0] < _FLAT_POINTS:
            yield (
                "The rating is flat over the last third of the run. The agent may have learned all that it can; "
                "`trainer exploit` tells whether it is still easy to beat."
            )
    if circle := _circle(curves):
        yield (
            "Play is going in circles: {} beats {} but loses to the older {}. "
            "Add a magnet under hyperparameters, or raise its strength.".format(*circle)
        )


def _circle(curves: Curves) -> tuple[str, str, str] | None:
    """The newest snapshot that clearly beat one snapshot while it clearly lost to an older one."""
    for snapshot, row in reversed(curves.recent_meetings().items()):
        steps = {name: step for name in row if (step := snapshot_step(name)) is not None}
        beaten = [name for name in steps if row[name].interval()[0] > 0.5 + _CLEAR_LEAD]
        lost_to = [name for name in steps if row[name].interval()[1] < 0.5 - _CLEAR_LEAD]
        if beaten and lost_to:
            newer, older = max(beaten, key=steps.__getitem__), min(lost_to, key=steps.__getitem__)
            if steps[older] < steps[newer]:
                return snapshot, newer, older
    return None

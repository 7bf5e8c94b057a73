"""The `self_play` block."""

from __future__ import annotations

from typing import ClassVar, Literal

from pydantic import model_validator

from trainer.config.sections.base import PathText, Section, derived, setting
from trainer.config.sections.evaluation import DRAW_MARGIN, REFEREE_SHARE, RESULT, SHARE, Result

SCRIPT_PREFIX = "python:"


def script_of(rival: str) -> str | None:
    """Returns MODULE:NAME if a rival's name is that of a script."""
    return rival.removeprefix(SCRIPT_PREFIX) if rival.startswith(SCRIPT_PREFIX) else None


class PinnedOpponent(Section):
    """A fixed rival that always takes a share of the games."""

    model: PathText = setting(..., "An .onnx file, RUN, RUN@STEP, a .demo recording or python:MODULE:NAME.")
    share: float = setting(0.1, "Share of the opponent draws that it gets.", ge=0, le=1)


class ExploiterSettings(Section):
    """Opponents that are trained only to beat the learner."""

    count: int = setting(1, "How many exploiters there are.", ge=1, le=64)
    share: float = setting(0.25, "Share of the opponent draws that they get.", ge=0, le=1)
    steps: int = setting(200000, "Steps for which each one trains.", ge=1)
    from_scratch: bool = setting(False, "Start each from fresh weights instead of the learner's.")


class SelfPlaySettings(Section):
    """Training against past versions."""

    tolerates_unknown_keys: ClassVar[bool] = True

    save_steps: int = setting(20000, "Learner steps between snapshots.", ge=1, le=10**18)
    team_change: int = derived(
        lambda above: 5 * above.get("save_steps", 0),
        "5 × save_steps",
        "Learner steps before the next team takes its turn to learn.",
        ge=1,
    )
    swap_steps: int = setting(2000, "Decisions of the waiting team between changes of opponent.", ge=1)
    window: int = setting(10, "Recent snapshots kept as opponents.", ge=1)
    play_against_latest_model_ratio: float = setting(0.5, "Chance that the opponent is the live policy.", ge=0, le=1)
    initial_elo: float = setting(1200.0, "The rating at the start.", ge=-1e6, le=1e6)
    learn_from_latest: bool = setting(True, "Also learn from the rows that the live policy plays as the opponent.")
    matchmaking: Literal["uniform", "hard", "even"] = setting(
        "uniform", "How snapshots are drawn at win rate x: equally, by (1-x)^2 (hard) or by x(1-x) (even)."
    )
    keep_old: int = setting(0, "Older, distinct snapshots kept beside the window.", ge=0)
    partners: float = setting(
        0.0, "Share of the games against copies of the learner with a habit, after pins and exploiters.", ge=0, le=1
    )
    strangers: int = setting(0, "How many more such copies only the referee plays.", ge=0, le=32)
    pinned: tuple[PinnedOpponent, ...] = setting((), "Fixed opponents of this behaviour.")
    exploiters: ExploiterSettings | None = setting(None, "Trains opponents that seek the learner's weaknesses.")
    referee_share: float = setting(SHARE, REFEREE_SHARE, ge=0, le=0.5)
    draw_margin: float | None = setting(None, DRAW_MARGIN, ge=0)
    relative_margin: bool = setting(False, "Take draw_margin as a share of a usual result.")
    result: Result = setting("auto", RESULT)

    @model_validator(mode="after")
    def _shares_fit(self) -> SelfPlaySettings:
        total = sum(opponent.share for opponent in self.pinned) + (self.exploiters.share if self.exploiters else 0)
        if total > 1 + 1e-9:
            raise ValueError(f"gives pinned opponents and exploiters shares that add up to {total:g}; the most is 1")
        return self

"""The judges' `tanks`, at about the pace of a Unity player. Its folder must be on the module path."""

import importlib
import time
from typing import Any

_STEPS_PER_SECOND = 2000


def make(*arguments: Any, **options: Any) -> Any:
    game = importlib.import_module("tanks").make(*arguments, **options)
    fast_step, agents = game.step, game.ids.size

    def step() -> None:
        time.sleep(agents / _STEPS_PER_SECOND)
        fast_step()

    game.step = step
    return game

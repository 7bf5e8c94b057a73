"""Three more scripted players for the judges' `tanks`. No choice of the recipe may be made by their scores.

Prints one line of JSON: a model's score against each.
"""

import argparse
import importlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# From the script, its position, the direction and distance to its rival, and whether it sees it, to where it would go.
Wish = Callable[[Any, np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _heading_for(place: np.ndarray, me: np.ndarray) -> np.ndarray:
    way = place - me
    return np.where(abs(way) < 0.8, 0, way / (abs(way) + 1e-6))


def kiter(script: Any, me: np.ndarray, toward: np.ndarray, distance: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """Backs away while it fires, and comes closer only when it is far off."""
    return np.where(distance < 11, -toward, np.where(clear, 0, toward))


def ambusher(script: Any, me: np.ndarray, toward: np.ndarray, distance: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """Waits behind the wall on its own side, and charges once its rival is near."""
    return np.where(distance < 6, toward, _heading_for(np.sign(me.real) * (6.8 + 4j), me))


def patroller(script: Any, me: np.ndarray, toward: np.ndarray, distance: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """Drives round the fence, whatever its rival does."""
    ahead = me * np.exp(0.4j)
    return _heading_for(8.7 * ahead / (np.maximum(abs(ahead.real), abs(ahead.imag)) + 1e-6), me)


WISHES: dict[str, Wish] = {"kiter": kiter, "ambusher": ambusher, "patroller": patroller}


def scores(model: Path, games: int) -> dict[str, float]:
    """The folder of the judges' games must be on the module path."""
    tanks, judge = importlib.import_module("tanks"), importlib.import_module("judge")
    found = {}
    for name, wish in WISHES.items():
        game = tanks.Tanks(games, 0, "camper")
        game.rival = type(name, (tanks.Player,), {"wish": wish})(game)
        found[name] = round(float(judge.play(judge.Model(str(model)), game)[0].mean()), 3)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path)
    parser.add_argument("--folder", default="../shared/games", help="of the judges' games")
    parser.add_argument("--games", type=int, default=400)
    options = parser.parse_args()
    sys.path.append(options.folder)
    print(json.dumps(scores(options.model, options.games)))


if __name__ == "__main__":
    main()

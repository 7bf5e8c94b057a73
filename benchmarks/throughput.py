"""Steps per second once all games have joined. What follows the options goes to `trainer serve`."""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.live import LiveTrainer, steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--games", type=int, default=1, help="how many to wait for")
    options, arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as results:
        trainer = LiveTrainer(Path(results), arguments)
        try:
            trainer.status(lambda status: status["games"] >= options.games and steps(status))
            time.sleep(options.seconds / 5)  # until each game's first segments have closed
            first = trainer.status()
            time.sleep(options.seconds)
            last, megabytes = trainer.status(), trainer.megabytes
        finally:
            trainer.stop()
    speed = (steps(last) - steps(first)) / (last["seconds"] - first["seconds"])
    print(f"{speed:,.0f} steps/s, {megabytes:.0f} MB, shares of time {last['time']}")


if __name__ == "__main__":
    main()

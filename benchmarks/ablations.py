"""Trains with each speed measure turned off in turn, and prints what the measure gains.

What follows the options goes to `trainer serve`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from unittest.mock import patch

from trainer.cli.main import main as trainer
from trainer.unity.transport import ThreadedTransport

_ALWAYS_NONE = property(lambda _: None, lambda *_: None)
# Each measure, with the attribute to replace and the value that turns the measure off.
_MEASURES = {
    "polled-transport": ("trainer.unity.server.open_transport", ThreadedTransport),
    "part-threads": ("trainer.learn.part_pool.PartPool._threads_for", lambda *_: 1),
    "tracing": ("trainer.learn.part_pool._MOST_TRACED_PRODUCTS", 0),
    "cpu-budget": ("trainer.run.cpu_budget._MOST_THREADS", 1),
    "onednn": ("trainer.nets.layers._PREFERS_ONEDNN", False),
    "cached-routing": ("trainer.rollout.agent_runner.AgentRunner._cached_routing", _ALWAYS_NONE),
}


def seconds(measure: str, arguments: list[str]) -> float:
    """Without the start-up."""
    with tempfile.TemporaryDirectory() as results:
        own = ["serve", "--results-dir", results, "--json", "--base-port", "0", "--seed", "1"]
        command = [sys.executable, "-m", "benchmarks.ablations", "--child", measure, *own, *arguments]
        return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", action="append", choices=_MEASURES, help="default: all")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options, arguments = parser.parse_known_args()
    if options.child:
        if options.child in _MEASURES:
            patch(*_MEASURES[options.child], create=True).start()
        sys.argv[1:] = arguments
        return trainer()
    times = defaultdict(list)
    for number in range(options.rounds):
        # Every other round runs backwards, so that a drift in the machine's speed cancels.
        for measure in ["none", *(options.measure or _MEASURES)][:: -1 if number % 2 else 1]:
            times[measure].append(seconds(measure, arguments))
    for measure, taken in times.items():
        print(f"without {measure}: {taken} s, {statistics.median(taken) / statistics.median(times['none']) - 1:+.0%}")


if __name__ == "__main__":
    main()

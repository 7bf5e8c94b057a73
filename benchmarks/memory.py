"""Trains with one player, and prints the peak memory in each tenth of the run. All arguments go to `trainer serve`."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.compare import measure


def main() -> None:
    with tempfile.TemporaryDirectory() as results:
        own = ["--results-dir", results, "--base-port", "0", "--num-envs", "1", "--no-graphics"]
        cost = measure([sys.executable, "-m", "trainer", "serve", *own, *sys.argv[1:]], Path(results) / "log")
    peaks = (f"{tenth.max(initial=0):.0f}" for tenth in np.array_split(cost.megabytes, 10))
    print(f"{cost}; by tenth: {', '.join(peaks)}")


if __name__ == "__main__":
    main()

"""Trains one config with this trainer and with mlagents-learn, in turns, and prints the ratio of their times."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from trainer.config.sections.run import PYTHON_GAMES
from trainer.games.catalog import SOCCER, write_launcher

_SAMPLE_S = 0.5


class Cost(NamedTuple):
    seconds: float
    megabytes: list[float]  # of the trainer's processes and its player together, twice a second

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {max(self.megabytes):.0f} MB"


def _megabytes(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return sum(member.memory_info().rss for member in (process, *process.children(recursive=True))) / 2**20
    return 0.0


def measure(command: list[str], log: Path) -> Cost:
    """The whole process, from its start to its exit."""
    began, samples = time.monotonic(), [0.0]
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        watched = psutil.Process(process.pid)
        while process.returncode is None:
            samples.append(_megabytes(watched))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SAMPLE_S)
    if process.returncode:
        sys.exit(f"{command[0]} failed:\n{log.read_text(errors='replace')[-2000:]}")
    return Cost(time.monotonic() - began, samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--peer", default="mlagents-learn", help="the mlagents-learn of an ML-Agents installation")
    parser.add_argument("--config", default=str(Path(__file__).with_name("soccer.yaml")))
    parser.add_argument("--env", default=SOCCER, help="a player executable, or a game such as the default, %(default)s")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--results-dir", type=Path, help="keep the runs and their logs here")
    parser.add_argument("--env-args", nargs=argparse.REMAINDER, default=[])
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.results_dir or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        env = write_launcher(options.env, folder / "player") if options.env.startswith(PYTHON_GAMES) else options.env
        trainers = {"ours": [sys.executable, "-m", "trainer", "serve"], "theirs": [options.peer]}
        ratios = []
        for pair in range(1, options.pairs + 1):
            costs = {}
            for name, command in trainers.items():
                run = f"{name}-{pair}"
                flags = ["--run-id", run, "--results-dir", str(folder), "--seed", str(pair), "--force"]
                flags += ["--base-port", str(6100 + pair), "--no-graphics", "--env", str(env)]
                game = ["--env-args", *options.env_args] if options.env_args else []
                costs[name] = measure([*command, options.config, *flags, *game], folder / f"{run}.log")
            ratios.append(costs["theirs"].seconds / costs["ours"].seconds)
            print(f"trainer: {costs['ours']} | ML-Agents: {costs['theirs']} | ratio {ratios[-1]:.2f}", flush=True)
        print(f"Median of {len(ratios)}: {statistics.median(ratios):.2f} times as fast")


if __name__ == "__main__":
    main()

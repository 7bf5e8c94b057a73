"""Steps and seconds until an exported model reaches a score: `recipe: auto`, and ML-Agents on a config for the game."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from ruamel.yaml import YAML

from trainer.games.catalog import SOCCER, write_launcher
from trainer.models.resolve import numbered_files

_JUDGES = 2


class Goal(NamedTuple):
    score: float
    max_steps: int  # of both trainers, unless `peer_steps` gives ML-Agents more
    export_every: int
    config: str  # ML-Agents', among the stand-in's
    ratio: float  # ML-Agents is stopped once it has taken this many times as long
    step_ms: int = 0  # that the player idles in each step, as Unity would take
    peer_players: int = 1  # with which ML-Agents was fastest on two cores; this trainer chooses its own number
    peer_steps: int | None = None


GOALS = {
    "volley": Goal(0.0, 2_000_000, 50_000, "volley-tuned.yaml", 8, step_ms=30, peer_players=8),
    "gallery": Goal(0.87, 100_000, 5_000, "gallery.yaml", 10),
    "soccer": Goal(0.75, 3_000_000, 100_000, "volley.yaml", 20, peer_steps=30_000_000),
}


class Result(NamedTuple):
    reached: bool
    seconds: float
    step: int
    score: float

    def __str__(self) -> str:
        outcome = (
            f"reached in {self.seconds:.0f} s:" if self.reached else f"not reached in {self.seconds:.0f} s; at best"
        )
        return f"{outcome} {self.score} at step {self.step:,}"


def judge(game: str, model: Path, standin: Path) -> float:
    arguments: list[str | Path] = [standin / "score.py", game, model]
    if game == "soccer":
        arguments = ["-m", "trainer", "eval", model, "bot", "--env", SOCCER, "--games", "400", "--json"]
    result = json.loads(subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout)
    if game == "gallery":
        return statistics.mean(map(float, result["marks"].values()))
    return float(result.get("pairs", [result])[0]["score"])


def train(command: list[str], run: Path, limit: float | None) -> float:
    """Returns when the process began, by the clock that dates its files."""
    began = time.time()
    with run.with_suffix(".log").open("wb") as log:
        process = psutil.Popen(command, stdout=log, stderr=log, env=os.environ | {"STANDIN_PYTHON": sys.executable})
    try:
        with suppress(psutil.TimeoutExpired):
            if process.wait(limit):
                sys.exit(f"{command[0]} failed. See {run.with_suffix('.log')}.")
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in (*process.children(recursive=True), process):
                member.kill()
        process.wait()
    return began


def race(command: list[str], run: Path, game: str, limit: float | None, standin: Path) -> Result:
    """The models are judged afterwards, so that the trainer has the machine to itself."""
    began = train(command, run, limit)
    seconds, steps = time.time() - began, numbered_files(run, "*/*.onnx")
    models = [file for file in sorted(steps, key=steps.__getitem__) if file.stat().st_size]
    best = Result(False, seconds, 0, -inf)
    with ThreadPoolExecutor(_JUDGES) as judges:
        for model, score in zip(models, judges.map(partial(judge, game, standin=standin), models), strict=True):
            if score >= GOALS[game].score:
                judges.shutdown(cancel_futures=True)
                return Result(True, model.stat().st_mtime - began, steps[model], score)
            best = Result(False, seconds, steps[model], score) if score > best.score else best
    return best


def peer_block(config: Path) -> dict[str, Any]:
    """ML-Agents has no `beta_end`, and lets beta fall to nearly zero."""
    (block,) = YAML(typ="safe").load(config.read_bytes())["behaviors"].values()
    block["hyperparameters"].pop("beta_end", None)
    return dict(block)


def pair(game: str, seed: int, options: argparse.Namespace) -> tuple[Result, Result]:
    folder, goal = options.results_dir, GOALS[game]
    env = [options.standin / "player", "--env-args", "--scene", game, "--step-ms", goal.step_ms]
    env = [write_launcher(SOCCER, folder / "player")] if game == "soccer" else env
    theirs = peer_block(options.standin / "configs" / goal.config) | {"max_steps": goal.peer_steps or goal.max_steps}
    entrants = {
        "ours": ([sys.executable, "-m", "trainer", "serve"], {"recipe": "auto", "max_steps": goal.max_steps}),
        "theirs": ([options.peer, "--num-envs", str(goal.peer_players)], theirs),
    }
    results: list[Result] = []
    for name, (command, block) in entrants.items():
        run = folder / f"{game}-{name}-{seed}"
        if run.exists():
            sys.exit(f"{run} exists. Choose another --results-dir.")
        block = block | {"checkpoint_interval": goal.export_every, "keep_checkpoints": 1000}
        run.with_suffix(".yaml").write_text(json.dumps({"default_settings": block}))
        flags = [run.with_suffix(".yaml"), "--run-id", run.name, "--results-dir", folder, "--seed", seed]
        flags += ["--base-port", 6200 + 100 * seed + 50 * len(results), "--no-graphics", "--env", *env]
        limit = goal.ratio * results[0].seconds if results else None
        results.append(race([*command, *map(str, flags)], run, game, limit, options.standin))
        print(f"{run.name}: {results[-1]}", flush=True)
    return results[0], results[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("game", choices=GOALS)
    parser.add_argument("--peer", default="mlagents-learn", help="the mlagents-learn of an ML-Agents installation")
    parser.add_argument("--standin", type=lambda text: Path(text).absolute(), default="../shared/standin")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--results-dir", type=lambda text: Path(text).absolute(), default="results/strength")
    options = parser.parse_args()
    options.results_dir.mkdir(parents=True, exist_ok=True)
    pairs = [pair(options.game, seed, options) for seed in options.seeds]
    ratios = [theirs.seconds / ours.seconds if ours.reached else 0.0 for ours, theirs in pairs]
    bound = "" if all(theirs.reached for _, theirs in pairs) else "at least "
    print(f"Median of {len(ratios)}: {bound}{statistics.median(ratios):.1f} times sooner")


if __name__ == "__main__":
    main()

"""Trains games with `recipe: auto` over several seeds, and prints what an independent judge gives the models."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from trainer.config.parsing.merge import merge
from trainer.config.settings import BehaviorSettings

FAST_TANKS, SLOW_TANKS = "python:tanks:make", "python:benchmarks.slow_tanks:make"


class Game(NamedTuple):
    scene: str
    steps: int
    written: dict[str, Any]  # what a user would say of the game
    judged: tuple[str, ...]  # the judge's arguments, in which a behaviour's file is named
    step_ms: int = 0  # that the player idles in each step, as Unity would take


def _public(name: str, steps: int) -> Game:
    return Game(f"gym:{name}", steps, {}, ("Agent.onnx", "--deterministic", "--games", "100"), step_ms=8)


PUBLIC = {
    "pendulum": _public("Pendulum-v1", 50_000),
    "car-continuous": _public("MountainCarContinuous-v0", 100_000),
    "car": _public("MountainCar-v0", 500_000),
    "blind-pole": _public("CartPole-v1/blind", 200_000),
    "lander": _public("LunarLander-v3", 500_000),
    "hopper": _public("Hopper-v5", 500_000),
    "cheetah": _public("HalfCheetah-v5", 500_000),
    "swimmer": _public("Swimmer-v5", 500_000),
    "door-key": _public("MiniGrid-DoorKey-8x8-v0", 500_000),
}
SLOW = {
    "slow-volley": Game("volley", 750_000, {}, ("Slime.onnx",), step_ms=30),
    "slow-tanks": Game(SLOW_TANKS, 1_500_000, {}, ()),
}
# No choice of the recipe may be made by these, so that they can show how it does on games that it has never met.
HELD_OUT = {
    "biped": _public("BipedalWalker-v3", 500_000),
    "reacher": _public("Reacher-v5", 200_000),
    "acrobot": _public("Acrobot-v1", 200_000),
    "four-rooms": _public("MiniGrid-FourRooms-v0", 500_000),
}

OWN = {
    "volley": Game("volley", 2_000_000, {}, ("Slime.onnx",)),
    "volley-5m": Game("volley", 5_000_000, {}, ("Slime.onnx",)),
    "recall": Game(
        "recall", 80_000, {"network_settings": {"memory": {"sequence_length": 8, "memory_size": 64}}}, ("Recall.onnx",)
    ),
    "beacon": Game("beacon", 20_000, {}, ("Beacon.onnx",)),
    "gate": Game("gate", 100_000, {}, ("Gate.onnx",)),
    "tag": Game("tag", 60_000, {}, ("Hunter.onnx", "random")),
    "soccer": Game("builtin:soccer", 3_000_000, {}, ()),
    "tanks": Game(FAST_TANKS, 3_000_000, {}, ()),
    "kuhn-no-hint": Game("spiel:kuhn_poker", 2_000_000, {}, ("Player.onnx",)),
    "kuhn": Game("spiel:kuhn_poker", 2_000_000, {"bluffing": True}, ("Player.onnx",)),
    "leduc": Game("spiel:leduc_poker", 10_000_000, {"bluffing": True}, ("Player.onnx",)),
    "four": Game(
        "spiel:connect_four", 5_000_000, {"board": [3, 6, 7]}, ("Player.onnx", "--mcts", "100", "--deterministic")
    ),
    # The recipe's rules were drawn up without these.
    "pitch": Game("pitch", 100_000, {}, ("SoccerTwos.onnx", "--steps", "200")),
    "dots": Game("spiel:dots_and_boxes", 400_000, {}, ("Player.onnx", "--mcts", "20", "--deterministic")),
    "dice": Game("spiel:liars_dice(dice_sides=4)", 500_000, {"bluffing": True}, ("Player.onnx", "--samples", "500")),
    **{
        f"scaled-{units}": Game(f"python:benchmarks.scaled_soccer:{units}", 300_000, {}, ())
        for units in ("plain", "small_rewards", "large_rewards", "large_observations")
    },
}
MAZE, KEEPER = "python:benchmarks.maze:make", "python:benchmarks.keeper:make"
CAMERAS = {"gallery": Game("gallery", 20_000, {}, ("Gallery.onnx",)), "keeper": Game(KEEPER, 60_000, {}, ())}
GAMES = OWN | PUBLIC | SLOW | HELD_OUT | CAMERAS | {"maze": Game(MAZE, 300_000, {}, ())}
SETS = {"own": OWN, "public": PUBLIC, "slow": SLOW, "held-out": HELD_OUT, "cameras": CAMERAS}


def _run(command: list[Any], folder: Path, standin: Path) -> dict[str, Any]:
    modules = os.pathsep.join(map(str, (Path(__file__).parent.parent, standin.parent / "games")))
    environment = os.environ | {"STANDIN_PYTHON": sys.executable, "PYTHONPATH": modules}
    done = subprocess.run([sys.executable, *map(str, command)], cwd=folder, env=environment, capture_output=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return dict(json.loads(done.stdout))


def trial(name: str, seed: int, options: argparse.Namespace) -> float:
    game, run = GAMES[name], f"{name}-{seed}"
    base = {"recipe": "auto", **game.written}
    if options.ordinary:
        base = YAML(typ="safe").load((options.standin / "configs/volley.yaml").read_bytes())["behaviors"]["Slime"]
    block = merge(base | {"max_steps": game.steps}, options.set, BehaviorSettings)
    (options.results_dir / f"{run}.yaml").write_text(json.dumps({"default_settings": block}))
    env = [options.standin / "player", "--env-args", "--scene", game.scene] if game.judged else [game.scene]
    if game.step_ms:
        env += ["--step-ms", game.step_ms]
    if options.own_client and game.scene.startswith("spiel:"):
        env = ["open" + game.scene]
    flags = ["--results-dir", ".", "--seed", seed, "--base-port", 0, "--json"]
    python = partial(_run, folder=options.results_dir, standin=options.standin)
    status = python(["-m", "trainer", "serve", f"{run}.yaml", "--run-id", run, "--force", *flags, "--env", *env])
    if game.judged:
        result = python([options.standin / "score.py", game.scene, *game.judged], folder=options.results_dir / run)
    elif game.scene in (FAST_TANKS, SLOW_TANKS):
        result = python([options.standin.parent / "games/judge.py", f"{run}/Tank-best.onnx"])
        print(f"{run}: {result}")
        result["score"] = result["mean"]
    else:
        rival = ["bot", "--games", 1000] if game.scene == "builtin:soccer" else ["random", "--games", 400]
        result = python(["-m", "trainer", "eval", run, *rival, *flags, "--env", *env])["pairs"][0]
    if game.scene == MAZE:
        result = {"score": result["mean_rewards"][0]}
    figure = result["marks"]["0"] if "marks" in result else result["score" if "score" in result else "exploitability"]
    print(f"{run}: {figure}, in {status['seconds']:.0f} s", flush=True)
    return float(figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("games", nargs="*", metavar="GAME", default=["own"], help=f"of {', '.join(SETS | GAMES)}")
    parser.add_argument("--standin", type=lambda text: Path(text).absolute(), default="../shared/standin")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--set", type=YAML(typ="safe").load, default={}, help="keys that beat the recipe, as YAML")
    parser.add_argument("--own-client", action="store_true", help="train OpenSpiel games in the faster, own client")
    parser.add_argument("--ordinary", action="store_true", help="train with what a user of ML-Agents would write")
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side")
    parser.add_argument("--results-dir", type=Path, default="results/recipe")
    options = parser.parse_args()
    names = [name for given in options.games for name in SETS.get(given, [given])]
    if unknown := set(names) - GAMES.keys():
        parser.error(f"no such game: {', '.join(sorted(unknown))}")
    options.results_dir.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        trials = {name: [pool.submit(trial, name, seed, options) for seed in options.seeds] for name in names}
    for name, futures in trials.items():
        figures = [future.result() for future in futures]
        worst = max(figures) if name.startswith(("kuhn", "leduc", "dice")) else min(figures)
        print(f"{name}: median {statistics.median(figures):.3f}, worst {worst:.3f}, by seed {figures}")


if __name__ == "__main__":
    main()

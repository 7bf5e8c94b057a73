"""Scores models of `tanks` against one run's strangers and against the judges' scripts, and compares the rankings."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from trainer.models.stored_weights import stranger
from trainer.store.checkpoints import find_checkpoint
from trainer.store.folder import RunFolder


def rank_correlation(first: list[float], second: list[float]) -> float:
    """Spearman's, with tied values sharing their mean rank."""
    ranks = [np.sign(np.subtract.outer(values, values)).sum(1) for values in (first, second)]
    return float(np.corrcoef(*ranks)[0, 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("run", type=Path, help="the folder of the run whose strangers play")
    parser.add_argument("models", type=Path, nargs="+", help=".onnx files of mixed quality")
    parser.add_argument("--folder", type=lambda text: Path(text).absolute(), default="../shared/games")
    parser.add_argument("--games", type=int, default=50, help="against each stranger")
    options = parser.parse_args()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([os.getcwd(), str(options.folder)])}

    def python(*arguments: Any) -> Any:
        command = [sys.executable, *map(str, arguments)]
        return json.loads(subprocess.run(command, env=environment, check=True, capture_output=True).stdout)

    def score(model: Path, rival: Path) -> float:
        flags = "--games", options.games, "--base-port", 0, "--json", "--env", "python:tanks:make"
        return float(python("-m", "trainer", "eval", model, rival, *flags)["pairs"][0]["score"])

    # Exported once, since that takes longer than the games.
    checkpoint, strangers = find_checkpoint(RunFolder(options.run), print), []
    for name in checkpoint.manifest.referee["strangers"]:
        strangers.append(options.run / f"{name}.onnx")
        strangers[-1].write_bytes(stranger(checkpoint, name)["Tank"].export(()))
    by_strangers, by_scripts = [], []
    for model in options.models:
        by_strangers.append(statistics.mean(score(model, rival) for rival in strangers))
        by_scripts.append(python(options.folder / "judge.py", model, "--games", 200)["mean"])
        print(f"{model}: {by_strangers[-1]:.2f} against strangers, {by_scripts[-1]:.2f} against scripts", flush=True)
    print(f"rank correlation: {rank_correlation(by_strangers, by_scripts):.2f}")


if __name__ == "__main__":
    main()

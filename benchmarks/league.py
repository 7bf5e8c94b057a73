"""Trains each way of choosing opponents for equal steps, and judges the results. Run it again to go on or add seeds."""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from trainer import api
from trainer.cli.process_setup import tune_process

_HERE = Path(__file__).parent

Changes = dict[str, dict[str, Any]]  # by block of default_settings


class Trial(NamedTuple):
    config: Path
    env: dict[str, Any]
    steps: int
    common: Changes
    variants: dict[str, Changes]


def _variants(magnet: dict[str, float], exploiter_steps: int) -> dict[str, Changes]:
    return {
        "uniform": {},
        "hard": {"self_play": {"matchmaking": "hard"}},
        "magnet": {"hyperparameters": {"magnet": magnet}},
        "exploiters": {"self_play": {"exploiters": {"count": 1, "share": 0.2, "steps": exploiter_steps}}},
    }


def _plain(**self_play: Any) -> Changes:
    return {"hyperparameters": {"magnet": None}, "self_play": {"matchmaking": "uniform", **self_play}}


_KUHN = _variants({"strength": 1.0, "rate": 0.2, "span": 0.08}, 25_000)
_MOSTLY_LATEST: Changes = {"self_play": {"play_against_latest_model_ratio": 0.9}}
TRIALS = {
    "soccer": Trial(
        _HERE / "league-soccer.yaml",
        {"env_path": "builtin:soccer"},
        3_000_000,
        _plain(save_steps=150_000, team_change=400_000, swap_steps=20_000),
        _variants({"strength": 0.1, "rate": 0.1}, 150_000),
    ),
    "kuhn": Trial(
        _HERE / "league-cards.yaml",
        {"env_path": "openspiel:kuhn_poker", "env_args": ["--areas", "512"]},
        1_000_000,
        _plain(save_steps=50_000, team_change=100_000, swap_steps=2000, window=10, play_against_latest_model_ratio=0.5),
        _KUHN | {"latest": _MOSTLY_LATEST, "magnet-latest": _KUHN["magnet"] | _MOSTLY_LATEST},
    ),
}


def train(game: str, variant: str, seed: int, results_dir: str) -> str:
    trial, run = TRIALS[game], f"{game}-{variant}-{seed}"
    config = api.load_config(trial.config)
    config["env_settings"] |= {**trial.env, "seed": seed, "base_port": 0}
    for changes in (trial.common, trial.variants[variant]):
        for block, values in changes.items():
            config["default_settings"][block] |= values
    api.train(config, run_id=run, results_dir=results_dir, max_steps=trial.steps, resume=True)
    return run


def judge_soccer(runs: list[str], games: int, results_dir: str) -> dict[str, dict[str, float]]:
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for pair in api.evaluate(*runs, "bot", games=games, results_dir=results_dir)["pairs"]:
        scores[pair["first"]][pair["second"]] = pair["score"]
        scores[pair["second"]][pair["first"]] = 1 - pair["score"]
    return {
        "score against the bot": {run: scores[run]["bot"] for run in runs},
        "mean score against the other runs": {
            run: statistics.mean(scores[run][other] for other in runs if other != run) for run in runs
        },
    }


def judge_kuhn(runs: list[str], results_dir: str) -> dict[str, dict[str, float]]:
    measured = {run: api.evaluate(run, games=1, results_dir=results_dir)["exploitability"][run] for run in runs}
    return {"exploitability": measured}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("game", choices=TRIALS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--games", type=int, default=200, help="for each pair of soccer players")
    parser.add_argument("--results-dir", default="results/league")
    options = parser.parse_args()
    tune_process()

    game, folder = options.game, options.results_dir
    by_variant: dict[str, list[str]] = defaultdict(list)
    for seed in range(1, options.seeds + 1):
        for variant in TRIALS[game].variants:
            by_variant[variant].append(train(game, variant, seed, folder))
            print(f"Trained {by_variant[variant][-1]}.", flush=True)
    runs = [run for seeds in by_variant.values() for run in seeds]
    measures = judge_soccer(runs, options.games, folder) if game == "soccer" else judge_kuhn(runs, folder)
    for measure, values in measures.items():
        print(f"\n{measure}, by seed")
        for variant, seeds in by_variant.items():
            print(f"  {variant:14}", *(f"{values[run]:.3f}" for run in seeds))


if __name__ == "__main__":
    main()

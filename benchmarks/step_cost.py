"""The trainer's own CPU time for each step of a config, without its start-up or the game's process."""

import argparse
import tempfile
import time

from trainer import api


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("config")
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--env", required=True)
    parser.add_argument("--env-args", nargs=argparse.REMAINDER, default=[])
    options = parser.parse_args()
    config, readings = api.load_config(options.config), list[tuple[int, float]]()
    # The settings of its first behaviour serve any scene, at the sizes of a long run.
    block = config["default_settings"] or next(iter(config["behaviors"].values()))
    config |= {"behaviors": {}, "default_settings": block | {"summary_freq": options.steps // 8}}
    config["env_settings"] |= {"env_path": options.env, "env_args": options.env_args, "base_port": 0}

    def read(summary: api.Summary) -> bool:
        readings.append((summary.step, time.process_time()))
        return summary.step < options.steps

    with tempfile.TemporaryDirectory() as results:
        api.train(config, results_dir=results, max_steps=3_000_000, callbacks=[read])
    (first_step, began), (last_step, ended) = readings[0], readings[-1]
    print(f"{1e6 * (ended - began) / (last_step - first_step):.0f} microseconds a step")


if __name__ == "__main__":
    main()

"""Records the judges' camper as a .demo, pins it for a trained run of `tanks`, and prints the scores around that."""

import argparse
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import Message
from mlagents_envs.base_env import ActionTuple

from trainer.store.checkpoints import find_checkpoint
from trainer.store.folder import RunFolder
from trainer.unity.generated import unity_pb2 as wire

_HEADER_BYTES = 33


def _delimited(message: Message) -> bytes:
    size, prefix = message.ByteSize(), b""
    while size >= 128:
        prefix, size = prefix + bytes([size & 127 | 128]), size >> 7
    return prefix + bytes([size]) + message.SerializeToString()


def _record(observations: list[np.ndarray], previous: np.ndarray, done: bool) -> wire.DemoRecord:
    seen = [
        wire.Observation(shape=values.shape, dimension_properties=[1], floats={"values": values.tolist()})
        for values in observations
    ]
    action = wire.Action(discrete=previous.tolist())
    return wire.DemoRecord(agent=wire.Agent(observations=seen, done=done), previous_action=action)


def _camper_against(model_path: Path, decisions: int) -> Iterator[wire.DemoRecord]:
    """Yields what a recorder on the camper would write while it plays the model."""
    game = importlib.import_module("tanks").camper(areas=1, seed=1)
    model, name = importlib.import_module("judge").Model(str(model_path)), game.names[0]
    for _ in range(decisions):
        yield _record([values[1, 0] for values in game.observe()], game.actions[1, 0], done=False)
        asking = game.get_steps(name)[0]
        game.set_actions(name, ActionTuple(discrete=model.act(asking.obs, asking.action_mask)))
        game.step()
        if game.ended:
            yield _record([values[1, 0] for values in game.ended[1]], game.actions[1, 0], done=True)


def write_demo(model_path: Path, path: Path, decisions: int) -> None:
    records = list(_camper_against(model_path, decisions))
    header = _delimited(wire.DemoHeader(api_version=1, name="Camper", steps=len(records)))
    behavior = wire.Behavior(key="Tank?team=1", actions={"branches": [5, 3, 2]})
    path.write_bytes(header.ljust(_HEADER_BYTES, b"\0") + b"".join(map(_delimited, [behavior, *records])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("run", type=Path, help="the run's folder; it is trained further")
    parser.add_argument("--games", type=lambda text: Path(text).absolute(), default="../shared/games")
    parser.add_argument("--minutes", type=float, default=10, help="of recorded play")
    parser.add_argument("--share", type=float, default=0.5)
    parser.add_argument("--steps", type=int, default=500_000)
    options = parser.parse_args()
    sys.path.append(str(options.games))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([os.getcwd(), str(options.games)])}

    def python(*arguments: Any) -> str:
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout

    model, demo = options.run / "Tank-best.onnx", options.run / "camper.demo"
    print("before:", python(options.games / "judge.py", model), end="", flush=True)
    write_demo(model, demo, decisions=int(600 * options.minutes))
    step = find_checkpoint(RunFolder(options.run), print).manifest.behaviors["Tank"].step
    pinned = json.dumps([{"model": str(demo), "share": options.share}])
    run = "--results-dir", options.run.parent, "--run-id", options.run.name, "--resume"
    changes = "--max-steps", step + options.steps, "--set", f"self_play.pinned={pinned}"
    python("-m", "trainer", "serve", *run, *changes, "--base-port", 0, "--json", "--env", "python:tanks:make")
    print("after:", python(options.games / "judge.py", model), end="")


if __name__ == "__main__":
    main()

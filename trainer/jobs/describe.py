"""`trainer inspect`: what a checkpoint, a model or a demonstration holds, as plain data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from trainer.export.contract import read_model, read_model_file
from trainer.run.sources import split_step
from trainer.spec import describe_actions, describe_sensor
from trainer.store.checkpoints import Checkpoint, find_checkpoint, ranked, readable_checkpoints
from trainer.store.folder import RunFolder
from trainer.unity.demo import read_demo


def describe(name: str, results_dir: str, warn: Callable[[str], None]) -> dict[str, Any]:
    path = Path(name)
    if path.suffix.lower() == ".onnx":
        return _model(path)
    if path.suffix.lower() == ".demo":
        return _demo(path)
    if path.name == "manifest.json" or (path / "manifest.json").exists():
        checkpoint = Checkpoint.open(path if path.is_dir() else path.parent)
        checkpoint.verify()
        return _checkpoint(checkpoint)
    run, step = split_step(name)
    return _checkpoint(find_checkpoint(RunFolder.find(run, results_dir), warn, step))


def _model(path: Path) -> dict[str, Any]:
    info = read_model(read_model_file(path), str(path))
    return {
        "kind": "model",
        "model_api": info.api,
        "opset": info.opset,
        "observations": [" x ".join(map(str, shape)) for shape in info.observations],
        "actions": describe_actions(info.actions),
        "memory_size": info.memory_size,
        "parameters": info.parameters,
        "deterministic_outputs": info.has_deterministic_outputs,
        "network": info.spec and info.spec.to_json()["network"],
        "meets_unity_contract": not info.problems,
        "problems": list(info.problems),
    }


def _demo(path: Path) -> dict[str, Any]:
    demo = read_demo(path)
    return {
        "kind": "demonstration",
        "name": demo.name,
        "behavior": demo.behavior,
        "sensors": [f"{sensor.name} {describe_sensor(sensor)}".strip() for sensor in demo.spec.observation_specs],
        "actions": describe_actions(demo.spec.action_spec),
        "steps": len(demo.steps),
        "finished_episodes": int(demo.steps.done.sum()),
    }


def _checkpoint(checkpoint: Checkpoint) -> dict[str, Any]:
    manifest, folder = checkpoint.manifest, checkpoint.folder
    others = list(readable_checkpoints(folder)) or [checkpoint]
    behaviors = {}
    for name, entry in manifest.behaviors.items():
        spec, model = entry.policy_spec(), folder.model(name, entry.step)
        steps = [other.manifest.behaviors[name].step for other in ranked(others, name)]
        behaviors[name] = {
            "step": entry.step,
            "trainer_type": entry.settings["trainer_type"],
            "sensors": [f"{sensor.name} {describe_sensor(sensor)}" for sensor in spec.sensors],
            "actions": describe_actions(spec.actions),
            "network": entry.spec["network"],
            "rating": manifest.status["behaviors"][name]["rating"],
            "snapshot_steps": [ghost["step"] for ghost in manifest.league["pools"].get(name, [])],
            "checkpoint_steps": sorted(set(steps)),
            "best_step": steps[0] if steps else entry.step,
            "model": str(model) if model.exists() else None,
            "meets_unity_contract": _model(model)["meets_unity_contract"] if model.exists() else None,
        }
    head = {"path": str(checkpoint.path), "format_version": manifest.format_version, "written": manifest.written}
    return {"kind": "checkpoint", **head, "behaviors": behaviors}

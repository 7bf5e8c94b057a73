"""The blocks that apply to the whole run: games, Unity's engine, the results folder and torch."""

from __future__ import annotations

import re
from pathlib import PureWindowsPath
from typing import ClassVar, Literal

from pydantic import ValidationInfo, field_validator

from trainer.config.sections.base import FLOAT32_MAX, INT32_MAX, PathText, Section, setting
from trainer.config.sections.scalars import shown

# An env_path that starts with one of these names a game in Python, not a file. The bundled ones come with the trainer
# or one of its extras, and the others name someone's code.
BUNDLED_GAMES = ("builtin:", "openspiel:")
PYTHON_GAMES = (*BUNDLED_GAMES, "pettingzoo:", "python:")
BUILD_SUFFIXES = (".x86_64", ".x86", ".exe", ".app")
_LAST_PORT = 65535


class EnvSettings(Section):
    """The games, and how they reach the trainer."""

    env_path: PathText | None = setting(
        None,
        "A Unity build, `builtin:soccer`, `openspiel:GAME`, `pettingzoo:MODULE` or `python:MODULE:FACTORY`. "
        "Without it the trainer waits for the editor.",
    )
    env_args: tuple[str, ...] = setting((), "Command-line arguments for each player.")
    base_port: int = setting(5005, "Player i connects to this port + i; 0 takes any free port.", ge=0, le=_LAST_PORT)
    port: int | None = setting(
        None, "Where the editor and hand-started games connect; 5004 when there is no env_path.", ge=0, le=_LAST_PORT
    )
    watch_port: int | None = setting(
        None, "Games that connect here play at normal speed and are not learned from.", ge=0, le=_LAST_PORT
    )
    host: str | None = setting(None, "The address to listen on; without it, loopback only.")
    num_envs: int = setting(
        1,
        "Players to launch; more than one needs env_path. Left unset, with `recipe: auto` and no_graphics, "
        "the run starts more while that makes it faster.",
        ge=1,
        le=4096,
    )
    num_areas: int = setting(1, "Training areas that each player is asked to make.", ge=1, le=INT32_MAX)
    timeout_wait: int = setting(60, "Seconds to wait for a launched player.", ge=1, le=INT32_MAX)
    seed: int = setting(-1, "Seeds the run, and player i with seed + i; -1 picks one.", ge=-1, le=INT32_MAX)
    max_lifetime_restarts: int = setting(10, "Restarts allowed for each player; -1 sets no limit.", ge=-1)
    restarts_rate_limit_n: int = setting(1, "Restarts allowed for each player in a period; -1 sets no limit.", ge=-1)
    restarts_rate_limit_period_s: int = setting(60, "That period, in seconds.", ge=0)
    float_image_order: Literal["auto", "hwc", "chw"] = setting(
        "auto",
        "The order of the values in uncompressed images. `auto` is hwc up to Unity package 4.0.0 and in "
        "demonstrations, and chw for later packages.",
    )

    @field_validator("watch_port")
    @classmethod
    def _is_a_port_of_its_own(cls, port: int | None, info: ValidationInfo) -> int | None:
        if port and port == info.data.get("port"):
            raise ValueError(f"must differ from port, but both are {port}")
        return port

    @field_validator("num_envs")
    @classmethod
    def _ports_exist(cls, count: int, info: ValidationInfo) -> int:
        if info.data.get("base_port", 0) + count - 1 > _LAST_PORT:
            raise ValueError(f"is {count}, which needs ports above {_LAST_PORT}; lower base_port")
        return count


class EngineSettings(Section):
    """What Unity's engine is told."""

    width: int = setting(84, "Width of a player's window, in pixels.", ge=0, le=INT32_MAX)
    height: int = setting(84, "Height of a player's window, in pixels.", ge=0, le=INT32_MAX)
    quality_level: int = setting(5, "Index of Unity's graphics quality level.", ge=0, le=INT32_MAX)
    time_scale: float = setting(20.0, "How many times faster than real time the game runs.", gt=0, le=FLOAT32_MAX)
    target_frame_rate: int = setting(-1, "Frames a second to aim for; -1 sets no limit.", ge=-1, le=INT32_MAX)
    capture_frame_rate: int = setting(
        60, "Frames for each second of game time; 0 follows the clock.", ge=-1, le=INT32_MAX
    )
    no_graphics: bool = setting(False, "Launch players without graphics.")
    no_graphics_monitor: bool = setting(False, "Launch all players but the first without graphics.")

    def for_watching(self) -> EngineSettings:
        """Returns these settings at normal speed, with a window that a person can see."""
        window = {"width": 1280, "height": 720} if max(self.width, self.height) <= 84 else {}
        return self.model_copy(update={"time_scale": 1.0, "capture_frame_rate": 0, **window})


class CheckpointSettings(Section):
    """Where the run is stored, and how it starts."""

    run_id: PathText = setting("ppo", "The run's folder, below results_dir.")
    results_dir: PathText = setting("results", "The folder that holds runs.")
    initialize_from: PathText | None = setting(None, "A run whose weights this one starts from, at step 0.")
    resume: bool = setting(False, "Carry on from the last checkpoint, or start if there is none.")
    force: bool = setting(False, "Move an earlier run of this name aside and start again.")
    inference: bool = setting(False, "Play without learning.")
    save_every_s: float = setting(600.0, "Also save after this many seconds; 0 turns that off.", ge=0)
    load_model: bool = setting(False, "Obsolete, and has no effect in a file: use resume.")
    train_model: bool = setting(False, "Obsolete, and has no effect: a run trains unless inference is set.")

    @field_validator("run_id")
    @classmethod
    def _stays_below_results_dir(cls, run_id: str) -> str:
        parts = run_id.rstrip("/").split("/")
        # Windows drops trailing dots and spaces, so there ".. " and "..." lead out of the folder too.
        if PureWindowsPath(run_id).drive or not all(part.strip(". ") for part in parts):
            raise ValueError(f"must name a folder below results_dir, such as soccer or soccer/v2, not {shown(run_id)}")
        if any(len(part.encode()) > 200 for part in parts):
            raise ValueError("is too long for a folder name; the most is 200 bytes")
        return "/".join(parts)


class TorchSettings(Section):
    """Where and how the networks run."""

    tolerates_unknown_keys: ClassVar[bool] = True

    device: str | None = setting(None, "A torch device such as cpu, cuda or cuda:1; without it, cuda if present.")
    serial: bool = setting(
        False, "Learn between steps instead of beside the games, so that a seed repeats a run with one game."
    )
    threads: int | None = setting(None, "CPU threads for torch; without it, chosen from the core count.", ge=1, le=1024)

    @field_validator("device")
    @classmethod
    def _names_a_device(cls, device: str | None) -> str | None:
        if device is None:
            return None
        if not re.fullmatch(r"(cpu|cuda|mps|xpu)(:[0-9]{1,3})?", device.lower()):
            raise ValueError(f"must be cpu, cuda, cuda:N, mps or xpu, not {shown(device)}")
        return device.lower()

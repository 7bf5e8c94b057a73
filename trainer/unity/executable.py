"""From what the user gave as `--env` to a command line."""

import os
import sys
from pathlib import Path

from trainer.config.run_sections import BUILD_SUFFIXES, PYTHON_GAMES
from trainer.errors import TrainerError


def player_command(env_path: str) -> list[str]:
    if env_path.startswith(PYTHON_GAMES):
        return [sys.executable, "-m", "trainer.games", env_path]
    given = Path(env_path).expanduser().absolute()
    stem = str(given.with_suffix("") if given.suffix in BUILD_SUFFIXES else given)
    native = {"win32": ".exe", "darwin": ".app"}.get(sys.platform, ".x86_64")
    candidates = [given, *(Path(stem + suffix) for suffix in (native, *BUILD_SUFFIXES)), Path(stem)]
    candidates += [inner for bundle in candidates for inner in sorted((bundle / "Contents" / "MacOS").glob("*"))]
    candidates += [file for file in sorted(given.glob("*" + native)) if not file.name.startswith("UnityCrashHandler")]
    found = next((file for file in candidates if file.is_file()), None)
    if found is None:
        raise TrainerError(
            f"there is no game at {env_path} (also tried {', '.join(BUILD_SUFFIXES)}).\n"
            "Give --env the path of your build, or leave it out to train in the Unity editor."
        )
    if not os.access(found, os.X_OK):
        raise TrainerError(f"{found} is not executable. Allow it with chmod +x, and start again.")
    return [str(found)]

"""Imports what the user has written: a game, an encoder or a rival."""

import importlib
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from trainer.errors import TrainerError


def user_module(name: str) -> ModuleType:
    """Returns a module that is installed, or lies in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(name)
    except (ImportError, ValueError) as error:
        raise TrainerError(
            f'cannot import "{name}": {error}. Modules must be installed or lie in {os.getcwd()}.'
        ) from error


def user_function(module: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(user_module(module), name, None)
    if not callable(function):
        raise TrainerError(f'module "{module}" has no function or class "{name}".')
    return function

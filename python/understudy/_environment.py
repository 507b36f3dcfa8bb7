"""Names an environment to the command, or packs the function that makes it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

# Gymnasium depends on this package.
import cloudpickle
import gymnasium

from understudy._native import Error, is_built_in

# A run stores this id in place of its function.
FUNCTION_ID = "python:function"

Function = Callable[..., Any]
Environment = str | Function


def resolve(env: Environment) -> tuple[str, Function | None]:
    """The id that the command takes for `env`, and any function that its children need."""
    if callable(env):
        return FUNCTION_ID, env
    if not isinstance(env, str):
        raise Error(
            f"env is {env!r}, but every actor makes its own. Give an id, or a function such as"
            " `lambda: gymnasium.make(...)`"
        )
    return (env if ":" in env or is_built_in(env) else f"gym:{env}"), None


def packed(function: Function | None) -> bytes:
    """Any function, and this process's registrations, as `understudy_function` reads them."""
    registered = {}
    for name, spec in gymnasium.registry.items():
        # An environment that cannot be pickled matters only if the function asks for it.
        with contextlib.suppress(Exception):
            registered[name] = cloudpickle.dumps(without_main(spec))
    try:
        return bytes(cloudpickle.dumps((function, registered)))
    except Exception as error:
        raise Error(
            f"cannot hand {function!r} to the actors: {error}. Open files, sockets and windows"
            " inside the function, and not around it"
        ) from error


def without_main(spec: Any) -> Any:
    """Only this process can import its script or notebook, so a class from there goes by value."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator = gymnasium.envs.registration.load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec

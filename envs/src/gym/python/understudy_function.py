"""Makes environments with what a Python program has handed over: a function, and its registrations.

Both come pickled in a file without a name, which only that program's own children have open.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import pickle
from collections.abc import Callable
from typing import Any

import gymnasium
from understudy_spaces import Refusal

DESCRIPTOR = "UNDERSTUDY_FUNCTION_FD"

# Copies that shared one simulator would step on each other, so those that were made are remembered.
made: list[Any] = []


def call_function(kwargs: dict[str, Any]) -> Any:
    function, registered = received()
    if function is None:
        raise Refusal(
            "it was a Python function, which a run neither stores nor sends. Give the function"
            " again in Python, as in `understudy.Run(folder, env).evaluate()`, or give `eval` an"
            " --env. To add actors on other machines, train on `gym:module:ID`"
        )
    if not made:
        # The caller may have registered one of Gymnasium's own ids anew.
        for name in list(gymnasium.registry):
            register_from_caller(name)
    kwargs = dict(kwargs)
    takes_mode = "render_mode" in inspect.signature(function).parameters
    render_mode = None if takes_mode else kwargs.pop("render_mode", None)
    try:
        env = function(**kwargs)
    except gymnasium.error.Error:
        # The registrations wait until they are needed, because they may import large packages.
        for name in registered:
            with contextlib.suppress(ImportError):
                register_from_caller(name)
        env = function(**kwargs)
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        raise Refusal(f"the function returned {env!r}. Make it return an environment")
    if hasattr(env, "agent_iter"):
        raise Refusal("the function returned an AEC environment. Make it return a `parallel_env`")
    inner = getattr(env, "unwrapped", env)
    if made and made[-1] is inner:
        raise Refusal("the function returned the same environment twice. Make a new one inside it")
    made.append(inner)
    if render_mode is not None:
        # A lambda takes no arguments, and most environments read their mode only when they draw.
        inner.render_mode = render_mode
    return env


def register_from_caller(name: str) -> None:
    _, registered = received()
    if name in registered:
        gymnasium.registry[name] = pickle.loads(registered[name])


@functools.cache
def received() -> tuple[Callable[..., Any] | None, dict[str, bytes]]:
    """Any function, and the pickled spec of each environment that its caller had registered."""
    if DESCRIPTOR not in os.environ:
        return None, {}
    descriptor = int(os.environ[DESCRIPTOR])
    # All the children share one file position, so none may move it.
    function, registered = pickle.loads(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
    return function, registered

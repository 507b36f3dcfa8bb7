"""Makes an environment from its library's registry or its module, and wraps it."""

from __future__ import annotations

import ast
import importlib
import os
import random
import sys
from typing import Any

import gymnasium
from understudy_function import call_function, register_from_caller
from understudy_seats import SeatedEnv
from understudy_spaces import Refusal
from understudy_vector import is_vector

LIMIT = "max_episode_steps"
# Since Gymnasium 1.0 no package registers itself, so the best known are imported by their ids.
PACKAGES = {
    "ALE/": "ale_py",
    "BabyAI-": "minigrid",
    "MiniGrid-": "minigrid",
    "MinAtar/": "minatar.gym",
    "dm_control/": "shimmy",
}


class Maker:
    def __init__(
        self, source: dict[str, Any], kwargs: dict[str, Any], wrappers: list[dict[str, Any]]
    ) -> None:
        self.library, self.module, self.name = source["library"], source["module"], source["name"]
        self.kwargs, self.wrappers = kwargs, wrappers
        limit = kwargs.get(LIMIT, 1)
        if type(limit) is not int or limit < 1:
            raise Refusal(f"`{LIMIT}` must be a whole number from 1, not {limit!r}")
        # The bridge keeps this limit for a vector environment, which may ignore it.
        self.time_limit: int | None = kwargs.get(LIMIT)
        if self.module is not None:
            import_users_module(self.module)
        if self.library == "gym" and self.name not in gymnasium.registry:
            for prefix, package in PACKAGES.items():
                if self.name.startswith(prefix):
                    getattr(import_package(package), "register_envs", lambda: None)()
        if self.library == "gym":
            register_from_caller(self.name)

    def make(self, count: int) -> Any:
        """One copy or, where copies come only in batches, a vector environment with `count`."""
        try:
            env = getattr(self, self.library)(count)
        except TypeError as error:
            if not self.kwargs:
                raise
            advice = "Check `env_kwargs` against its constructor"
            if "render_mode" in self.kwargs:
                advice += ", which needs a `render_mode` to draw"
            raise Refusal(f"it did not take the arguments {self.kwargs}. {advice}") from error
        for wrapper in self.wrappers:
            env = wrap(env, **wrapper)
        has_seats = self.library == "pettingzoo" or (
            self.library == "python" and hasattr(env, "possible_agents")
        )
        return SeatedEnv(env, self.kwargs.get(LIMIT)) if has_seats else env

    def gym(self, count: int) -> Any:
        errors = gymnasium.error
        spec = gymnasium.registry.get(self.name)
        try:
            if spec is not None and spec.entry_point is None:
                self.time_limit = self.time_limit or spec.max_episode_steps
                return gymnasium.make_vec(self.name, count, **self.kwargs)
            # Gymnasium's checker looks only at the first steps, and the bridge checks them all.
            env = gymnasium.make(self.name, **{"disable_env_checker": True, **self.kwargs})
        except errors.UnregisteredEnv as error:
            raise Refusal(
                f"{str(error).strip()} If a module registers it, write `gym:module:{self.name}`"
            ) from None
        except (errors.DeprecatedEnv, errors.DependencyNotInstalled) as error:
            raise Refusal(str(error)) from None
        if isinstance(env, gymnasium.wrappers.TimeLimit) and is_vector(env):
            # That wrapper has one clock for all the copies.
            self.time_limit = env.spec.max_episode_steps if env.spec else self.time_limit
            return env.env
        return env

    def pettingzoo(self, _: int) -> Any:
        kwargs = {key: value for key, value in self.kwargs.items() if key != LIMIT}
        if self.name is None:
            create = getattr(sys.modules[self.module], "parallel_env", None)
            if create is None:
                advice = "Name a PettingZoo parallel module"
                raise Refusal(f"`{self.module}` has no `parallel_env`. {advice}")
            return create(**kwargs)
        pettingzoo = import_package("pettingzoo")
        if not hasattr(pettingzoo, "make"):
            raise Refusal("this PettingZoo has no registry. Upgrade it, or name the module")
        return pettingzoo.make("parallel", self.name, **kwargs)

    def python(self, _: int) -> Any:
        env = call_function({key: value for key, value in self.kwargs.items() if key != LIMIT})
        if self.time_limit is None or is_vector(env) or hasattr(env, "possible_agents"):
            return env
        return gymnasium.wrappers.TimeLimit(env, self.time_limit)

    def envpool(self, count: int) -> Any:
        # A pool is seeded only here, and each actor's must differ.
        kwargs = {"seed": random.SystemRandom().randrange(1 << 30), "num_threads": 1, **self.kwargs}
        return import_package("envpool").make_gymnasium(self.name, num_envs=count, **kwargs)


def wrap(env: Any, module: str | None, name: str, arguments: str) -> Any:
    if module is not None:
        home = import_users_module(module)
    else:
        home = gymnasium.wrappers.vector if is_vector(env) else gymnasium.wrappers
    wrapper = getattr(home, name, None)
    if wrapper is None or (module is None and not isinstance(wrapper, type)):
        raise Refusal(
            f"game.wrappers has `{name}`, which is no wrapper in `{home.__name__}`. Write one of"
            " your own as `module.Name`"
        )
    try:
        call = ast.parse(f"call{arguments}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise TypeError
        positional = [ast.literal_eval(each) for each in call.args]
        named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, TypeError, ValueError):
        raise Refusal(
            f"game.wrappers has `{name}{arguments}`, but arguments must be plain Python values,"
            " such as 4, True or 'text'"
        ) from None
    try:
        return wrapper(env, *positional, **named)
    except Exception as error:
        advice = "Check game.wrappers and `env_kwargs`"
        raise Refusal(f"the wrapper `{name}{arguments}` failed. {advice}") from error


def import_package(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.split(".")[0]
        if error.name != package:
            raise
        install = f"{sys.executable} -m pip install {package}"
        raise Refusal(f"{sys.executable} has no {package}. Run `{install}`") from None


def import_users_module(module: str) -> Any:
    if os.getcwd() not in sys.path[:1]:
        sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise Refusal(
            f"{sys.executable} finds no module `{module}`. Put it in the working folder"
            f" ({os.getcwd()}), add its folder to PYTHONPATH, or install it"
        ) from None

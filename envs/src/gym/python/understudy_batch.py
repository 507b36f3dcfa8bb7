"""Copies of one environment. Each public method answers one kind of request."""

from __future__ import annotations

import importlib
import json
import os
import reprlib
import struct
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from understudy_seats import SeatedEnv
from understudy_spaces import MASK, Actions, Array, Refusal, observations

MAX_BATCH_NUMBERS = 1 << 27
DEFAULT_FPS = 30
LIVES = "lives"
# These are the variants of `Success` in layout.rs.
UNREPORTED, NO, NOW, EVER = range(4)

START = struct.Struct("=QQ")  # index, seed
OUTCOME = struct.Struct("=d??B")  # reward, terminated, truncated, success
PICTURE = struct.Struct("=ddd")  # height, width, seconds


class Batch:
    def __init__(self) -> None:
        self.envs: list[Any] = []
        self.mask: Array | None = None
        self.lives: Array | None = None

    def open(
        self,
        module: str | None,
        name: str | None,
        kwargs_json: str,
        count: int,
        rendering: str,
        wants_lives: bool,
    ) -> bytes:
        if count < 1:
            raise Refusal("a batch needs at least one copy")
        if module is not None:
            import_users_module(module)
        kwargs = json.loads(kwargs_json)
        limit = kwargs.get("max_episode_steps", 1)
        if type(limit) is not int or limit < 1:
            raise Refusal(f"`max_episode_steps` must be a whole number from 1, not {limit!r}")
        if rendering != "none":
            kwargs["render_mode"] = rendering
        create = partial(make, name, kwargs) if name else partial(SeatedEnv, str(module), kwargs)
        first: Any = create()
        self.envs.append(first)
        self.seated = isinstance(first, SeatedEnv)
        self.seats = len(first.agents) if self.seated else 1
        if rendering != "none" and rendering not in first.metadata.get("render_modes", ()):
            raise Refusal(f'it cannot draw, as metadata["render_modes"] lacks "{rendering}"')
        self.observations = observations(first.observation_space)
        self.actions = Actions(first.action_space, first.metadata.get("functions"))
        self.read_first_info(wants_lives)
        self.add_copies(create, count)
        description = {
            "observation": self.observations.describe(),
            "action": self.actions.part.describe(),
            "functions": self.actions.functions,
            "two_players": bool(first.metadata.get("two_players")),
            "has_lives": self.lives is not None,
            "seats": self.seats,
            "masked": self.mask is not None,
            "has_time_limit": getattr(first.spec, "max_episode_steps", None) is not None,
        }
        return json.dumps(description, default=int).encode()

    def read_first_info(self, wants_lives: bool) -> None:
        """Nothing declares a mask or lives, so a first reset must show them."""
        result = self.start(0, seed=0)[0]
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise Refusal(f"reset returned {reprlib.repr(result)}, not (observation, info)")
        if wants_lives and LIVES in result[1]:
            self.lives = Array(f'info["{LIVES}"]', gymnasium.spaces.Discrete(1 << 31))
        self.always_legal = MASK not in result[1]
        if MASK in result[1] or self.actions.functions:
            if not self.actions.choices:
                raise Refusal(f'info["{MASK}"] needs Discrete actions. Leave it out')
            choices = gymnasium.spaces.MultiBinary(self.actions.choices)
            self.mask = Array(f'info["{MASK}"]', choices)

    def add_copies(self, create: Callable[[], Any], count: int) -> None:
        spaces = self.envs[0].observation_space, self.envs[0].action_space
        most = MAX_BATCH_NUMBERS // self.seats // sum(map(gymnasium.spaces.flatdim, spaces))
        if count > most:
            raise Refusal(f"a batch holds up to {most:,} copies, not {count:,}. Lower `actor.envs`")
        while len(self.envs) < count:
            env = create()
            self.envs.append(env)
            others = env.observation_space, env.action_space
            if others != spaces:
                raise Refusal(f"all copies need the same spaces, but got {spaces} and {others}")

    def start(self, index: int, seed: int) -> list[Any]:
        """What each seat of a copy gets from a reset."""
        result = self.envs[index].reset(seed=seed)
        return list(result) if self.seated else [result]

    def advance(self, body: bytes) -> Iterable[Any]:
        """What each seat of some copies gets from a step, which is taken only when it is read."""
        start = 4 + 4 * int.from_bytes(body[:4], sys.byteorder)
        envs = [self.envs[index] for index in memoryview(body)[4:start].cast("I")]
        actions = self.actions.decode(body[start:])
        if not self.seated:
            return (env.step(action) for env, action in zip(envs, actions))
        shares = (actions[row : row + self.seats] for row in range(0, len(actions), self.seats))
        return (result for env, share in zip(envs, shares) for result in env.step(share))

    def reset(self, body: bytes) -> bytes:
        chunks = []
        for index, seed in START.iter_unpack(body):
            for observation, info in self.start(index, seed):
                chunks.append(self.observations.encode(observation))
                chunks.append(self.encode_mask(info, ended=False))
                if self.lives is not None:
                    chunks.append(self.lives.encode(info.get(LIVES)))
                chunks.append(OUTCOME.pack(0.0, False, False, UNREPORTED))
        return b"".join(chunks)

    def step(self, body: bytes) -> bytes:
        chunks: list[bytes] = []
        add, encode, masked = chunks.append, self.observations.encode, self.mask is not None
        for result in self.advance(body):
            observation, reward, terminated, truncated, info = result
            add(encode(observation))
            if masked or MASK in info:
                add(self.encode_mask(info, ended=terminated or truncated))
            if self.lives is not None:
                add(self.lives.encode(info.get(LIVES)))
            if not isinstance(reward, (float, int)):
                reward = number(reward)
            add(OUTCOME.pack(reward, terminated, truncated, success(info) if info else UNREPORTED))
        return b"".join(chunks)

    def encode_mask(self, info: dict[str, Any], ended: bool) -> bytes:
        if self.always_legal and MASK in info:
            raise Refusal(f'info["{MASK}"] appeared, but the first reset had none. Add it there')
        if self.mask is None:
            return b""
        if MASK in info:
            flags = self.mask.encode(info[MASK])
            if flags.strip(b"\0"):
                return flags
        if not ended and not self.always_legal:
            fault = "allows no action" if MASK in info else "is missing"
            raise Refusal(f'info["{MASK}"] {fault}, though the episode has not ended')
        # A learner takes the best legal value of a last observation too, so one must exist.
        return self.mask.encode(np.ones(self.mask.shape, bool))

    def draw(self, _: bytes) -> bytes:
        env = self.envs[0]
        frame = np.asarray(env.render())
        if frame.dtype != np.uint8 or frame.shape[2:] not in ((3,), (4,)) or not frame.size:
            raise Refusal(
                f"render returned {frame.dtype} of shape {frame.shape}, but a picture is uint8 of"
                " shape (height, width, 3)"
            )
        fps = env.metadata.get("render_fps") or DEFAULT_FPS
        return PICTURE.pack(*frame.shape[:2], 1 / fps) + frame[..., :3].tobytes()

    def close(self) -> None:
        # The stack goes on to the other copies if one raises.
        with ExitStack() as stack:
            for env in self.envs:
                stack.callback(env.close)


def import_users_module(module: str) -> None:
    sys.path.insert(0, os.getcwd())
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise Refusal(
            f"{sys.executable} finds no module `{module}`. Put it in the working folder"
            f" ({os.getcwd()}), add its folder to PYTHONPATH, or install it"
        ) from None


def make(name: str, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    errors = gymnasium.error
    try:
        # Gymnasium's checker looks only at the first steps, and the bridge checks them all.
        return gymnasium.make(name, **{"disable_env_checker": True, **kwargs})
    except errors.UnregisteredEnv as error:
        raise Refusal(
            f"{str(error).strip()} If a module registers it, write `gym:module:{name}`"
        ) from None
    except (errors.DeprecatedEnv, errors.DependencyNotInstalled) as error:
        raise Refusal(str(error)) from None
    except TypeError as error:
        if not kwargs:
            raise
        advice = "Check `env_kwargs` against its constructor"
        if "render_mode" in kwargs:
            advice += ", which needs a `render_mode` to draw"
        raise Refusal(f"it did not take the arguments {kwargs}. {advice}") from error


def success(info: dict[str, Any]) -> int:
    for key, code in (("is_success", NOW), ("success", EVER)):
        flag = info.get(key)
        if isinstance(flag, np.ndarray) and flag.size == 1:
            flag = flag.item()
        # Anything but one number is the environment's own use of the name.
        if isinstance(flag, (int, float, np.bool_, np.number)):
            return code if flag else NO
    return UNREPORTED


def number(reward: Any) -> float:
    array = np.asarray(reward)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise Refusal(f"the reward is {reprlib.repr(reward)}, but should be one number")
    return float(array.item())

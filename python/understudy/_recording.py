"""Collects steps, and writes them as the NPZ file that `understudy record` writes."""

from __future__ import annotations

import os
import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from understudy._native import Error
from understudy._spaces import ABSENT, flat_mask

Arrays = dict[str, NDArray[Any]]


class Recording:
    """Holds a row for each step, until it is written."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self.has_functions = "functions" in env.metadata
        self.columns: dict[str, list[Any]] = defaultdict(list)
        self.steps = 0
        self.latest: Arrays = {}

    def see(self, observation: Any, info: Mapping[str, Any]) -> None:
        """Takes the observation that the next step starts from."""
        self.latest = dict(copies("observations", self.observation_space, observation))
        # Other spaces have several forms of mask, and a demonstration does without one.
        is_choice = isinstance(self.action_space, (spaces.Discrete, spaces.MultiDiscrete))
        if "action_mask" in info and (is_choice or self.has_functions):
            self.latest["action_masks"] = flat_mask(info["action_mask"])

    def copy_action(self, action: Any) -> Arrays:
        """Copies an action before its step, which may change it in place."""
        if self.has_functions and isinstance(self.action_space, spaces.Dict):
            action = dict.fromkeys(self.action_space.spaces, ABSENT) | dict(action)
        return dict(copies("actions", self.action_space, action))

    def add(self, action: Arrays, result: tuple[Any, Any, bool, bool, dict[str, Any]]) -> None:
        observation, reward, terminated, truncated, info = result
        before = self.latest
        self.see(observation, info)
        if "action_masks" in before:
            # An episode's last observation may come without a mask.
            self.latest.setdefault("action_masks", np.ones_like(before["action_masks"]))
        row: dict[str, Any] = (
            before | {f"next_{name}": self.latest[name] for name in before} | action
        )
        row["rewards"] = np.asarray(reward, float).item()
        row["terminations"] = bool(terminated)
        row["truncations"] = bool(truncated)
        success = info.get("is_success", info.get("success"))
        row["is_success"] = bool(success) if np.isscalar(success) else False
        for name, value in row.items():
            self.columns[name].append(value)
        self.steps += 1

    def cut(self) -> None:
        """Ends an unfinished episode, as a time limit would."""
        if self.steps and not self.columns["terminations"][-1]:
            self.columns["truncations"][-1] = True

    def write(self, path: Path, **constants: Any) -> None:
        """Adds an array for each of `constants`, with that value at every step."""
        self.cut()
        arrays: dict[str, Any] = {
            name: rows for name, rows in self.columns.items() if len(rows) == self.steps
        }
        if not any(arrays["is_success"]):
            del arrays["is_success"]
        arrays |= {name: np.full(self.steps, value) for name, value in constants.items()}
        write_arrays(path, arrays | {"format_version": 1})


def copies(name: str, space: Any, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """A copy of each array of numbers in `value`, under its name in a file."""
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from copies(f"{name}/{key}", part, value[key])
    elif space.shape is not None and np.dtype(space.dtype).kind in "biuf":
        array = np.array(value)
        if array.size != np.prod(space.shape) or array.dtype.kind not in "biuf":
            raise Error(f"cannot record {value!r} among the {name}, whose space is {space}")
        yield name, array.reshape(space.shape)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Replaces `path` only once the whole file is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with staged.open("xb") as file:
            np.savez_compressed(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)

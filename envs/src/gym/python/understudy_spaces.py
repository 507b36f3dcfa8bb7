"""Describes Gymnasium's spaces as `layout.rs` reads them, and turns their values into bytes."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

# A discrete value counts as its number of choices, as it does in a network's first layer.
MAX_OBSERVATION_NUMBERS = 1 << 20
MAX_ACTION_NUMBERS = 1 << 16
MASK = "action_mask"

# For each type of column, the type in which its numbers are sent.
SENT_AS: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "u8": np.dtype(np.uint8),
    "i32": np.dtype(np.int64),
}


class Refusal(Exception):
    """A fault put in words for the user. A traceback is shown only for its cause."""


class Array:
    """Any space but a Dict or Tuple."""

    def __init__(self, name: str, space: Any) -> None:
        self.name, self.space, self.shape = name, space, space.shape
        self.column = "i32"
        if isinstance(space, spaces.Box) and space.dtype is not None:
            if space.dtype.kind == "f":
                self.column = "f32"
            elif space.dtype in (np.uint8, np.bool_):
                self.column = "u8"
        self.dtype = SENT_AS[self.column]

    def describe(self) -> dict[str, Any]:
        space = self.space
        if isinstance(space, spaces.Discrete):
            return {"discrete": int(space.n)}
        if isinstance(space, spaces.MultiDiscrete):
            return {"multi_discrete": space.nvec.ravel().tolist()}
        if isinstance(space, spaces.MultiBinary):
            return {"multi_binary": self.shape}
        low, high = (single(bound).view(np.uint32).tolist() for bound in (space.low, space.high))
        return {"box": {"dtype": self.column, "shape": self.shape, "low": low, "high": high}}

    def encode(self, value: Any) -> bytes:
        """A copy, since the environment may write its next observation to the same array."""
        try:
            array = np.asarray(value)
        except ValueError:
            raise Refusal(f"{self.name} is {reprlib.repr(value)}, which is no array") from None
        if array.dtype is self.dtype and array.shape == self.shape:
            return array.tobytes()
        if array.dtype.kind not in "biuf":
            raise Refusal(f"{self.name} is {reprlib.repr(value)}, but should be numbers")
        if array.shape != self.shape:
            raise Refusal(f"{self.name} has shape {array.shape}, but should have {self.shape}")
        cast = array.astype(self.dtype)
        lossless = self.column == "f32" or np.can_cast(array.dtype, self.dtype)
        if not lossless and (cast != array).any():
            wrong = array[cast != array].flat[0]
            raise Refusal(f"{self.name} holds {wrong}, which is not a value of {self.space}")
        return cast.tobytes()


class Group:
    """A Dict, or a Tuple, whose parts are named by their positions."""

    def __init__(self, name: str, parts: Mapping[Any, spaces.Space[Any]], keyed: bool) -> None:
        self.name, self.keyed = name, keyed
        # In the order of Rust's columns, where "10" comes before "2".
        self.parts = {key: part(f"{name}/{key}", parts[key]) for key in sorted(parts, key=str)}

    def describe(self) -> dict[str, Any]:
        return {"dict": {str(key): part.describe() for key, part in self.parts.items()}}

    def encode(self, value: Any) -> bytes:
        if self.keyed:
            if not isinstance(value, Mapping) or value.keys() != self.parts.keys():
                found = f"has {list(value)}" if isinstance(value, Mapping) else "is no dict"
                raise Refusal(f"{self.name} {found}, but should have the keys {list(self.parts)}")
        elif not isinstance(value, (Sequence, np.ndarray)) or len(value) != len(self.parts):
            raise Refusal(f"{self.name} is {reprlib.repr(value)}, not a tuple of {len(self.parts)}")
        return b"".join([part.encode(value[key]) for key, part in self.parts.items()])


def observations(space: spaces.Space[Any]) -> Array | Group:
    whole = part("observation", space)
    check_size("observation", space, MAX_OBSERVATION_NUMBERS)
    return whole


def part(name: str, space: spaces.Space[Any]) -> Array | Group:
    if isinstance(space, spaces.Dict):
        for key in space.spaces:
            if not isinstance(key, str) or not key or "/" in key:
                raise Refusal(f"{name} has the key {key!r}. Rename it to text without a `/`")
        found: Array | Group = Group(name, space.spaces, keyed=True)
    elif isinstance(space, spaces.Tuple):
        found = Group(name, dict(enumerate(space.spaces)), keyed=False)
    elif isinstance(space, (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)):
        found = Array(name, space)
    else:
        raise Refusal(
            f"{name} is a {type(space).__name__} space, which is not supported. Use an"
            " ObservationWrapper to make it a Box, Discrete, MultiDiscrete, MultiBinary, Dict or"
            " Tuple"
        )
    if np.any(getattr(space, "start", 0)):
        raise Refusal(f"{name} is {space}, but must start at 0. Use a wrapper to shift it")
    if spaces.flatdim(space) == 0:
        raise Refusal(f"{name} is {space}, which holds nothing. Leave it out")
    return found


class Actions:
    def __init__(self, space: Any, functions: Any) -> None:
        self.space = space
        self.discrete = isinstance(space, spaces.Discrete)
        self.functions = arguments(functions) if isinstance(space, spaces.Dict) else []
        if not (self.discrete or self.functions or isinstance(space, spaces.Box)):
            raise Refusal(
                f"action is a {type(space).__name__} space, which is not supported. Use an"
                " ActionWrapper to make it Discrete or a Box of floats, or give a Dict its"
                ' metadata["functions"]'
            )
        self.part = part("action", space)
        check_size("action", space, MAX_ACTION_NUMBERS)
        # The number of flags in a mask.
        self.choices = int(space.n) if self.discrete else len(self.functions)
        if not self.choices:
            self.check_box()

    def check_box(self) -> None:
        space = self.space
        if space.dtype.kind != "f":
            raise Refusal(
                f"action is a Box of {space.dtype}, which is not supported. Use an ActionWrapper"
                " to make it Discrete or a Box of floats"
            )
        with np.errstate(all="ignore"):
            bounded = np.isfinite(single(space.high) - single(space.low)).all()
        if not bounded:
            raise Refusal(f"action is {space}, but needs finite bounds. Declare the range it uses")

    def decode(self, body: bytes) -> Any:
        """An action for each copy, in the space's own type and within its bounds."""
        space = self.space
        if self.discrete:
            return np.frombuffer(body, np.int32).astype(space.dtype)
        if self.functions:
            names = sorted(space.spaces)
            calls = np.frombuffer(body, np.int32).reshape(len(names), -1).T.tolist()
            return [{n: value for n, value in zip(names, call) if value >= 0} for call in calls]
        rows = np.frombuffer(body, np.float32).astype(space.dtype).reshape(-1, *space.shape)
        rows = rows.clip(space.low, space.high)
        return rows if space.shape else [np.asarray(row) for row in rows]


def arguments(functions: Any) -> list[str]:
    """What each function of a structured action takes."""
    if functions is None:
        return []
    known = ("point", "unit", None)
    if not isinstance(functions, (list, tuple)) or any(each not in known for each in functions):
        raise Refusal(
            f'metadata["functions"] is {reprlib.repr(functions)}, but should be a list with'
            ' "point", "unit" or None for each function'
        )
    return [each or "nothing" for each in functions]


def single(bounds: NDArray[Any]) -> NDArray[np.float32]:
    """Flat and in single precision, where a huge bound becomes infinite."""
    with np.errstate(over="ignore"):
        return bounds.astype(np.float32).ravel()


def check_size(name: str, space: spaces.Space[Any], limit: int) -> None:
    size = spaces.flatdim(space)
    if size > limit:
        raise Refusal(
            f"{name} has {size:,} numbers or choices, and the limit is {limit:,}. Use a wrapper"
            " to make it smaller"
        )

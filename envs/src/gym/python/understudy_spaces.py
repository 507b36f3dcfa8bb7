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
MASK = "action_mask"
# This stands for the observation of a seat that has yet to join its episode.
WAITING = object()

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
        if isinstance(space, spaces.MultiBinary):
            return {"multi_binary": self.shape}
        low, high = bounds(space)
        # A few unused choices below the first keep a value one-hot. Any other start is a number's.
        if not isinstance(space, spaces.Box) and np.all((low >= 0) & (2 * low <= high + 1)):
            if isinstance(space, spaces.Discrete):
                return {"discrete": int(high) + 1}
            return {"multi_discrete": (high + 1).ravel().tolist()}
        return self.describe_as_box()

    def describe_as_box(self) -> dict[str, Any]:
        low, high = (single(bound).view(np.uint32).tolist() for bound in bounds(self.space))
        return {"box": {"dtype": self.column, "shape": self.shape, "low": low, "high": high}}

    def blank(self) -> bytes:
        return np.zeros(self.shape, self.dtype).tobytes()

    def size(self) -> int:
        return int(spaces.flatdim(self.space))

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
    """A Dict, or a Tuple, whose parts are named by their positions. Text parts are left out."""

    def __init__(self, name: str, parts: Mapping[Any, Any], keyed: bool, notes: list[str]) -> None:
        self.name, self.keyed, self.keys = name, keyed, parts.keys()
        self.parts: dict[Any, Array | Group] = {}
        # In the order of Rust's columns, where "10" comes before "2".
        for key in sorted(parts, key=str):
            if is_text(parts[key]) and name.startswith("observation"):
                notes.append(f"{name}/{key} is text, which the policy does not read")
            else:
                self.parts[key] = part(f"{name}/{key}", parts[key], notes)

    def blank(self) -> bytes:
        return b"".join([part.blank() for part in self.parts.values()])

    def size(self) -> int:
        return sum(part.size() for part in self.parts.values())

    def describe(self) -> dict[str, Any]:
        return {"dict": {str(key): part.describe() for key, part in self.parts.items()}}

    def encode(self, value: Any) -> bytes:
        if self.keyed:
            if not isinstance(value, Mapping) or value.keys() != self.keys:
                found = f"has {list(value)}" if isinstance(value, Mapping) else "is no dict"
                raise Refusal(f"{self.name} {found}, but should have the keys {sorted(self.keys)}")
        elif not isinstance(value, (Sequence, np.ndarray)) or len(value) != len(self.keys):
            raise Refusal(f"{self.name} is {reprlib.repr(value)}, not a tuple of {len(self.keys)}")
        return b"".join([part.encode(value[key]) for key, part in self.parts.items()])


def observations(space: spaces.Space[Any], notes: list[str]) -> Array | Group:
    whole = part("observation", space, notes)
    check_size("observation", whole.size(), MAX_OBSERVATION_NUMBERS)
    return whole


def part(name: str, space: spaces.Space[Any], notes: list[str]) -> Array | Group:
    if isinstance(space, spaces.Dict):
        for key in space.spaces:
            if not isinstance(key, str) or not key or "/" in key:
                raise Refusal(f"{name} has the key {key!r}. Rename it to text without a `/`")
        found: Array | Group = Group(name, space.spaces, True, notes)
    elif isinstance(space, spaces.Tuple):
        found = Group(name, dict(enumerate(space.spaces)), False, notes)
    elif isinstance(space, (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)):
        found = Array(name, space)
    else:
        raise Refusal(
            f"{name} is a {type(space).__name__} space, which is not supported. Use an"
            f" {name.split('/')[0].title()}Wrapper to make it a Box, Discrete, MultiDiscrete,"
            " MultiBinary, Dict or Tuple"
        )
    if found.size() == 0:
        raise Refusal(f"{name} is {space}, which holds nothing but any text. Leave it out")
    return found


def is_text(space: spaces.Space[Any]) -> bool:
    """MiniGrid's missions have a space of their own, which only its type shows to be text."""
    return space.dtype is not None and np.dtype(space.dtype).kind in "US"


def bounds(space: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The lowest and the highest value of each number of an array."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, np.int64), np.ones(space.shape, np.int64)
    choices = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec, np.int64)
    low = np.zeros_like(choices) + getattr(space, "start", 0)
    return np.asarray(low), np.asarray(low + choices - 1)


def single(numbers: NDArray[Any]) -> NDArray[np.float32]:
    """Flat and in single precision, where a huge bound becomes infinite."""
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32).ravel()


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(
            f"{name} has {size:,} numbers or choices, and the limit is {limit:,}. Use a wrapper"
            " to make it smaller"
        )

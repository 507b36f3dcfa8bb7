"""Turns a run's observations and actions into the bytes that the extension takes, and back."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Collection, Iterator, Mapping, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from understudy._native import Error

DTYPES = {"f32": np.float32, "u8": np.uint8, "i32": np.int32}
# A structured action has this for an argument that its function does not take.
ABSENT = -1


class Array:
    """One array of a space, and the keys that lead to it."""

    def __init__(self, name: str, keys: tuple[str | int, ...], described: dict[str, Any]) -> None:
        self.name = name + "".join(f"[{key!r}]" for key in keys)
        self.keys = keys
        self.dtype = np.dtype(DTYPES[described["dtype"]])
        self.shape = tuple(described["shape"])
        self.size = math.prod(self.shape)
        self.is_choice: bool = described["is_choice"]

    def encode(self, value: Any) -> tuple[bytes, int | None]:
        """The bytes of this part of `value`, and its number of rows if it is a batch."""
        try:
            part = value
            for key in self.keys:
                part = part[key]
            array = np.asarray(part)
        except (LookupError, TypeError, ValueError):
            raise self.refusal(value) from None
        if array.dtype is not self.dtype:
            array = self.cast(array, value)
        return array.tobytes(), self.rows(array.shape)

    def cast(self, array: NDArray[Any], value: Any) -> NDArray[Any]:
        if array.dtype.kind not in "biuf":
            raise self.refusal(value)
        if self.dtype.kind == "f":
            return array.astype(self.dtype)
        with np.errstate(invalid="ignore"):
            cast = array.astype(self.dtype)
        if (cast != array).any():
            raise Error(f"{self.name} holds {array[cast != array][0]}, which is no {self.dtype}")
        return cast

    def refusal(self, value: Any) -> Error:
        is_pair = isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], dict)
        advice = ". Write `observation, info = env.reset()`" if is_pair else ""
        return Error(f"{self.name} should be numbers, but was given {reprlib.repr(value)}{advice}")

    def rows(self, shape: tuple[int, ...]) -> int | None:
        if shape == self.shape:
            return None
        if shape and shape[1:] == self.shape:
            return shape[0]
        # A run knows a `MultiDiscrete` of several axes only by its size.
        if self.is_choice and len(shape) > 1 and self.shape:
            if math.prod(shape[1:]) == self.size:
                return shape[0]
            if math.prod(shape) == self.size:
                return None
        raise Error(
            f"{self.name} has shape {shape}, but should have {self.shape}, or one more axis before"
            " those for a batch. Use the wrappers that the run was trained with"
        )

    def decode(self, data: bytearray, rows: int | None) -> Any:
        array = np.frombuffer(data, self.dtype).reshape(rows or 1, *self.shape)
        if self.is_choice:
            array = array.astype(np.int64)
        return array if rows else array[0]


class Space:
    """The arrays of an observation or an action, in the order of the extension's columns."""

    def __init__(self, name: str, described: dict[str, Any], unread: Collection[str] = ()) -> None:
        self.described = described
        self.arrays = [Array(name, keys, each) for keys, each in leaves(described, ())]
        self.read = [
            each for each in self.arrays if not each.keys or str(each.keys[0]) not in unread
        ]

    def encode(self, value: Any) -> tuple[list[bytes], int | None]:
        """The bytes of each array, and the number of rows if `value` is a batch."""
        if self.described.get("is_tuple"):
            self.check_tuple(value)
        if len(self.arrays) == 1:
            data, rows = self.arrays[0].encode(value)
            return [data], rows
        found = {array: array.encode(value) for array in self.read}
        counts = {array.name: rows for array, (_, rows) in found.items()}
        rows, *others = set(counts.values())
        if others:
            raise Error(f"all parts need the same number of rows, but they have {counts}")
        return [
            found[each][0]
            if each in found
            else bytes((rows or 1) * each.size * each.dtype.itemsize)
            for each in self.arrays
        ], rows

    def check_tuple(self, value: Any) -> None:
        count = len(self.described["parts"])
        is_rows = isinstance(value, list) and all(isinstance(row, tuple) for row in value)
        if is_rows or (isinstance(value, Sized) and len(value) != count):
            raise Error(
                f"expected a tuple of {count} parts, not {reprlib.repr(value)}. In a batch, each"
                " part is an array with a row for each observation"
            )

    def decode(self, parts: list[bytearray], rows: int | None) -> Any:
        if "parts" not in self.described:
            return self.arrays[0].decode(parts[0], rows)
        arrays = (array.decode(data, rows) for array, data in zip(self.arrays, parts))
        return assemble(self.described, arrays)


def leaves(
    described: dict[str, Any], keys: tuple[str | int, ...]
) -> Iterator[tuple[tuple[str | int, ...], dict[str, Any]]]:
    if "parts" not in described:
        yield keys, described
    for key, part in described.get("parts", ()):
        yield from leaves(part, (*keys, int(key) if described["is_tuple"] else key))


def assemble(described: dict[str, Any], arrays: Iterator[Any]) -> Any:
    if "parts" not in described:
        return next(arrays)
    parts = {key: assemble(part, arrays) for key, part in described["parts"]}
    if described["is_tuple"]:
        return tuple(parts[str(position)] for position in range(len(parts)))
    return parts


def flat_mask(mask: Any) -> NDArray[np.bool_]:
    """All the flags of a mask, which may have an array for each branch."""
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask)]
    if isinstance(mask, (tuple, list)) and mask:
        return np.concatenate([flat_mask(each) for each in mask])
    return np.ravel(mask).astype(bool)

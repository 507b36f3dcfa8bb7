"""Turns columns of actions into the environment's own form, and its masks into flat flags."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from understudy_spaces import MASK, Array, Group, Refusal, bounds, check_size, part, single

MAX_ACTION_NUMBERS = 1 << 16
MAX_BRANCHES = 128
# Bounds are sent in single precision, which holds every whole number up to here.
LARGEST_CHOICE = 1 << 24


class Control:
    """One array of an action. Each of its numbers is a branch, unless they are floats."""

    def __init__(self, array: Array) -> None:
        self.array, self.space = array, array.space
        self.low, self.high = bounds(self.space)
        self.is_continuous = array.column == "f32"
        is_bytes = array.column == "u8" or isinstance(self.space, spaces.MultiBinary)
        self.sent_as = np.dtype("f4" if self.is_continuous else "u1" if is_bytes else "i4")
        with np.errstate(all="ignore"):
            spans = single(self.high) - single(self.low)
        reach = np.abs([single(self.low), single(self.high)]).max()
        if not np.isfinite(spans).all() or (not self.is_continuous and reach > LARGEST_CHOICE):
            raise Refusal(
                f"{array.name} is {self.space}, but needs finite bounds. Declare the range it uses"
            )
        self.choices = [] if self.is_continuous else [int(span) + 1 for span in spans]

    def describe(self) -> dict[str, Any]:
        # Only a Box keeps both a shape and a start.
        is_plain = not self.low.any() and self.low.ndim <= 1
        if is_plain or isinstance(self.space, spaces.MultiBinary):
            return self.array.describe()
        return self.array.describe_as_box()

    def decode(self, body: bytes, offset: int, rows: int) -> Any:
        space = self.space
        values = np.frombuffer(body, self.sent_as, rows * self.low.size, offset)
        values = values.astype(space.dtype).reshape(rows, *space.shape)
        if self.is_continuous:
            values = values.clip(space.low, space.high)
        is_scalar_array = not space.shape and isinstance(space, spaces.Box)
        return [np.asarray(value) for value in values] if is_scalar_array else values

    def flags(self, mask: Any) -> NDArray[Any]:
        """One flag for each choice, from this space's form of a mask."""
        if mask is None or self.is_continuous:
            return np.ones(sum(self.choices), bool)
        flat = flattened(mask)
        if isinstance(self.space, spaces.MultiBinary) and flat.size == self.low.size:
            # Gymnasium's numbers name a button's only value, or are 2 for either.
            release, press = (flat | True, flat) if flat.dtype == bool else (flat != 1, flat != 0)
            return np.stack([release, press], axis=1).ravel()
        return flat


class Actions:
    def __init__(self, space: Any, functions: Any) -> None:
        self.functions = arguments(functions) if isinstance(space, spaces.Dict) else []
        self.whole = part("action", space, [])
        self.controls = {array: Control(array) for array in arrays(self.whole)}
        controls = self.controls.values()
        self.size = sum(sum(each.choices) or each.low.size for each in controls)
        check_size("action", self.size, MAX_ACTION_NUMBERS)
        branches = [choices for each in controls for choices in each.choices]
        if len(branches) > MAX_BRANCHES:
            raise Refusal(
                f"action has {len(branches)} discrete numbers, and the limit is {MAX_BRANCHES}. Use"
                " an ActionWrapper to leave some out"
            )
        # The number of flags that a mask has for each branch.
        self.masked = [len(self.functions)] if self.functions else branches
        self.row_bytes = sum(each.low.size * each.sent_as.itemsize for each in controls)
        # A flat mask has a Tuple's parts by position, but among the columns "10" comes before "2".
        given = arrays_by_position(self.whole)
        ends = np.cumsum([sum(self.controls[array].choices) for array in given])
        flags = dict(zip(given, np.split(np.arange(ends[-1]), ends[:-1])))
        self.flag_order = np.concatenate([flags[array] for array in self.controls])

    def describe(self, node: Array | Group | None = None) -> dict[str, Any]:
        node = node or self.whole
        if isinstance(node, Array):
            return self.controls[node].describe()
        return {"dict": {str(key): self.describe(each) for key, each in node.parts.items()}}

    def decode(self, body: bytes, offset: int) -> Any:
        """An action for each row, in the space's own form and within its bounds."""
        rows = (len(body) - offset) // self.row_bytes
        columns = {}
        for array, control in self.controls.items():
            columns[array] = control.decode(body, offset, rows)
            offset += rows * control.low.size * control.sent_as.itemsize
        actions = assemble(self.whole, columns)
        if self.functions:
            return [{name: int(n) for name, n in call.items() if n >= 0} for call in actions]
        return actions

    def flags(self, mask: Any) -> Any:
        """A mask as one row of flags. It may be that already, or nested as the space is."""
        if self.functions or isinstance(self.whole, Array) and not self.whole.shape:
            return mask
        try:
            is_flat = not isinstance(mask, Mapping) and all(np.isscalar(each) for each in mask)
            if is_flat and len(mask) == sum(self.masked):
                return np.asarray(mask)[self.flag_order]
            return np.concatenate(list(self.nested_flags(self.whole, mask)))
        except (KeyError, IndexError, TypeError, ValueError):
            raise Refusal(
                f'info["{MASK}"] is {reprlib.repr(mask)}, but should be {sum(self.masked)} flags,'
                " or a mask as the action space's `sample` takes it"
            ) from None

    def nested_flags(self, node: Array | Group, mask: Any) -> Iterator[NDArray[Any]]:
        if isinstance(node, Array):
            yield self.controls[node].flags(mask)
            return
        for key, each in node.parts.items():
            yield from self.nested_flags(each, None if mask is None else mask[key])


def arrays(node: Array | Group) -> list[Array]:
    if isinstance(node, Array):
        return [node]
    return [array for each in node.parts.values() for array in arrays(each)]


def arrays_by_position(node: Array | Group) -> list[Array]:
    if isinstance(node, Array):
        return [node]
    return [array for key in sorted(node.parts) for array in arrays_by_position(node.parts[key])]


def assemble(node: Array | Group, columns: dict[Array, Any]) -> Any:
    if isinstance(node, Array):
        return columns[node]
    rows = zip(*(assemble(node.parts[key], columns) for key in node.keys))
    return [dict(zip(node.keys, row)) for row in rows] if node.keyed else list(rows)


def flattened(mask: Any) -> NDArray[Any]:
    if isinstance(mask, (tuple, list)):
        return np.concatenate([flattened(each) for each in mask])
    return np.ravel(mask)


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

"""Turns demonstrations in memory into files, which is how every process of a run reads them."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from understudy._native import Error
from understudy._recording import write_arrays

FORMS = (
    "a path, a Minari dataset, a dict of arrays such as {'observations': ..., 'actions': ...},"
    " or a list of those"
)
# The episodes of Minari and `imitation` have these fields, which hold no value for each step.
SKIPPED = ("id", "infos", "terminal")
# A longer tuple holds steps, as `zip` gives them, and not the parts of a space.
MOST_PARTS = 128


def as_paths(demos: Any, folder: Path) -> list[Path]:
    """The paths of `demos`. Arrays are saved within `folder`, under names made from their values."""
    if isinstance(demos, (str, os.PathLike)):
        return [Path(demos).expanduser()]
    if is_minari(demos) and demos.total_episodes == demos.storage.total_episodes:
        return [Path(demos.storage.data_path)]
    if is_table(demos) or is_pair(demos):
        demos = [demos]
    if not isinstance(demos, Iterable) or isinstance(demos, np.ndarray):
        raise Error(f"demonstrations must be {FORMS}, not {reprlib.repr(demos)}")
    paths, tables = [], []
    for item in demos:
        if isinstance(item, (str, os.PathLike)) or is_minari(item):
            paths += as_paths(item, folder)
        else:
            tables.append(dict(named_arrays(item)))
    if not (paths or tables):
        raise Error(f"the demonstrations are empty; give {FORMS}")
    return paths + ([saved(tables, folder)] if tables else [])


def is_minari(value: Any) -> bool:
    return hasattr(value, "iterate_episodes") and hasattr(value, "storage")


def is_table(value: Any) -> bool:
    return hasattr(value, "keys") or dataclasses.is_dataclass(value)


def is_pair(value: Any) -> bool:
    """Whether it is `(observations, actions)`."""
    is_two = isinstance(value, tuple) and len(value) == 2
    return is_two and (isinstance(value[1], list) or hasattr(value[1], "__array__"))


def named_arrays(table: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if is_pair(table):
        table = {"observations": table[0], "actions": table[1]}
    elif dataclasses.is_dataclass(table):
        fields = (field.name for field in dataclasses.fields(table))
        table = {name: getattr(table, name) for name in fields if name not in SKIPPED}
    elif not is_table(table):
        raise Error(f"demonstrations must be {FORMS}, but one is {reprlib.repr(table)}")
    for name in table.keys():  # noqa: SIM118, as a data frame is no mapping.
        if table[name] is not None:
            yield from parts(str(name), table[name])


def parts(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each array in `value`. A dict or a tuple has parts, and a list has a row for each step."""
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        value = {key: [row[key] for row in value] for key in value[0]}
    if isinstance(value, tuple) and (len(value) > MOST_PARTS or any(map(np.isscalar, value))):
        raise Error(
            f"`{name}` is a tuple, which stands for a Tuple space's parts; give its rows as a list"
        )
    if isinstance(value, (Mapping, tuple)):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from parts(f"{name}/{key}", part)
        return
    try:
        array = np.asarray(value)
        # A data frame holds each row of a vector as an object.
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        raise Error(
            f"the rows of `{name}` differ in length; give a list with a dict for each episode"
        ) from None
    if array.dtype != object:
        yield name, array


def saved(tables: list[dict[str, NDArray[Any]]], folder: Path) -> Path:
    digest = hashlib.sha256()
    for table in tables:
        for name, array in table.items():
            digest.update(repr((name, array.dtype, array.shape)).encode())
            digest.update(array.tobytes())
    folder /= digest.hexdigest()[:16]
    for index, table in enumerate(tables):
        write_arrays(folder / f"{index:08}.npz", table)
    return folder

"""Writes keyword arguments as the command's flags."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from understudy._native import Error


def flag(name: str, value: Any) -> list[str]:
    """Nothing for None or False, and the flag once for each item of a list."""
    name = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [name] * bool(value)
    values = value if isinstance(value, (list, tuple, range)) else [value]
    return [
        f"{name}={os.fspath(each) if isinstance(each, os.PathLike) else each}" for each in values
    ]


def set_flags(settings: Mapping[str, Any], section: str = "") -> Iterator[str]:
    """A `--set` for each config key. A dict is a section, and None leaves a key out."""
    is_env_kwargs = section == "env_kwargs."
    for key, value in settings.items():
        if isinstance(value, Mapping) and not is_env_kwargs:
            yield from set_flags(value, f"{section}{key}.")
        elif value is not None or is_env_kwargs:
            yield f"--set={section}{key}={toml(value, section + key)}"


def toml(value: Any, key: str) -> str:
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, (str, bool)):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, (int, float)):
        return repr(value)
    if isinstance(value, (list, tuple, range)):
        return f"[{', '.join(toml(each, key) for each in value)}]"
    if isinstance(value, Mapping):
        pairs = (f"{toml(str(name), key)} = {toml(each, key)}" for name, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    raise Error(
        f"`{key}` holds {value!r}, but a config has only numbers, text, booleans, lists and dicts."
        " Give any other argument of an environment inside a function that makes it"
    )

"""Trains with the same processes as `understudy train`."""

from __future__ import annotations

import os
import secrets
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from understudy import _command
from understudy._demos import as_paths, is_minari
from understudy._environment import Environment, resolve
from understudy._flags import flag, set_flags
from understudy._native import Error, configured_out
from understudy._progress import ProgressBar
from understudy._run import PathLike, Run

# These settings are flags but no config keys.
FLAGS = ("allow_module", "log", "metrics", "resume")


def train(
    env: Environment | None = None,
    demos: Any = None,
    out: PathLike | None = None,
    *,
    corrections: Any = None,
    seeds: Sequence[int] | None = None,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Trains a policy, and returns its run. Ctrl-C saves the run before it is raised.

    Args:
        env: An id, or a function that makes a new environment at each call. It may be left out if
            the run to resume, `config` or a Minari dataset names an id.
        demos: A path, a Minari dataset, a dict of arrays, or a list of those. Without any, the run
            learns from the environment's reward.
        out: The run's folder, by default that of `config`, or a new one under `runs`.
        corrections: An expert's actions in states that a policy reached, in any form of `demos`.
        seeds: Trains once with each, in folders within `out`.
        config: A TOML file, which the other arguments override.
        progress: Whether to show a progress bar.
        settings: The flags' names, such as `steps`, `time`, `algo`, `seed` and `resume`, and any
            section of the config as a dict, such as `learner={"discount": 0.99}`.
    """
    name, function = (None, None) if env is None else resolve(env)
    if function is None and env is None and isinstance(out, Run):
        function = out.function
    if out is None and config is not None:
        out = configured_out(config)
    if out is None and settings.get("resume"):
        raise Error("give the run to resume as `out`")
    new = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    folder = Path(new if out is None else out).expanduser()
    flags = flag("env", name) + flag("out", folder) + data_flags(demos, corrections, folder)
    if isinstance(seeds, int):
        raise Error(f"`seeds` takes a list, such as {list(range(seeds))}; `seed` takes one")
    seeds = None if seeds is None else [int(seed) for seed in seeds]
    flags += flag("seeds", seeds) + flags_for(settings)
    flags += [] if config is None else ["--", os.fspath(config)]

    folders = [folder / f"seed-{seed}" for seed in seeds] if seeds else [folder]
    bar = ProgressBar(folders, progress)
    try:
        result = _command.run(["train", *flags], function, bar)
    except KeyboardInterrupt:
        bar.clear()
        if (folders[0] / "run.json").exists():
            advice = f"the same call with out={str(folder)!r}, resume=True continues it"
            print(f"Saved in {folder}; {advice}", file=sys.stderr)
        raise
    except Exception:
        bar.clear()
        raise
    bar.finish()
    run = Run(folder, function)
    run.result = result
    for own in result.get("runs", ()):
        run.runs.append(Run(own["out"], function))
        run.runs[-1].result = own
    return run


def data_flags(demos: Any, corrections: Any, folder: Path) -> list[str]:
    flags = []
    if is_minari(demos):
        # Read from its own folder, a filtered dataset still names its environment.
        flags += flag("demos", demos.storage.data_path)
        if demos.total_episodes != demos.storage.total_episodes:
            flags += set_flags({"data": {"episodes": demos.episode_indices}})
    elif demos is not None:
        flags += flag("demos", as_paths(demos, folder / "demos"))
    if isinstance(corrections, list) and not corrections:
        flags += set_flags({"corrections": []})
    elif corrections is not None:
        flags += flag("corrections", as_paths(corrections, folder / "corrections"))
    return flags


def flags_for(settings: dict[str, Any]) -> list[str]:
    """`set` takes the flag's own `KEY=VALUE` texts, or a dict of keys."""
    flags = [each for name in FLAGS for each in flag(name, settings.pop(name, None))]
    given = settings.pop("set", None)
    flags += set_flags(given) if isinstance(given, Mapping) else flag("set", given)
    return [*flags, *set_flags(settings)]

"""Records demonstrations from any code that steps an environment, or from a keyboard."""

from __future__ import annotations

import fcntl
import itertools
import logging
import os
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium

from understudy._native import Error
from understudy._recording import Recording

LOG = logging.getLogger("understudy")


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Records every step, and writes or replaces the NPZ file at `path` when it is closed.

    Put it outside the wrappers that training will use too. A recorder without steps writes nothing.
    If another has written that file meanwhile, as in a vector environment, it writes one beside it.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], path: str | os.PathLike[str]) -> None:
        if not isinstance(env, gymnasium.Env):
            raise Error(f"Recorder wraps one Gymnasium environment, not {env!r}")
        if "understudy_batch" in sys.modules:
            raise Error(
                "a Recorder would replace its file with the policy's steps; train without it"
            )
        super().__init__(env)
        self.path = writable(Path(path).expanduser())
        self._replaced = version(self.path)
        self._has_ended = False
        self._recording = Recording(env)
        # A script that ends or fails without `close` still keeps what was played.
        self._unsaved = weakref.finalize(
            self, save, self._recording, self.path, self._replaced, os.getpid()
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._has_ended = False
        self._recording.cut()
        self._recording.see(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if not self._recording.latest or not self._unsaved.alive:
            raise Error("a Recorder takes steps only between its first `reset` and its `close`")
        copied = self._recording.copy_action(action)
        result = self.env.step(action)
        observation, _, terminated, truncated, info = result
        if self._has_ended:
            # Under `Autoreset`, the step after an ending is the next episode's reset.
            self._recording.see(observation, info)
        else:
            self._recording.add(copied, result)
        self._has_ended = terminated or truncated
        return result

    def close(self) -> None:
        """Writes the file. If that fails, set `path` to another and close again."""
        if self._unsaved.alive:
            self.path = save(self._recording, Path(self.path), self._replaced, os.getpid())
            self._unsaved.detach()
        super().close()


def play(
    env: gymnasium.Env[Any, Any],
    path: str | os.PathLike[str],
    keys_to_action: dict[Any, Any] | None = None,
    **options: Any,
) -> None:
    """Records a person who plays by keyboard, until the window is closed or Escape is pressed.

    The arguments are those of `gymnasium.utils.play.play`, which needs pygame, and an environment
    with `render_mode="rgb_array"`.
    """
    with Recorder(env, path) as recorder:
        play_by_keyboard(recorder, keys_to_action, options)


def play_by_keyboard(
    env: gymnasium.Env[Any, Any], keys_to_action: dict[Any, Any] | None, options: dict[str, Any]
) -> None:
    # This import needs pygame, which nothing else here does.
    from gymnasium.utils import play

    options = dict(options)
    # Gymnasium would start every episode from a given seed, and so from the same state.
    env.reset(seed=options.pop("seed", None))
    play.play(env, keys_to_action=keys_to_action, **options)


def writable(path: Path) -> Path:
    """Fails now, and not after an hour of play."""
    if path.is_dir() or path.suffix.lower() not in (".npz", ""):
        raise Error(f"{path} cannot be a recording; name a file that ends in .npz")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; choose another folder") from error
    return path.absolute()


def version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def save(recording: Recording, path: Path, replaced: tuple[int, int] | None, owner: int) -> Path:
    """Replaces only the version of the file that was there at the start. Returns the path taken."""
    # A forked child has a stale copy of the steps.
    if not recording.steps or os.getpid() != owner:
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        # Recorders in several processes may close at once.
        fcntl.flock(folder, fcntl.LOCK_EX)
        if version(path) not in (None, replaced):
            others = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
            taken, path = path, next(other for other in others if not other.exists())
            LOG.warning("%s was written by another recorder, so this one is in %s", taken, path)
        recording.write(path)
    finally:
        os.close(folder)
    return path

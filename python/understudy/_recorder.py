"""Records demonstrations from any code that steps an environment, or from a keyboard."""

from __future__ import annotations

import os
import tempfile
import weakref
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium

from understudy._native import Error
from understudy._recording import Recording


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Records every step, and writes or replaces the NPZ file at `path` when it is closed.

    Put it outside the wrappers that training will use too. A recorder without steps writes nothing.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], path: str | os.PathLike[str]) -> None:
        if not isinstance(env, gymnasium.Env):
            raise Error(f"Recorder wraps one Gymnasium environment, not {env!r}")
        super().__init__(env)
        self.path = writable(Path(path))
        self._recording = Recording(env)
        # A script that ends or fails without `close` still keeps what was played.
        self._unsaved = weakref.finalize(self, save, self._recording, self.path, os.getpid())

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._recording.cut()
        self._recording.see(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if not self._recording.latest or not self._unsaved.alive:
            raise Error("a Recorder takes steps only between its first `reset` and its `close`")
        copied = self._recording.copy_action(action)
        result = self.env.step(action)
        self._recording.add(copied, result)
        return result

    def close(self) -> None:
        """Writes the file. If that fails, set `path` to another and close again."""
        if self._unsaved.alive:
            save(self._recording, Path(self.path), os.getpid())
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


def save(recording: Recording, path: Path, owner: int) -> None:
    # A forked child has a stale copy of the steps.
    if recording.steps and os.getpid() == owner:
        recording.write(path)

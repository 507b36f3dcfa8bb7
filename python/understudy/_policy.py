"""A run's policy, in the caller's own process."""

from __future__ import annotations

import json
import os
from typing import Any, Literal

import numpy as np

from understudy._native import Error, Predictor, State
from understudy._spaces import ABSENT, Space, flat_mask

Which = Literal["kept", "latest", "best"]
Device = Literal["auto", "cpu", "wgpu"]


class Policy:
    """A trained policy, with the `predict` of Stable Baselines3. `load` makes one."""

    def __init__(
        self, path: str | os.PathLike[str], which: Which, device: Device, seed: int
    ) -> None:
        self._arguments = (os.path.abspath(path), which, device, seed)
        self._native = Predictor(path, which, device, seed)
        described = json.loads(self._native.describe())
        self._observation = Space("observation", described["observation"], described["unread"])
        self._action = Space("action", described["action"])
        self._has_functions: bool = described["has_functions"]
        self.evaluated_stochastically: bool = described["evaluated_stochastically"]
        """Whether the run's returns were measured as with `deterministic=False`."""

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, State | None]:
        """Returns the action for one observation or a batch, and the state for the next call.

        The state is None unless the policy has a memory or predicts chunks. Hand it back at each
        step, and at an episode's start give None, or set that row's flag in `episode_start`.
        `action_masks` has a flag for each discrete choice, and is true for the legal ones.
        """
        parts, rows = self._observation.encode(observation)
        count = 1 if rows is None else rows
        starts = bytes(count)
        if episode_start is not None:
            starts = np.asarray(episode_start, bool).tobytes()
            if len(starts) != count:
                raise Error(f"episode_start has {len(starts)} flags for {count} observations")
        masks = b"" if action_masks is None else flat_mask(action_masks).tobytes()
        parts_out, state = self._native.predict(parts, masks, starts, state, bool(deterministic))
        action = self._action.decode(parts_out, rows)
        if self._has_functions and rows is None:
            action = {name: int(value) for name, value in action.items() if value != ABSENT}
        return action, state

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, self._arguments

    def __repr__(self) -> str:
        return f"<understudy.Policy from {self._arguments[0]}>"


def load(
    path: str | os.PathLike[str], which: Which = "kept", *, device: Device = "cpu", seed: int = 0
) -> Policy:
    """Loads the policy of a run, or of its folder. `seed` fixes the actions that are drawn."""
    return Policy(path, which, device, seed)

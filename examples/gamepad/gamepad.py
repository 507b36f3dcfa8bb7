"""A game with a stick and four buttons, in which the right press depends on the stick.

`python gamepad.py` records ten episodes of a scripted player in demos.npz.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Offset = NDArray[np.float32]
SPEED = 0.1


class Gamepad(gymnasium.Env[Offset, dict[str, Any]]):
    """Steer to the goal. The stick works only with the one button for its main direction held."""

    observation_space = spaces.Box(-9, 9, (2,), np.float32)
    action_space = spaces.Dict(
        {"stick": spaces.Box(-1, 1, (2,), np.float32), "buttons": spaces.MultiBinary(4)}
    )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Offset, dict[str, Any]]:
        super().reset(seed=seed)
        self.offset: Offset = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.offset, {}

    def step(self, action: dict[str, Any]) -> tuple[Offset, float, bool, bool, dict[str, Any]]:
        if np.array_equal(action["buttons"], buttons_for(action["stick"])):
            self.offset = (self.offset - SPEED * action["stick"]).astype(np.float32)
        distance = float(np.abs(self.offset).sum())
        return self.offset, -distance, False, False, {"is_success": distance < 0.15}


def buttons_for(stick: NDArray[Any]) -> NDArray[np.int8]:
    axis = np.argmax(np.abs(stick))
    return np.array(np.arange(4) == 2 * axis + (stick[axis] < 0), np.int8)


def play(offset: Offset, random: np.random.Generator) -> dict[str, Any]:
    """The player takes either axis that is still far off, so no single action is the right one."""
    far = np.flatnonzero(np.abs(offset) >= min(SPEED, np.abs(offset).max()))
    axis = random.choice(far)
    stick = random.normal(0, 0.03, 2)
    stick[axis] += offset[axis] / SPEED
    stick = stick.clip(-1, 1).astype(np.float32)
    return {"stick": stick, "buttons": buttons_for(stick)}


def record(path: str, episodes: int, first_seed: int) -> None:
    env = gymnasium.make("Gamepad-v0")
    columns: dict[str, Any] = defaultdict(list)
    for seed in range(first_seed, first_seed + episodes):
        random = np.random.default_rng([seed, 1])
        offset, _ = env.reset(seed=seed)
        truncated = False
        while not truncated:
            action = play(offset, random)
            columns["observations"].append(offset)
            offset, reward, _, truncated, _ = env.step(action)
            step = {"next_observations": offset, "rewards": reward, "truncations": truncated}
            step |= {f"actions/{name}": part for name, part in action.items()}
            for name, value in step.items():
                columns[name].append(value)
    np.savez(path, **columns)


gymnasium.register("Gamepad-v0", lambda **_: Gamepad(), max_episode_steps=40)

if __name__ == "__main__":
    record("demos.npz", episodes=10, first_seed=0)

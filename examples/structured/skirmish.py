"""The smallest game with structured actions, in the shape that a wrapper of a real one would have.

A few units stand on a map. A hostile one pays for being shot. With none, a flag pays for a move to it.
"""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

SIDE = 8
SLOTS = 6
SHOOT, MOVE, WAIT = range(3)

Observation = dict[str, Any]


class Skirmish(gymnasium.Env[Observation, Any]):
    # What each function takes.
    metadata = {"functions": ["unit", "point", None], "render_modes": []}  # noqa: RUF012

    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            screen=spaces.Box(0, 1, (1, SIDE, SIDE), np.uint8),
            # Whether each unit is hostile, and its x and y.
            units=spaces.Box(0, 1, (SLOTS, 3), np.float32),
            unit_mask=spaces.MultiBinary(SLOTS),
        )
        self.action_space = spaces.Dict(
            function=spaces.Discrete(3),
            unit=spaces.Discrete(SLOTS),
            x=spaces.Discrete(SIDE),
            y=spaces.Discrete(SIDE),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        return self.deal(), {}

    def step(self, action: dict[str, int]) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """`action` has `function`, and only the arguments that this function takes."""
        reward = 0.0
        if action["function"] == SHOOT:
            reward = float(self.units[action["unit"], 0])
        elif action["function"] == MOVE and not self.units[:, 0].any():
            reward = (float(action["x"] == self.flag[0]) + float(action["y"] == self.flag[1])) / 2
        return self.deal(), reward, False, False, {}

    def deal(self) -> Observation:
        count = self.np_random.integers(SLOTS + 1)
        self.units = np.zeros((SLOTS, 3), np.float32)
        self.units[:count, 1:] = self.np_random.random((count, 2))
        if count and self.np_random.random() < 0.5:
            self.units[self.np_random.integers(count), 0] = 1
        self.flag = self.np_random.integers(SIDE, size=2)
        screen = np.zeros((1, SIDE, SIDE), np.uint8)
        screen[0, self.flag[1], self.flag[0]] = 1
        return {"screen": screen, "units": self.units, "unit_mask": np.arange(SLOTS) < count}


gymnasium.register("Skirmish-v0", "skirmish:Skirmish", max_episode_steps=10)

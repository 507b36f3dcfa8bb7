"""Bring a drifting craft to rest at a docking port. Importing this registers `Docking-v0`."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]

STEP_SECONDS = 0.1
PORT_RADIUS = 0.15
DOCKING_SPEED = 0.2
LOST_DISTANCE = 2.0


class Docking(gymnasium.Env[Vector, Vector]):
    """The observation is the position relative to the port, then the velocity. The action is the
    thrust along each axis. `drift` is the greatest speed along each axis at the start.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, drift: float = 0.3, render_mode: str | None = None) -> None:
        self.drift, self.render_mode = drift, render_mode
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        bearing = self.np_random.uniform(0, 2 * np.pi)
        self.position = np.array([np.cos(bearing), np.sin(bearing)])
        self.velocity = self.np_random.uniform(-self.drift, self.drift, 2)
        self.thrust = np.zeros(2, np.float32)
        self.trail = [self.position]
        return self.observe(), {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        self.thrust = action
        self.velocity = self.velocity + 0.5 * action * STEP_SECONDS
        self.position = self.position + self.velocity * STEP_SECONDS
        self.trail.append(self.position)

        distance = float(np.hypot(*self.position))
        docked = distance < PORT_RADIUS and float(np.hypot(*self.velocity)) < DOCKING_SPEED
        lost = distance > LOST_DISTANCE
        # Imitation only reports the reward, so an environment without one can return 0.
        reward = 100.0 if docked else -100.0 if lost else -distance
        return self.observe(), reward, docked or lost, False, {}

    def observe(self) -> Vector:
        return np.concatenate([self.position, self.velocity], dtype=np.float32)

    def render(self) -> Any:
        y, x = np.ogrid[1.5:-1.5:240j, -1.5:1.5:240j]
        picture = np.full((240, 240, 3), (14, 18, 40), np.uint8)

        def disc(centre: Any, radius: float, colour: tuple[int, int, int]) -> None:
            picture[(x - centre[0]) ** 2 + (y - centre[1]) ** 2 < radius**2] = colour

        rows, columns = np.random.default_rng(0).integers(240, size=(2, 90))
        picture[rows, columns] = (190, 200, 230)  # stars
        disc((-1.3, -2.1), 1.25, (70, 130, 190))  # a planet's air
        disc((-1.3, -2.1), 1.2, (36, 84, 150))
        picture[(abs(y) < 0.06) & (abs(x) < 0.55)] = (200, 160, 60)  # solar panels
        disc((0, 0), PORT_RADIUS + 0.07, (170, 180, 195))
        disc((0, 0), PORT_RADIUS + 0.03, (24, 60, 60))
        for point in self.trail[::3]:
            disc(point, 0.012, (90, 150, 170))
        for reach in (0.08, 0.12, 0.16):
            disc(self.position - reach * self.thrust, 0.055 - reach / 4, (255, 140, 50))  # flame
        disc(self.position, 0.065, (240, 240, 245))
        disc(self.position, 0.03, (60, 130, 210))
        return picture


gymnasium.register("Docking-v0", entry_point="docking:Docking", max_episode_steps=150)

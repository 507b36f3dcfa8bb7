"""Records ten episodes of a scripted pilot as demos.npz, beside this file."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from docking import Vector

EPISODES = 10
COLUMNS = ["observations", "actions", "rewards", "next_observations", "terminations", "truncations"]


def pilot(observation: Vector) -> Vector:
    """Thrusts towards the port and against the motion, like a damped spring."""
    position, velocity = observation[:2], observation[2:]
    return np.clip(-2 * position - 3.5 * velocity, -1, 1)


def main() -> None:
    env = gymnasium.make("Docking-v0")
    rows = []
    for seed in range(EPISODES):
        observation, _ = env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            action = pilot(observation)
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, reward, following, terminated, truncated))
            observation = following

    arrays: dict[str, Any] = {name: np.array(column) for name, column in zip(COLUMNS, zip(*rows))}
    path = Path(__file__).with_name("demos.npz")
    np.savez(path, **arrays)
    print(f"{path}: {len(rows)} steps, mean return {arrays['rewards'].sum() / EPISODES:.1f}")


if __name__ == "__main__":
    main()

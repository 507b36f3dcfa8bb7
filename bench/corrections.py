"""Counts the expert's labels that cloning needs on LunarLander: as corrections, or as more episodes.

It needs the wheel and `gymnasium[box2d]`. The expert is Gymnasium's heuristic. A score of 0 is random
play and 1 the expert, both over the same 100 episodes, which no run has seen.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic

import understudy

UNSEEN = range(5000, 5100)
TARGET = 0.95


def make() -> gymnasium.Env[Any, Any]:
    return gymnasium.make("LunarLander-v3")


def mean_return(env: gymnasium.Env[Any, Any], act: Callable[[Any], Any], seeds: range) -> float:
    total = 0.0
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total += float(reward)
    return total / len(seeds)


def labels(folder: Path) -> int:
    return sum(len(np.load(file)["actions"]) for file in folder.rglob("*.npz"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    seeds = parser.parse_args().seeds
    env = make()
    env.action_space.seed(0)

    def expert(observation: Any) -> Any:
        return heuristic(env, observation)  # type: ignore[no-untyped-call]

    low = mean_return(env, lambda _: env.action_space.sample(), UNSEEN)
    high = mean_return(env, expert, UNSEEN)

    def reaches_target(run: understudy.Run, how: str) -> bool:
        found = run.evaluate(len(UNSEEN), seed=UNSEEN.start)["mean_return"]
        score: float = (found - low) / (high - low)
        print(f"  {how}: {labels(run.path.parent)} labels, score {score:.2f}", flush=True)
        return score >= TARGET

    def clone(folder: Path, episodes: int, seed: int) -> understudy.Run:
        with understudy.Recorder(make(), folder / "demos.npz") as recorder:
            mean_return(recorder, expert, range(100 * seed, 100 * seed + episodes))
        demos = folder / "demos.npz"
        return understudy.train(make, demos, folder / "run", algo="bc", seed=seed, progress=False)

    for seed in seeds:
        print(f"Seed {seed}")
        with tempfile.TemporaryDirectory() as folder:
            run = clone(Path(folder, "corrected"), 3, seed)
            for rounds in range(10):
                if reaches_target(run, f"3 episodes and {rounds} rounds"):
                    break
                run = understudy.correct(run, make, expert, episodes=5, every=10, progress=False)
            for episodes in (4, 5, 6, 8, 10, 13, 16, 20, 30, 50):
                run = clone(Path(folder, str(episodes)), episodes, seed)
                if reaches_target(run, f"{episodes} episodes"):
                    break


if __name__ == "__main__":
    main()

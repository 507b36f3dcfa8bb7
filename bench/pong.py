"""Imitates, from pixels alone, a script that reads Pong's memory.

Needs `pip install ale-py opencv-python-headless`. Actions are sticky, as `ALE/Pong-v5` has them, and
an episode ends after 2,500 steps at most. Other flags go to `train`.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

ENV = "ale_py:ALE/Pong-v5"
KWARGS: dict[str, Any] = {"frameskip": 1, "max_num_frames_per_episode": 10_000}
WRAPPERS = "AtariPreprocessing(frame_skip=4),FrameStackObservation(4)"
EPISODES = 20
UNSEEN_SEED = 5_000
STAY, UP, DOWN = 0, 2, 3
# These are the addresses in memory of the ball's x and y, and of the paddle's y.
POSITIONS = [49, 54, 51]
PADDLE_X, TOP, HEIGHT, MIDDLE = 188, 44, 163, 125


def scripted(now: list[int], before: list[int]) -> int:
    """Moves to where the ball will arrive, allowing for the paddle's momentum."""
    x, y, paddle = now
    across, down, paddle_speed = (new - old for new, old in zip(now, before))
    if y == 0:
        goal = float(MIDDLE)
    elif x == 0 or not 0 < across <= 20:
        goal = (y + MIDDLE) / 2
    else:
        unfolded = y + down * max(PADDLE_X - x, 0) / across - TOP
        goal = TOP + abs((unfolded + HEIGHT) % (2 * HEIGHT) - HEIGHT)
    gap = goal - 8 - (paddle + 0.8 * paddle_speed)
    return STAY if abs(gap) < 7 else DOWN if gap > 0 else UP


def play(seed: int, is_random: bool = False) -> dict[str, list[Any]]:
    env = gym.wrappers.AtariPreprocessing(gym.make(ENV, **KWARGS), frame_skip=4)
    stacked = gym.wrappers.FrameStackObservation(env, 4)
    stacked.action_space.seed(seed)
    ale = stacked.get_wrapper_attr("ale")
    observation, _ = stacked.reset(seed=seed)
    before = ale.getRAM()[POSITIONS].tolist()
    steps = []
    ended = False
    while not ended:
        now = ale.getRAM()[POSITIONS].tolist()
        action = stacked.action_space.sample() if is_random else scripted(now, before)
        following, reward, terminated, truncated, _ = stacked.step(action)
        steps.append((observation, action, reward, terminated, truncated))
        observation, before, ended = following, now, terminated or truncated
    names = ["observations", "actions", "rewards", "terminations", "truncations"]
    return {name: list(column) for name, column in zip(names, zip(*steps))}


def mean_return(is_random: bool) -> float:
    seeds = range(UNSEEN_SEED, UNSEEN_SEED + EPISODES)
    return float(np.mean([sum(play(seed, is_random)["rewards"]) for seed in seeds]))


def prepare(folder: Path) -> dict[str, float]:
    """Records the script unless the folder holds that, and returns its return and random play's."""
    scores = folder / "scores.json"
    if not scores.exists():
        folder.mkdir(parents=True, exist_ok=True)
        episodes = [play(seed) for seed in range(EPISODES)]
        columns: dict[str, Any] = {
            name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]
        }
        np.savez(folder / "pong.npz", **columns)
        scores.write_text(json.dumps({"script": mean_return(False), "random": mean_return(True)}))
    return dict(json.loads(scores.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the recording of 1.4 GB is kept")
    parser.add_argument("--out", help="keep the run here")
    arguments, flags = parser.parse_known_args()
    scores = prepare(arguments.folder)
    flags += [f"--env=gym:{ENV}", f"--demos={arguments.folder / 'pong.npz'}"]
    flags += [f"--set=env_kwargs.{name}={value}" for name, value in KWARGS.items()]
    with tempfile.TemporaryDirectory() as temporary:
        out = arguments.out or temporary
        started = time.perf_counter()
        command = ["understudy", "train", *flags, f"--set=game.wrappers={WRAPPERS}", f"--out={out}"]
        subprocess.run(command, check=True)
        minutes = (time.perf_counter() - started) / 60
        unseen = [f"--episodes={EPISODES}", f"--seed={UNSEEN_SEED}", "--json"]
        played = json.loads(subprocess.check_output(["understudy", "eval", out, *unseen]))
    score = (played["mean_return"] - scores["random"]) / (scores["script"] - scores["random"])
    figures = {name: played[name] for name in ["mean_return", "std_return"]}
    print(json.dumps({**scores, **figures, "score": score, "minutes": minutes}))


if __name__ == "__main__":
    main()

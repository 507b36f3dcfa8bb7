"""Clones people on Push-T, and scores the policy and its ONNX file on unseen episodes.

A score is the mean of each episode's best reward. Needs `pip install gym-pusht 'pymunk<7'
onnxruntime`, and `understudy` on the PATH. Other flags go to `train`.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections import deque
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
from learning import understudy

ENV = "gym_pusht:gym_pusht/PushT-v0"
FIRST_SEED = 5000


def score_run(run: Path, episodes: int) -> float:
    played = run / "played.npz"
    understudy(f"record {run} --episodes {episodes} --seed {FIRST_SEED} --out {played}")
    steps = np.load(played)
    ends = np.flatnonzero(steps["terminations"] | steps["truncations"]) + 1
    return float(np.mean([rewards.max() for rewards in np.split(steps["rewards"], ends[:-1])]))


def score_onnx(run: Path, episodes: int) -> float:
    file = run / "policy.onnx"
    understudy(f"export {run} --onnx {file}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    has_chunks = any(output.name == "action_chunk" for output in session.get_outputs())
    env = gymnasium.make(ENV)
    best_rewards = []
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        observation, _ = env.reset(seed=seed)
        chunk: deque[np.ndarray] = deque()
        rewards = []
        terminated = truncated = False
        while not (terminated or truncated):
            if not chunk:
                inputs = {"observation": observation[None].astype(np.float32)}
                (output,) = session.run(["action_chunk" if has_chunks else "action"], inputs)
                chunk.extend(output[0] if has_chunks else output)
            observation, reward, terminated, truncated, _ = env.step(chunk.popleft())
            rewards.append(float(reward))
        best_rewards.append(max(rewards))
    return float(np.mean(best_rewards))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demos", type=Path, help="the human episodes, in any format of ours")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--episodes", type=int, default=100)
    options, flags = parser.parse_known_args()
    train = f"train --algo bc --env gym:{ENV} --demos {options.demos} {' '.join(flags)}"
    with tempfile.TemporaryDirectory() as folder:
        for seed in options.seeds:
            run = Path(folder) / str(seed)
            started = time.monotonic()
            understudy(f"{train} --seed {seed} --out {run}")
            seconds = time.monotonic() - started
            own = score_run(run, options.episodes)
            exported = score_onnx(run, options.episodes)
            print(f"seed {seed}: {own:.3f}, as ONNX {exported:.3f}, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()

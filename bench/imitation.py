"""Trains on each example demonstration file and scores the policies in real Gymnasium.

Needs `pip install gymnasium`. Arguments that it does not know go to `understudy train`.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np

ROOT = Path(__file__).parent.parent
DEMOS = ROOT / "examples" / "demos"
START_SEEDS = range(1000, 1020)


@dataclass
class Played:
    mean_return: float
    mean_length: float
    mean_position: float


def main() -> None:
    tasks = sorted(path.stem for path in DEMOS.glob("*.npz"))
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--binary", default=str(ROOT / "target/release/understudy"))
    parser.add_argument("--tasks", nargs="+", default=tasks, choices=tasks)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--stop-at-score", type=float, help="end each run at this score")
    parser.add_argument("--one-episode", action="store_true", help="show only the first")
    options, train_flags = parser.parse_known_args()
    baselines = json.loads((DEMOS / "scores.json").read_text())

    for task in options.tasks:
        env = task.split(".")[0]
        floor, span = (
            baselines[task]["random"],
            baselines[task]["expert"] - baselines[task]["random"],
        )
        flags = ["--env", env, "--log", "warn", *train_flags]
        if options.stop_at_score is None:
            # The run must not choose its policy on the episodes that it is scored on.
            flags += ["--set", "evaluation.seed=5000"]
        else:
            flags += ["--stop-at-return", str(floor + options.stop_at_score * span)]
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as run:
                demos = DEMOS / f"{task}.npz"
                if options.one_episode:
                    demos = first_episode(demos, Path(run, "shown.npz"))
                started = time.perf_counter()
                command = [options.binary, "train", "--out", run, "--seed", str(seed), *flags]
                subprocess.run([*command, "--demos", demos], check=True, stdout=subprocess.DEVNULL)
                seconds = time.perf_counter() - started
                played = play(options.binary, run, env)
            print(
                f"{task} seed {seed}: score {(played.mean_return - floor) / span:.3f}, "
                f"return {played.mean_return:.1f}, length {played.mean_length:.1f}, "
                f"first observation {played.mean_position:.2f}, {seconds:.2f} s",
                flush=True,
            )


def first_episode(source: Path, target: Path) -> Path:
    arrays = dict(np.load(source))
    steps = 1 + np.argmax(arrays["terminations"] | arrays["truncations"])
    np.savez(target, **{name: rows[:steps] for name, rows in arrays.items()})
    return target


def play(binary: str, run: str, env_id: str) -> Played:
    env = gymnasium.make(env_id)
    rewards: list[float] = []
    positions: list[float] = []
    pipe = subprocess.PIPE
    with subprocess.Popen([binary, "act", run], stdin=pipe, stdout=pipe, text=True) as policy:
        assert policy.stdin and policy.stdout
        for seed in START_SEEDS:
            observation, _ = env.reset(seed=seed)
            first, over = True, False
            while not over:
                question = {"observation": observation.tolist(), "reset": first}
                print(json.dumps(question), file=policy.stdin, flush=True)
                action = json.loads(policy.stdout.readline())["action"]
                positions.append(float(observation[0]))
                observation, reward, terminated, truncated, _ = env.step(action)
                rewards.append(float(reward))
                first, over = False, terminated or truncated
    episodes = len(START_SEEDS)
    return Played(sum(rewards) / episodes, len(rewards) / episodes, statistics.fmean(positions))


if __name__ == "__main__":
    main()

"""Trains a SAC expert on each MuJoCo task, and imitates its episodes by GAIL and by cloning.

Needs `pip install 'gymnasium[mujoco]'`, and `understudy` on the PATH. Every run has its defaults.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from learning import UNSEEN, understudy

EXPERT_RETURNS = {"Hopper-v5": 2_900, "HalfCheetah-v5": 5_800}
# A method's flags, and the episodes that it is shown.
METHODS = {
    "gail": ("", 10),
    "bc": ("--algo bc", 10),
    "gail-one": ("", 1),
    "bc-one": ("--algo bc", 1),
}
RARELY = "--set evaluation.every=10000 --set evaluation.episodes=4"


def train(flags: str, out: Path) -> Any:
    return understudy(f"train {flags} {RARELY} --out {out}" + " --resume" * out.exists())


def play(run: Path) -> float:
    return float(understudy(f"eval {run} --episodes 20 {UNSEEN}")["mean_return"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the runs; finished ones are used again")
    parser.add_argument("--tasks", nargs="+", choices=EXPERT_RETURNS, default=EXPERT_RETURNS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    options = parser.parse_args()
    for task in options.tasks:
        env, folder = f"--env gym:{task}", options.folder / task
        target = EXPERT_RETURNS[task]
        trained = train(f"{env} --time 900 --stop-at-return {target}", folder / "expert")
        if trained["eval_return"] < target:
            raise SystemExit(f"the expert of {task} fell short of {target}")
        floor = understudy(f"record {env} --policy random --out {folder}/random.npz")["mean_return"]
        understudy(f"record {folder}/expert --episodes 1 --out {folder}/1.npz")
        shown = understudy(f"record {folder}/expert --out {folder}/10.npz")["mean_return"]
        expert = play(folder / "expert")
        figures = (
            f"expert {expert:.0f} after {trained['seconds']:.0f} s, demonstrations {shown:.0f}"
        )
        print(f"{task}: random {floor:.0f}, {figures}", flush=True)
        for method in options.methods:
            flags, episodes = METHODS[method]
            for seed in options.seeds:
                out, demos = folder / f"{method}-{seed}", folder / f"{episodes}.npz"
                seconds = train(f"{env} {flags} --demos {demos} --seed {seed}", out)["seconds"]
                played = play(out)
                score = (played - floor) / (expert - floor)
                figures = f"score {score:.3f}, return {played:.0f}, {seconds:.0f} s"
                print(f"{task}, {method}, seed {seed}: {figures}", flush=True)


if __name__ == "__main__":
    main()

"""Steps the same environments through the bridge and through Gymnasium's SyncVectorEnv.

Run it with a Python that has `gymnasium[box2d]`; the bridge then uses that one too.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
TOYS = ROOT / "envs/tests/fixtures"
IDS = ["CartPole-v1", "LunarLander-v3", "CarRacing-v3", "toys:Spot-v0"]


def through_bridge(env_id: str, copies: int, seconds: float) -> float:
    command = ["cargo", "bench", "--quiet", "-p", "understudy-envs", "--bench", "bridge", "--"]
    variables = {**os.environ, "UNDERSTUDY_PYTHON": sys.executable, "PYTHONPATH": str(TOYS)}
    arguments = [f"gym:{env_id}", str(copies), str(seconds)]
    return float(subprocess.check_output(command + arguments, cwd=ROOT, env=variables))


def seed_every_reset(env: Any) -> None:
    """The bridge seeds every episode, and SyncVectorEnv only the first."""
    reset, seeds = env.reset, itertools.count()
    env.reset = lambda **_: reset(seed=next(seeds))


def through_gymnasium(env_id: str, copies: int, seconds: float, is_seeded: bool) -> float:
    envs: Any = gymnasium.make_vec(env_id, copies, vectorization_mode="sync")
    envs.action_space.seed(0)
    # Drawn ahead, since the bridge's side gets its actions almost for free.
    actions = [envs.action_space.sample() for _ in range(4096)]
    envs.reset(seed=0)
    for env in envs.envs if is_seeded else []:
        seed_every_reset(env)
    started, calls, steps, ended = time.perf_counter(), 0, 0, 0
    while time.perf_counter() - started < seconds:
        _, _, terminated, truncated, _ = envs.step(actions[calls % len(actions)])
        # A copy that has ended spends the next call on its reset, which is no step.
        steps += copies - ended
        ended = int(np.count_nonzero(terminated | truncated))
        calls += 1
    rate = steps / (time.perf_counter() - started)
    envs.close()
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=IDS, help="as gymnasium.make takes them")
    parser.add_argument("--copies", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="measurements of each")
    options = parser.parse_args()
    sys.path.append(str(TOYS))

    print(
        "| Environment | Bridge, steps/s | SyncVectorEnv | Ratio | Seeding each episode | Ratio |"
    )
    print("|---|---|---|---|---|---|")
    for env_id in options.ids:
        task = env_id, options.copies, options.seconds
        rounds = [
            (through_bridge(*task), through_gymnasium(*task, False), through_gymnasium(*task, True))
            for _ in range(options.rounds)
        ]
        ours, *theirs = (statistics.median(rates) for rates in zip(*rounds))
        cells = " | ".join(f"{rate:,.0f} | {ours / rate:.2f}" for rate in theirs)
        print(f"| {env_id} | {ours:,.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

"""Prints the table of Understudy against its peers: each pair back to back, as medians of three.

Needs `understudy` on the PATH, and an idle machine. `peers/run` installs each peer on first use.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

BENCH = Path(__file__).parent
DEMOS = BENCH.parent / "examples" / "demos"
SCORE = 0.95
ONE_CORE = "taskset --cpu-list 0"
FAST_FACTORY = "sample-factory --workers 1 --envs 2 --vector 256 --batch 8192"
LEAN_FACTORY = "sample-factory --serial --workers 1 --envs 1 --vector 256 --batch 8192"
REVERB_STEPS = "reverb --writer structured --workers 2"
REVERB_SLICES = "reverb --item block --items 20000"

# From a seed to a figure.
Measure = Callable[[int], float]


class Capped(float):
    """The seconds after which a peer was stopped short of its target."""


@dataclass
class Row:
    work: str
    ours: Measure
    theirs: Measure
    less_is_better: bool = False


@cache
def last_line(line: str, seed: int) -> Any:
    """Rows that read one command share its run."""
    done = subprocess.run(
        line.format(seed=seed).split(), capture_output=True, cwd=BENCH, check=False
    )
    if done.returncode:
        sys.exit(f"`{line}` failed:\n{done.stderr.decode()}")
    return json.loads(done.stdout.splitlines()[-1])


def bench(flags: str, field: str, prefix: str = "") -> Measure:
    return lambda seed: float(last_line(f"{prefix} understudy bench {flags} --json", seed)[field])


def peer(flags: str, field: str, prefix: str = "") -> Measure:
    line = f"{prefix} peers/run {flags} --seed {{seed}}"
    return lambda seed: float(last_line(line, seed)[field])


def peer_seconds(flags: str, seed: int) -> float:
    result = last_line(f"peers/run {flags} --seed {{seed}}", seed)
    return float(result["train_s"]) if result["reached"] else Capped(result["train_s"])


def seconds_to_return(flags: list[str], target: float, seed: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        flags = [*flags, f"--stop-at-return={target}", f"--seed={seed}", f"--out={out}"]
        start = time.perf_counter()
        printed = subprocess.check_output(["understudy", "train", *flags, "--json", "--log=error"])
        seconds = time.perf_counter() - start
    if json.loads(printed)["eval_return"] < target:
        sys.exit(f"{flags} did not reach its target")
    return seconds


def seconds_to_score(env: str, cloning: int, seed: int) -> float:
    scores = json.loads((DEMOS / "scores.json").read_text())[env]
    target = scores["random"] + SCORE * (scores["expert"] - scores["random"])
    flags = [f"--env={env}", f"--demos={DEMOS / env}.npz", "--time=60"]
    return seconds_to_return([*flags, f"--set=imitation.cloning_weight={cloning}"], target, seed)


@cache
def half_cheetah_seconds(seed: int) -> float:
    return seconds_to_return(["--env=gym:HalfCheetah-v5", "--time=900"], 5_000, seed)


def tree_mib(pid: int) -> float:
    """The proportional set size of a process and its descendants, as the peer's script sums it."""
    process = Path(f"/proc/{pid}")
    own = int((process / "smaps_rollup").read_text().split("\nPss:")[1].split()[0]) / 1024
    children = " ".join(path.read_text() for path in process.glob("task/*/children"))
    return own + sum(tree_mib(int(child)) for child in children.split())


def peak_mib(seed: int) -> float:
    flags = "--env=CartPole-v1 --algo=vtrace --time=8 --steps=1e12 --log=off"
    flags += " --actors=1 --set=actor.envs=256 --set=learner.batch_size=256"  # As for the peer.
    with tempfile.TemporaryDirectory() as out:
        command = ["understudy", "train", *flags.split(), f"--seed={seed}", f"--out={out}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as train:
            sizes = []
            for _ in range(7):
                time.sleep(1)
                sizes.append(tree_mib(train.pid))
    return max(sizes)


def gail(env: str, flags: str) -> list[Row]:
    theirs = partial(peer_seconds, f"imitation --env {env} {flags}")
    return [
        Row(
            f"Seconds to a score of {SCORE}, {env}, {name}, against imitation",
            partial(seconds_to_score, env, cloning),
            theirs,
            less_is_better=True,
        )
        for name, cloning in [("defaults", 10), ("plain GAIL", 0)]
    ]


def sac(hidden: int, batch: int, steps: int) -> list[Row]:
    """The peer has one thread, so both get one core, and ours is then shown on all."""
    sizes, rate = f"--hidden {hidden} --batch {batch}", "updates_per_s"
    return [
        Row(
            f"SAC updates/s, {hidden} wide, batch {batch}, on {cores}, against RLtools",
            bench(f"update --algo sac {sizes}", rate, prefix),
            peer(f"rltools {sizes} --steps {steps}", rate, ONE_CORE),
        )
        for cores, prefix in [("one core", ONE_CORE), ("all cores", "")]
    ]


def updates(work: str, algo: str, theirs: str, sizes: str) -> Row:
    ours = bench(f"update --algo {algo} {sizes}", "updates_per_s")
    work = f"{work} updates/s, {sizes}, against {theirs.split()[0]}"
    return Row(work, ours, peer(f"{theirs} {sizes}", "updates_per_s"))


def pipeline(network: str, flags: str) -> Row:
    ours = bench(f"pipeline {network} --seconds 5", "env_steps_per_s")
    work = f"Steps trained on per second, against {flags.split()[0]}"
    return Row(work, ours, peer(flags, "steps_per_s"))


def replay(window: int, flags: str) -> list[Row]:
    return [
        Row(
            f"Replay {operation}/s, {window}-step items, against Reverb",
            bench(f"replay --window {window}", f"{operation}_per_s"),
            peer(flags, f"{operation}_per_s"),
        )
        for operation in ("inserts", "samples")
    ]


GROUPS: dict[str, list[Row]] = {
    "cart-pole": gail("CartPole-v1", "--preset cli"),
    "pendulum": gail("Pendulum-v1", "--preset sac --eval-rounds 2"),
    "acrobot": gail("Acrobot-v1", "--preset cli --eval-rounds 2 --cap 30"),
    "small-sac": sac(64, 100, 10_000),
    "large-sac": sac(256, 256, 1_000),
    "half-cheetah": [
        Row(
            f"Seconds to a return of 5,000 on HalfCheetah, against SBX's {algo}",
            half_cheetah_seconds,
            partial(peer_seconds, f"sbx {algo}"),
            less_is_better=True,
        )
        for algo in ("SAC", "CrossQ")
    ],
    "cloning": [updates("Cloning", "bc", "jax cloning", "--hidden 256 --layers 3 --batch 256")],
    "pixels": [
        updates("DQN", "dqn", "sb3", f"{network} --layers 1 --batch 32")
        for network in ("--pixels 16,32 --hidden 256", "--pixels 32,64 --hidden 512")
    ],
    "rejax": [pipeline("--hidden 64", "jax ppo --batch 1024")],
    "sample-factory": [pipeline("--hidden 64", FAST_FACTORY)],
    "pufferlib": [pipeline("--hidden 128 --layers 1", "pufferlib --steps 2000000")],
    "steps": replay(1, REVERB_STEPS),
    "slices": replay(32, REVERB_SLICES),
    "memory": [
        Row(
            "MiB for a whole CartPole run, against sample-factory",
            peak_mib,
            peer(f"{LEAN_FACTORY} --seconds 4", "tree_pss_mib"),
            less_is_better=True,
        )
    ],
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print("| Work | Ours | Peer | Ratio |\n|---|---|---|---|")
    for row in (row for group in arguments.only for row in GROUPS[group]):
        pairs = [(row.ours(seed), row.theirs(seed)) for seed in range(arguments.runs)]
        print(f"  {pairs}", file=sys.stderr)
        ours, theirs = map(statistics.median, zip(*pairs))
        ratio = theirs / ours if row.less_is_better else ours / theirs
        over = "Over " * isinstance(theirs, Capped)
        cells = [row.work, number(ours), over + number(theirs), over + number(ratio)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

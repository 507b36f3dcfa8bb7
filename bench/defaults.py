"""Trains the default and `bc` on other people's demonstrations, and plays both on unseen episodes.

Needs `pip install mujoco==3.3.0 gymnasium-robotics==1.4.2 gym-pusht 'pymunk<7'`.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

FIRST_SEED = 5000
ROBOTICS = "--env gym:gymnasium_robotics:"
DOOR = f"{ROBOTICS}AdroitHandDoorSparse-v1"
NO_FORCES = "--set env_kwargs.include_cfrc_ext_in_observation=False"

Rewards = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Row:
    file: str
    flags: str
    # This turns the rewards of one episode into its result.
    measure: Callable[[Rewards], float]
    minutes: int
    target: float | None
    seeds: int = 1
    episodes: int = 100
    # Results are given as a share of the demonstrations' own.
    is_relative: bool = False
    has_actions: bool = True
    # Only the default takes these flags.
    own_flags: str = ""


def locomotion(
    name: str, target: float | None, flags: str = "", has_actions: bool = True, minutes: int = 15
) -> Row:
    flags = f"--env gym:{name}-v5 {flags}"
    return Row(f"{name}-opolo.npz", flags, np.sum, minutes, target, 1, 20, True, has_actions)


def ends_at_goal(rewards: Rewards) -> float:
    return float(rewards[-1] == 0)


def is_paid(rewards: Rewards) -> float:
    return float(rewards.max() > 0)


ROWS = {
    "fetch": Row(
        "FetchPickAndPlace-v4.npz", f"{ROBOTICS}FetchPickAndPlace-v4", ends_at_goal, 10, 0.9, 3
    ),
    "pusht": Row("pusht-human.npz", "--env gym:gym_pusht:gym_pusht/PushT-v0", np.max, 10, 0.9, 3),
    "door": Row("adroit-door-human.npz", DOOR, is_paid, 15, 0.4, 3),
    "door-reward": Row(
        "adroit-door-human.npz",
        DOOR,
        is_paid,
        15,
        0.9,
        own_flags="--set imitation.env_reward_weight=1",
    ),
    "hopper": locomotion("Hopper", 0.95),
    "cheetah": locomotion("HalfCheetah", 0.9),
    "ant": locomotion("Ant", 0.9, NO_FORCES),
    "hopper-no-actions": locomotion("Hopper", 0.85, has_actions=False),
    "cheetah-no-actions": locomotion("HalfCheetah", 0.85, has_actions=False),
    "humanoid": locomotion("Humanoid", None, NO_FORCES, minutes=30),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("data", type=Path, help="a folder with the .npz files, at any depth")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, help="in place of each row's own")
    parser.add_argument("--only", choices=["default", "bc"], help="leave the other out")
    parser.add_argument("--keep", type=Path, help="keep the runs in this folder")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.rows:
            row = ROWS[name]
            demos = next(options.data.rglob(row.file), None)
            if demos is None:
                parser.error(f"{options.data} holds no {row.file}")
            print(f"{name}: at least {row.target} within {row.minutes} minutes", flush=True)
            scale = results(demos, row).mean() if row.is_relative else 1.0
            methods = {"default": row.own_flags.split(), "bc": ["--algo", "bc"]}
            if not row.has_actions:
                demos = without_actions(demos, folder)
                del methods["bc"]
            for seed in options.seeds or range(row.seeds):
                for method in (method for method in methods if options.only in (None, method)):
                    run = folder / f"{name}-{method}-{seed}"
                    settings = [*row.flags.split(), *methods[method], "--seed", seed, *flags]
                    result = trial(run, demos, settings, row, scale)
                    print(f"  seed {seed}, {method}: {result}", flush=True)


def trial(run: Path, demos: Path, settings: list[Any], row: Row, scale: float) -> str:
    started = time.monotonic()
    report = understudy("train", "--demos", demos, "--out", run, *settings)
    minutes = (time.monotonic() - started) / 60
    played = run / "played.npz"
    understudy("record", run, "--episodes", row.episodes, "--seed", FIRST_SEED, "--out", played)
    each = results(played, row) / scale
    error = each.std(ddof=1) / np.sqrt(len(each))
    is_clone = report.get("selection", {}).get("kept_is_clone")
    note = ", which kept its clone" if is_clone else ""
    return f"{each.mean():.3f} ± {error:.3f} after {minutes:.1f} minutes{note}"


def results(path: Path, row: Row) -> Rewards:
    with np.load(path) as data:
        ends = np.flatnonzero(data["terminations"] | data["truncations"])[:-1] + 1
        return np.array([row.measure(rewards) for rewards in np.split(data["rewards"], ends)])


def without_actions(path: Path, folder: Path) -> Path:
    copy = folder / f"no-actions-{path.name}"
    with np.load(path) as data:
        np.savez(copy, **{name: data[name] for name in data if name != "actions"})
    return copy


def understudy(*arguments: Any) -> dict[str, Any]:
    command = ["understudy", *map(str, arguments), "--json", "--log", "warn"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    report: dict[str, Any] = json.loads(output.splitlines()[-1])
    return report


if __name__ == "__main__":
    main()

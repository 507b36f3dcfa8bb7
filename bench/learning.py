"""Trains each named case to its target, and plays the result on episodes that it was not judged on.

Run it from the root, with `understudy` on the PATH and envs/tests/fixtures in PYTHONPATH.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from typing import Any

KITCHEN = "--set network.inputs=features --env Overcooked/"
PATIENT = "--set actor.shaping_steps=1e7"
# A case's target, its time limit in seconds, and its flags. A run's own folder is {folder}.
CASES: dict[str, tuple[float, int, str]] = {
    "vtrace-pole": (475, 300, "--env CartPole-v1 --algo vtrace"),
    "vtrace-swing": (-200, 300, "--env Pendulum-v1 --algo vtrace"),
    "recall-lstm": (1, 60, "--env gym:toys:Recall-v0 --algo vtrace --set network.lstm_width=32"),
    "recall-plain": (1, 5, "--env gym:toys:Recall-v0 --algo vtrace"),
    "beacon": (25, 300, "--env MoveToBeacon"),
    "shards": (58, 1200, "--env CollectMineralShards"),
    "roaches": (75, 1200, "--env DefeatRoaches"),
    "beacon-imitation": (
        22.5,
        300,
        "--env MoveToBeacon --demos {folder}/beacon.npz"
        " --set imitation.discriminator=previous-action",
    ),
    "beacon-gail": (22.5, 300, "examples/beacon.toml --demos {folder}/beacon.npz"),
    "beacon-bc": (22.5, 300, "--env MoveToBeacon --demos {folder}/beacon.npz --algo bc"),
    "cramped_room": (210, 300, f"{KITCHEN}cramped_room"),
    "asymmetric_advantages": (180, 900, f"{KITCHEN}asymmetric_advantages"),
    "coordination_ring": (200, 900, f"{KITCHEN}coordination_ring"),
    "forced_coordination": (160, 900, "--env Overcooked/forced_coordination"),
    "counter_circuit": (
        130,
        900,
        f"{KITCHEN}counter_circuit {PATIENT} --set vtrace.entropy_weight=0.1",
    ),
    "pursuit": (
        float("inf"),
        40,
        "--env pettingzoo:pettingzoo.sisl.pursuit_v6 --set env_kwargs.max_cycles=100"
        " --set actor.envs=4 --set evaluation.episodes=2",
    ),
    "tic-tac-toe": (0, 180, "--env TicTacToe --set evaluation.episodes=1000"),
    "muzero-pole": (475, 180, "--env CartPole-v1 --algo muzero"),
    "breakout": (18, 900, "examples/breakout.toml --set evaluation.episodes=50"),
}
EPISODES = {"pursuit": 10, "tic-tac-toe": 200}
UNSEEN = "--seed 5000"


def understudy(line: str) -> Any:
    command = ["understudy", *line.split(), "--json", "--log=warn"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def run(case: str, seed: int, folder: str) -> str:
    (target, seconds, flags), out = CASES[case], f"{folder}/{case}-{seed}"
    # A limit of steps in a config would end the run sooner.
    limits = f"--time {seconds} --steps 1e12" + f" --stop-at-return {target}" * (target < 1e9)
    trained = understudy(f"train {flags.format(folder=folder)} {limits} --seed {seed} --out {out}")
    judge = f"eval {out} --episodes {EPISODES.get(case, 100)} {UNSEEN}"
    played = understudy(judge)
    report = f"{played['mean_return']:.2f} after {trained['seconds']:.1f} s"
    if "losses" in played:
        wins = understudy(f"{judge} --opponent random")["wins"]
        report += f"; {played['losses']} losses, and {wins} wins against random play"
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if any("beacon.npz" in CASES[case][2] for case in arguments.cases):
            understudy(f"record --env MoveToBeacon --episodes 50 --out {folder}/beacon.npz")
        for case in arguments.cases:
            for seed in range(arguments.seeds):
                print(f"{case}, seed {seed}: {run(case, seed, folder)}", flush=True)


if __name__ == "__main__":
    main()

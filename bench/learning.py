"""Trains each case to its target, and plays the result on episodes that it was not judged on.

It fails if a run is still short of its target at its time limit. Run it from the root, with
`understudy` on the PATH.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

SCORES = json.loads((Path(__file__).parents[1] / "examples/demos/scores.json").read_text())
KITCHEN = "--set network.inputs=features --env Overcooked/"
BEACON = "--env MoveToBeacon --demos {folder}/beacon.npz"
RECALL = "--env gym:toys:Recall-v0 --algo vtrace"
PURSUIT = "--env pettingzoo:pettingzoo.sisl.pursuit_v6 " + " ".join(
    f"--set env_kwargs.{setting}"
    for setting in (
        *("x_size=8", "y_size=8", "obs_range=5", "max_cycles=100"),
        *("n_pursuers=2", "n_evaders=4", "surround=false", "n_catch=1"),
    )
)


class Case(NamedTuple):
    target: float | None
    seconds: int
    # {folder} stands for the one that holds the runs.
    flags: str


def imitate(env: str, algo: str) -> Case:
    floor, expert = SCORES[env]["random"], SCORES[env]["expert"]
    flags = f"--env {env} --algo {algo} --demos examples/demos/{env}.npz"
    return Case(floor + 0.95 * (expert - floor), 120, flags)


QUICK = {
    "dqn-pole": Case(475, 120, "--env CartPole-v1"),
    "soft-q-pole": Case(475, 120, "--env CartPole-v1 --algo soft-q"),
    "vtrace-pole": Case(475, 120, "--env CartPole-v1 --algo vtrace"),
    "muzero-pole": Case(475, 180, "--env CartPole-v1 --algo muzero"),
    "sac-swing": Case(-200, 120, "--env Pendulum-v1"),
    "ddpg-swing": Case(-200, 120, "--env Pendulum-v1 --algo ddpg"),
    "vtrace-swing": Case(-200, 120, "--env Pendulum-v1 --algo vtrace"),
    "imitate-pole": imitate("CartPole-v1", "dqn"),
    "imitate-swing": imitate("Pendulum-v1", "sac"),
    "imitate-acrobot": imitate("Acrobot-v1", "dqn"),
    "imitate-car": imitate("MountainCar-v0", "dqn"),
    "clone-swing": imitate("Pendulum-v1", "bc"),
    "vtrace-imitate-swing": imitate("Pendulum-v1", "vtrace"),
    "muzero-imitate-pole": imitate("CartPole-v1", "muzero"),
    "recall-lstm": Case(1, 60, f"{RECALL} --set network.lstm_width=32"),
    "beacon": Case(25, 300, "--env MoveToBeacon"),
    "cramped_room": Case(210, 300, f"{KITCHEN}cramped_room"),
    "tic-tac-toe": Case(0, 180, "--env TicTacToe --set evaluation.episodes=1000"),
}
CASES = QUICK | {
    "recall-plain": Case(None, 5, RECALL),
    "shards": Case(58, 1200, "--env CollectMineralShards"),
    "roaches": Case(75, 1200, "--env DefeatRoaches"),
    "beacon-imitation": Case(22.5, 300, f"{BEACON} --set imitation.discriminator=previous-action"),
    "beacon-gail": Case(22.5, 300, f"examples/beacon.toml {BEACON}"),
    "beacon-bc": Case(22.5, 300, f"{BEACON} --algo bc"),
    "asymmetric_advantages": Case(180, 900, f"{KITCHEN}asymmetric_advantages"),
    "coordination_ring": Case(200, 900, f"{KITCHEN}coordination_ring"),
    "forced_coordination": Case(160, 900, "--env Overcooked/forced_coordination"),
    "counter_circuit": Case(
        130,
        900,
        f"{KITCHEN}counter_circuit --set actor.shaping_steps=1e7 --set vtrace.entropy_weight=0.1",
    ),
    "pursuit": Case(7, 120, f"{PURSUIT} --algo dqn --set actor.envs=4"),
    "breakout": Case(18, 900, "examples/breakout.toml --set evaluation.episodes=50"),
    "connect-four": Case(0.7, 1800, "examples/connect-four.toml --set evaluation.episodes=500"),
}
EPISODES = {"tic-tac-toe": 200, "connect-four": 200}
OPPONENTS = {"tic-tac-toe": ("perfect", "random"), "connect-four": ("depth-2", "depth-4")}
UNSEEN = "--seed 5000"


def understudy(line: str) -> Any:
    command = ["understudy", *line.split(), "--json", "--log=warn"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def run(case: str, seed: int, folder: str) -> bool:
    (target, seconds, flags), out = CASES[case], f"{folder}/{case}-{seed}"
    # A limit of steps in a config would end the run sooner.
    limits = f"--time {seconds} --steps 1e12" + f" --stop-at-return {target}" * (target is not None)
    trained = understudy(f"train {flags.format(folder=folder)} {limits} --seed {seed} --out {out}")
    judge = f"eval {out} --episodes {EPISODES.get(case, 100)} {UNSEEN}"
    report = f"{understudy(judge)['mean_return']:.2f} after {trained['seconds']:.1f} s"
    for opponent in OPPONENTS.get(case, ()):
        played = understudy(f"{judge} --opponent {opponent}")
        report += "; {wins} won, {draws} drawn, {losses} lost against ".format(**played) + opponent
    holds = target is None or trained["stopped_by"] == "return"
    print(f"{case}, seed {seed}: {report}" + ", SHORT OF ITS TARGET" * (not holds), flush=True)
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=QUICK)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = "envs/tests/fixtures"
    with tempfile.TemporaryDirectory() as folder:
        if any("beacon.npz" in CASES[case].flags for case in arguments.cases):
            understudy(f"record --env MoveToBeacon --episodes 50 --out {folder}/beacon.npz")
        seeds = range(arguments.seeds)
        held = [run(case, seed, folder) for case in arguments.cases for seed in seeds]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()

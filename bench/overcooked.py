"""Holds our Overcooked to the human trials, and both encodings to the reference package.

Takes the unpacked source distribution of overcooked-ai 1.1.0. Needs pandas, scipy and tqdm.
"""

from __future__ import annotations

import argparse
import ast
import importlib
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "examples/overcooked"))
from convert import read_trials, record

FACINGS = [[0, -1], [0, 1], [1, 0], [-1, 0]]
COOKING_STEPS = 20
# The trials paid 5 a soup.
REWARD_SCALE = 4
SAMPLE_EVERY = 50


def items(state: dict[str, Any]) -> list[dict[str, Any]]:
    held = [cook["held_object"] for cook in state["players"] if cook.get("held_object")]
    return [*state["objects"].values(), *held]


def changing_planes(state: dict[str, Any], like: Any) -> Any:
    """Seat 0's planes for a trial's state, without those of the layout and the clock."""
    planes = np.zeros_like(like)
    for seat, cook in enumerate(state["players"]):
        planes[(*cook["position"], [seat, 2 + 4 * seat + FACINGS.index(cook["orientation"])])] = 1
    for item in items(state):
        cell = planes[tuple(item["position"])]
        if item["name"] != "soup":
            cell[22 if item["name"] == "dish" else 23] = 1
        elif item["state"][1] < 3:
            cell[16] = item["state"][1]
        else:
            left = max(0, COOKING_STEPS - item["state"][2])
            cell[[18, 20, 21]] = 3, left, left == 0
    return planes


class Reference:
    def __init__(self, layout: str) -> None:
        self.module = importlib.import_module("overcooked_ai_py.mdp.overcooked_mdp")
        planners = importlib.import_module("overcooked_ai_py.planning.planners")
        name = layout.replace("counter_circuit", "counter_circuit_o_1order")
        self.world = self.module.OvercookedGridworld.from_layout_name(name)
        self.planner = MagicMock(motion_planner=planners.MotionPlanner(self.world))

    def item(self, item: dict[str, Any] | None) -> Any:
        if item is None:
            return None
        place = tuple(item["position"])
        if item["name"] != "soup":
            return self.module.ObjectState(item["name"], place)
        _, onions, timer = item["state"]
        tick = min(timer, COOKING_STEPS) if onions == 3 else -1
        return self.module.SoupState.get_soup(place, onions, 0, cooking_tick=tick)

    def encodings(self, state: dict[str, Any], step: int, horizon: int) -> tuple[Any, Any]:
        cooks = [
            self.module.PlayerState(
                tuple(cook["position"]),
                tuple(cook["orientation"]),
                self.item(cook.get("held_object")),
            )
            for cook in state["players"]
        ]
        lying = {tuple(item["position"]): self.item(item) for item in state["objects"].values()}
        built = self.module.OvercookedState(cooks, lying, timestep=step)
        return (
            self.world.lossless_state_encoding(built, horizon),
            self.world.featurize_state(built, self.planner),
        )


def check(layout: str, trials: list[Any]) -> tuple[int, int]:
    """The numbers of transitions and of sampled states, all of which must match."""
    with tempfile.TemporaryDirectory() as folder:
        record(layout, trials, Path(folder, "trials.npz"))
        ours = dict(np.load(Path(folder, "trials.npz")))
    planes, features = ours["next_observations/planes"], ours["next_observations/features"]
    reference, horizon = Reference(layout), max(map(len, trials))
    changing, first, sampled = np.r_[0:10, 16:25], 0, 0
    for trial in trials:
        for step, (text, reward) in enumerate(zip(trial.next_state, trial.reward)):
            state, rows = ast.literal_eval(text), [first + step, first + len(trial) + step]
            where = f"{layout}, row {rows[0]}"
            expected = changing_planes(state, planes[0])
            assert (planes[rows[0]] == expected)[..., changing].all(), where
            assert (ours["rewards"][rows] == REWARD_SCALE * reward).all(), where
            if step % SAMPLE_EVERY == 0:
                their_planes, their_features = reference.encodings(state, step + 1, horizon)
                np.testing.assert_array_equal(planes[rows], their_planes, where)
                np.testing.assert_array_equal(features[rows], their_features, where)
                sampled += 1
        first += 2 * len(trial)
    return first // 2, sampled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    source = parser.parse_args().package / "src"
    sys.path.append(str(source))
    # The package predates NumPy 2, and imports Gym only to register itself.
    vars(np).update(Inf=np.inf, int=int)
    sys.modules.update(dict.fromkeys(["gym", "gym.envs.registration"], MagicMock()))
    files = sorted(source.glob("overcooked_ai_py/data/human_data/clean_*_trials.pickle"))
    counts = [check(*each) for file in files for each in read_trials(file).items()]
    transitions, sampled = np.sum(counts, axis=0)
    print(f"{transitions} transitions match, and both encodings of {sampled} states")


if __name__ == "__main__":
    main()

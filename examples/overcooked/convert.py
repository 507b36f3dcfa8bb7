"""Turns the human Overcooked trials of Carroll et al. (2019) into demonstrations.

A trial starts from a known state, so its actions are enough: `understudy record --actions` plays
them again. Needs pandas, and `understudy` on the PATH.
"""

from __future__ import annotations

import argparse
import ast
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas

ACTIONS: list[Any] = [[0, -1], [0, 1], [1, 0], [-1, 0], [0, 0], "INTERACT"]
# Two layouts go by older names in the trials.
LAYOUTS = {"random0": "forced_coordination", "random3": "counter_circuit"}


def read_trials(path: Path) -> dict[str, list[Any]]:
    """For each layout, a table of steps for each trial. Only open a pickle that you trust."""
    layouts: dict[str, list[Any]] = {}
    for (name, _), trial in pandas.read_pickle(path).groupby(["layout_name", "workerid_num"]):
        layouts.setdefault(LAYOUTS.get(name, name), []).append(trial.sort_values("cur_gameloop"))
    return layouts


def record(layout: str, trials: list[Any], out: Path) -> None:
    """Writes an episode for each seat of each trial."""
    starts = [cook["position"] for cook in ast.literal_eval(trials[0].state.iloc[0])["players"]]
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as log:
        for trial in trials:
            steps = map(ast.literal_eval, trial.joint_action)
            print(json.dumps([[ACTIONS.index(each) for each in step] for step in steps]), file=log)
        log.flush()
        flags = [
            f"--env=Overcooked/{layout}",
            f"--set=env_kwargs.starts={json.dumps(starts)}",
            f"--set=env_kwargs.max_episode_steps={max(map(len, trials))}",
            f"--actions={log.name}",
            f"--out={out}",
        ]
        subprocess.run(["understudy", "record", *flags], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=Path, help="clean_train_trials.pickle or the test file")
    parser.add_argument("folder", type=Path, help="gets LAYOUT.npz for each layout")
    arguments = parser.parse_args()
    if not arguments.trials.is_file():
        parser.error(f"{arguments.trials} is no file; docs/overcooked.md says where to get it")
    for layout, trials in read_trials(arguments.trials).items():
        out = arguments.folder / f"{layout}.npz"
        record(layout, trials, out)
        print(f"{out}: {len(trials)} trials, {sum(map(len, trials))} joint steps")


if __name__ == "__main__":
    main()

"""Imitates ten episodes of the gamepad example, and scores the policies on unseen episodes."""

from __future__ import annotations

import os
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
from defaults import FIRST_SEED, understudy

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/gamepad"
ENV = ["--env", "gym:gamepad:Gamepad-v0"]
EPISODES = 100
UNSEEN = ["--episodes", EPISODES, "--seed", FIRST_SEED]


def main() -> None:
    os.environ["PYTHONPATH"] = str(EXAMPLE)
    record = runpy.run_path(str(EXAMPLE / "gamepad.py"))["record"]
    with tempfile.TemporaryDirectory() as scratch:
        demos, played = Path(scratch, "demos.npz"), Path(scratch, "played.npz")
        record(demos, 10, 0)
        record(played, EPISODES, FIRST_SEED)
        player = np.load(played)["rewards"].sum() / EPISODES
        random = understudy("record", *ENV, "--policy", "random", *UNSEEN, "--out", played)
        floor = random["mean_return"]
        print(f"The player returns {player:.2f}, and random play {floor:.2f}")
        for method, flags in {"bc": ["--algo", "bc"], "default": []}.items():
            for seed in range(3):
                run = Path(scratch, f"{method}-{seed}")
                started = time.monotonic()
                understudy("train", *ENV, "--demos", demos, "--out", run, "--seed", seed, *flags)
                seconds = time.monotonic() - started
                score = (understudy("eval", run, *UNSEEN)["mean_return"] - floor) / (player - floor)
                print(f"{method}, seed {seed}: {score:.3f} after {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()

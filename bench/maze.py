"""Clones the maze solver, and counts the unseen mazes that the clone solves. Needs NumPy.

Arguments that it does not know go to `understudy train`.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--binary", default=str(ROOT / "target/release/understudy"))
    options, train_flags = parser.parse_known_args()

    def understudy(*arguments: object) -> None:
        subprocess.run([options.binary, *map(str, arguments)], check=True)

    with tempfile.TemporaryDirectory() as folder:
        shown, played, run = (Path(folder, name) for name in ["shown.npz", "played.npz", "run"])
        solver = ["--env=Maze", "--policy=solver", "--episodes=50000", "--seed=10000"]
        understudy("record", *solver, "--out", shown)
        config = ROOT / "examples/maze.toml"
        understudy("train", config, "--demos", shown, "--out", run, *train_flags)
        understudy("record", run, "--episodes=2000", "--seed=1000000", "--out", played)

        # A step in the middle of a recording shows a layout, a start and a goal too.
        seen = {picture.tobytes() for picture in np.load(shown)["observations"]}
        steps = dict(np.load(played))
    ends = np.flatnonzero(steps["terminations"] | steps["truncations"])
    starts = steps["observations"][np.r_[0, ends[:-1] + 1]]
    unseen = np.array([picture.tobytes() not in seen for picture in starts])
    solved = steps["terminations"][ends][unseen]
    print(f"solved {solved.sum()} of {unseen.sum()} unseen mazes: {solved.mean():.1%}")


if __name__ == "__main__":
    main()

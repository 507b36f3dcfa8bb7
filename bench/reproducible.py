"""Repeats `train --reproducible`, half of the time beside a busy core, and compares the results."""

import argparse
import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

DEMOS = Path(__file__).parent.parent / "examples/demos"
PENDULUM = ["--env=Pendulum-v1", f"--demos={DEMOS}/Pendulum-v1.npz"]
RUNS = {
    "gail-sac": [*PENDULUM, "--algo=sac", "--steps=100000"],
    "dqn": ["--env=CartPole-v1", "--algo=dqn", "--steps=100000"],
    "vtrace": ["--env=CartPole-v1", "--algo=vtrace", "--steps=1000000"],
    "bc": [*PENDULUM, "--algo=bc"],
}
POLICIES = ["policy", "best", "kept"]


def train(flags: list[str], beside_busy_core: bool = False) -> tuple[str, float]:
    """One checksum of the run's policy files, and its updates a second."""
    with tempfile.TemporaryDirectory() as out, ExitStack() as stack:
        if beside_busy_core:
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: 0"]))
            stack.callback(busy.kill)
        command = ["understudy", "train", *flags, f"--out={out}", "--json", "--log=error"]
        result = json.loads(subprocess.check_output(command))
        files = [Path(out, f"{name}.safetensors") for name in POLICIES]
        contents = b"".join(file.read_bytes() for file in files if file.exists())
        return hashlib.sha256(contents).hexdigest(), result["updates"] / result["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--rounds", type=int, default=5, help="each has two reproducible runs")
    arguments = parser.parse_args()
    for name in arguments.runs:
        checksums = set()
        ratios = []
        for _ in range(arguments.rounds):
            _, ordinary_rate = train(RUNS[name])
            checksum, rate = train([*RUNS[name], "--reproducible"])
            loaded_checksum, _ = train([*RUNS[name], "--reproducible"], beside_busy_core=True)
            checksums |= {checksum, loaded_checksum}
            ratios.append(rate / ordinary_rate)
        share = round(statistics.median(ratios), 2)
        print(json.dumps({"run": name, "checksums": len(checksums), "rate": share}), flush=True)


if __name__ == "__main__":
    main()

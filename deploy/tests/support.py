"""Running commands and waiting for their effects."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/understudy"
# Only a hang takes this long, even on a slow machine.
PATIENCE = 300


def run(*words, check=True, text=True, **options):
    words = [str(word) for word in words]
    done = subprocess.run(
        words, check=False, capture_output=True, text=text, timeout=PATIENCE, **options
    )
    assert not (check and done.returncode), f"{done.args}\n{done.stdout}\n{done.stderr}"
    return done


def docker(*words, **options):
    return run("docker", *words, **options).stdout.strip()


def tool(name):
    path = shutil.which(name)
    assert path, f"{name} is not on PATH; .ci/run installs it"
    return Path(path)


def wait_for(what, look):
    """The first true value that `look` returns."""
    deadline = time.monotonic() + PATIENCE
    while not (seen := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return seen


def events(folder, kind):
    """The records of one kind in a run's metrics.jsonl, less a line that is being written."""
    file = folder / "metrics.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [record for record in map(json.loads, lines) if record["event"] == kind]


def damage_checkpoints(folder):
    files = list(folder.glob("*checkpoint*"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:100])


def without_settings():
    """The environment, less a developer's own variables, which must not steer the tests."""
    steering = ("UNDERSTUDY_", "COMPOSE_", "SLURM_", "SBATCH_")
    return {name: value for name, value in os.environ.items() if not name.startswith(steering)}

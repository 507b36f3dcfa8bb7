"""Running commands and waiting for their effects."""

import os
import shutil
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/understudy"
# Only a hang takes this long, even on a slow machine.
PATIENCE = 300


def run(*words, check=True, **options):
    words = [str(word) for word in words]
    done = subprocess.run(
        words, check=False, capture_output=True, text=True, timeout=PATIENCE, **options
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

"""Runs a scheduler in namespaces of its own, apart from the machine's network and processes."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import ROOT, run, wait_for, without_settings

NAMESPACES = ["--mount", "--net", "--pid", "--uts"]


@contextmanager
def sandbox(script, folder, *arguments, **variables):
    """Starts a script that makes the file `ready`, and yields a `run` for commands beside it."""
    start = ["setpriv", "--pdeathsig=KILL", "unshare", *NAMESPACES, "--mount-proc", "--kill-child"]
    start += [ROOT / "deploy/tests" / script, folder, *arguments]
    env = without_settings() | variables
    log = folder / "cluster.log"
    with (
        log.open("w") as output,
        subprocess.Popen(start, stdout=output, stderr=output, env=env) as outer,
    ):
        try:
            wait_for(script, lambda: (folder / "ready").exists() or outer.poll() is not None)
            assert outer.poll() is None, log.read_text()
            first = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
            enter = ["nsenter", f"--target={first}", *NAMESPACES, "env", f"--chdir={folder}"]
            yield lambda *words, **options: run(*enter, *words, env=env, **options)
        finally:
            outer.kill()

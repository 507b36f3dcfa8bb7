"""The repository's Compose file under a project name of its own."""

import json
import os
import secrets

from support import ROOT, docker, run, wait_for, without_settings

ROLES = ["replay", "learner", "actor"]


class Project:
    def __init__(self, *overrides, **variables):
        self.name = f"understudy-test-{secrets.token_hex(4)}"
        self.files = [ROOT / "docker-compose.yml"]
        self.files += [ROOT / f"deploy/compose/{name}.yml" for name in overrides]
        self.variables = variables

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # pytest shows this when a test fails.
        print(self.compose("logs", "--tail=40", check=False).stdout)
        self.compose("--profile=monitoring", "down", "--volumes", "--timeout=0")

    def compose(self, *words, check=True, **options):
        flags = [f"--project-name={self.name}", f"--env-file={os.devnull}"]
        flags += [f"--file={file}" for file in self.files]
        env = without_settings() | self.variables
        return run("docker", "compose", *flags, *words, check=check, env=env, **options)

    def model(self):
        """The files, merged and filled in."""
        return json.loads(self.compose("--profile=monitoring", "config", "--format=json").stdout)

    def containers(self, *services):
        ids = self.compose("ps", "--all", "--quiet", *services).stdout.split()
        return json.loads(docker("inspect", *ids)) if ids else []

    def address(self, service, port):
        """Where the host reaches a published port."""
        return self.compose("port", service, port).stdout.strip()

    def wait_for_status(self, what, holds):
        def look():
            ask = ["exec", "-T", "replay", "understudy", "status", "--json"]
            answer = self.compose(*ask, check=False)
            status = answer.returncode == 0 and json.loads(answer.stdout.splitlines()[-1])
            return status and holds(status) and status

        return wait_for(what, look)

    def wait_for_clean_exit(self):
        """Every container ends with 0, and none needed a restart."""
        wait_for(
            "the end", lambda: all(c["State"]["Status"] == "exited" for c in self.containers())
        )
        ends = {c["Name"]: (c["State"]["ExitCode"], c["RestartCount"]) for c in self.containers()}
        assert set(ends.values()) == {(0, 0)}, ends

    def copy_runs(self, folder):
        """Fetches the results as the manual does."""
        folder.mkdir()
        # The pipe ignores this exit code, which is 1 if a live run changes a file meanwhile.
        archive = self.compose("run", "--rm", "-T", "results", text=False, check=False).stdout
        run("tar", "-xf", "-", input=archive, text=False, cwd=folder)
        return folder / "results"

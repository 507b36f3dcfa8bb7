"""The sbatch script on a real Slurm with two nodes. Jobs belong to an ordinary user."""

import json
import re
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from sandbox import sandbox
from support import BINARY, ROOT, events, tool, wait_for
from task import Task

AS_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


class Job:
    def __init__(self, slurm, home, *options, flags=()):
        self.slurm = slurm
        self.folder = Path(tempfile.mkdtemp(prefix="my job ", dir=home))
        shutil.chown(self.folder, "nobody")
        self.task = Task(self.folder)
        self.private = self.folder / "run.slurm"
        submit = [*AS_USER, "env", f"--chdir={self.folder}", "sbatch", "--parsable", "--output=log"]
        submit += ["--nodes=2", "--ntasks-per-node=2", *options, home / "train.sbatch"]
        self.id = slurm(*submit, "run", self.task.config.name, *flags).stdout.strip()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.slurm("scancel", self.id, check=False)
        # pytest shows this when a test fails.
        for file in [*self.folder.glob("log"), *self.private.glob("*.log")]:
            print(file.name, file.read_text(), sep="\n")

    def field(self, name):
        fields = self.slurm("scontrol", "show", "job", self.id).stdout
        return re.search(rf"\s{name}=(\S+)", fields)[1]

    def wait_for_end(self):
        under_way = ["PENDING", "RUNNING", "COMPLETING"]
        wait_for("the job to end", lambda: self.field("JobState") not in under_way)
        return self.field("JobState")

    def last_line(self):
        return (self.folder / "log").read_text().splitlines()[-1]

    def status(self, *flags):
        address = f"node1:{20000 + int(self.id)}"
        token = f"UNDERSTUDY_TOKEN_FILE={self.private}/watcher-token"
        ask = ["env", token, BINARY, "status", "--json", "--replay", address, *flags]
        return self.slurm(*ask, check=False)

    def wait_until_two_push(self):
        def look():
            answer = self.status("--tls")
            rows = json.loads(answer.stdout)["actor_rows"] if answer.returncode == 0 else []
            pushing = {row["id"] for row in rows if row["env_steps"]}
            return len(pushing) == 2 and pushing

        return wait_for("two actors to push", look)

    def newest(self, role):
        """The process of a role that started last, which is a child of one with --restart."""
        return self.slurm("pgrep", "--newest", "--full", f"^[^ ]*understudy {role} ").stdout.strip()


@pytest.fixture(scope="module")
def home():
    """A folder that the user can reach, unlike pytest's own."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        shutil.copy(BINARY, name)
        shutil.copy(ROOT / "deploy/slurm/train.sbatch", name)
        yield Path(name)


@pytest.fixture(scope="module")
def slurm(home):
    tool("slurmctld")
    variables = {"SLURM_CONF": f"{home}/slurm.conf", "UNDERSTUDY_BINARY": f"{home}/understudy"}
    with sandbox("slurm-cluster", home, **variables) as inside:
        yield inside


def pre_empt(slurm):
    slurm("srun", "--partition=urgent", "--nodes=2", "--exclusive", "true")


def test_a_run_reaches_its_target_through_a_killed_actor_and_pre_emption(slurm, home):
    with Job(slurm, home) as job:
        before = job.wait_until_two_push()
        assert "TLS" in job.status().stderr
        for file in [job.private, *job.private.glob("*token")]:
            assert stat.S_IMODE(file.stat().st_mode) & 0o077 == 0

        actor = job.newest("actor")
        assert "node2" in slurm("nsenter", f"--target={actor}", "--uts", "hostname").stdout
        variables = slurm("cat", f"/proc/{actor}/environ").stdout.split("\0")
        assert f"UNDERSTUDY_TOKEN_FILE={job.private}/actor-token" in variables
        slurm("kill", "-KILL", actor)
        wait_for("another actor", lambda: job.wait_until_two_push() != before)

        job.task.wait_for_updates()
        job.task.hurry()
        pre_empt(slurm)
        assert job.wait_for_end() == "COMPLETED"
        assert job.field("Restarts") == "1"
        assert json.loads(job.last_line())["stopped_by"] == "return"
        job.task.assert_resumed_and_learned()


def test_a_job_requeues_itself_when_warned_and_stays_cancelled(slurm, home):
    def saves():
        return [end["stopped_by"] for end in events(job.task.out, "end")]

    with Job(slurm, home, "--partition=graceful") as job:
        job.task.wait_for_updates()
        # The grace time is longer than the test's patience, so the job must leave by itself.
        pre_empt(slurm)
        job.task.wait_for_updates()
        assert (job.field("Restarts"), saves()) == ("1", ["signal"])

        # Slurm sends the same before the time limit.
        slurm("scancel", "--batch", "--signal=USR1", job.id)
        wait_for("a requeue", lambda: job.field("Restarts") == "2")
        job.task.wait_for_updates()
        slurm("scancel", job.id)
        assert job.wait_for_end() == "CANCELLED"
        assert (job.field("Restarts"), saves()) == ("2", ["signal"] * 3)


def test_a_lasting_failure_fails_the_job_with_its_cause(slurm, home):
    with Job(slurm, home, flags=["--set", "learner.discuont=0.9"]) as job:
        assert job.wait_for_end() == "FAILED"
        assert job.field("Restarts") == "0"
        assert "learner.discuont" in (job.folder / "log").read_text()

    with Job(slurm, home, "--export=ALL,UNDERSTUDY_PORT=80") as job:
        assert job.wait_for_end() == "FAILED"
        assert re.match("error: replay failed: .*:80", job.last_line())

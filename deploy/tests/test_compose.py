"""The life of a Compose cluster: one run from start to end, and what each later `up` does."""

import json
import os
import shutil
from contextlib import contextmanager

from project import ROLES, Project
from support import BINARY, ROOT, damage_checkpoints, docker, events, run, wait_for

# 95% of the way from a random policy's return to the demonstrations'.
TARGET = -209


def last_end(folder):
    return events(folder, "end")[-1]


def exit_codes(project, role):
    containers = project.containers(role)
    assert {container["State"]["Status"] for container in containers} == {"exited"}
    return {container["State"]["ExitCode"] for container in containers}


def last_error(project, role):
    log = project.compose("logs", "--no-log-prefix", role).stdout
    return [line for line in log.splitlines() if line.startswith("error:")][-1]


def kill_child(container):
    """Kills the process that does the role's work, as the kernel does when memory runs out."""
    parent = str(container["State"]["Pid"])
    run("pkill", "-KILL", "--parent", parent)


def run_id(folder):
    return json.loads((folder / "run.json").read_text())["id"]


def replay_address(project):
    (replay,) = project.containers("replay")
    (network,) = replay["NetworkSettings"]["Networks"].values()
    return network["IPAddress"]


@contextmanager
def address_taken(project):
    """A new container gets the lowest free address, which is the one that replay just left."""
    image = project.variables["BASE_IMAGE"]
    squatter = docker("run", "--detach", f"--network={project.name}_default", image, "sleep", "1h")
    try:
        yield
    finally:
        docker("rm", "--force", squatter)


def wait_until_all_push(project, count):
    def all_push(status):
        rows = status["actor_rows"]
        return status["actors"] == len(rows) == count and all(row["env_steps"] for row in rows)

    status = project.wait_for_status(f"{count} actors to push", all_push)
    assert len({row["id"] for row in status["actor_rows"]}) == count
    return project.wait_for_status(
        "progress", lambda now: all(now[key] > status[key] for key in ["env_steps", "updates"])
    )


def test_the_example_learns_while_actors_come_and_go_and_replay_moves(images, tmp_path):
    # Slow at first, so that all the disturbance comes before the policy is good.
    slow = "--set actor.step_delay_seconds=0.15 --set actor.slice_steps=8"
    slow += " --set imitation.cloning_weight=0"
    with Project(**images, UNDERSTUDY_FLAGS=slow) as project:
        project.compose("up", "--detach", "--scale", "actor=2")
        wait_until_all_push(project, 2)
        (learner,) = project.containers("learner")
        project.compose("up", "--detach", "--scale", "actor=5")
        wait_until_all_push(project, 5)
        project.compose("scale", "--no-deps", "actor=3")
        wait_until_all_push(project, 3)
        (undisturbed,) = project.containers("learner")
        assert undisturbed["State"]["StartedAt"] == learner["State"]["StartedAt"]

        kill_child(project.containers("actor")[0])
        kill_child(learner)
        wait_until_all_push(project, 3)

        old_address = replay_address(project)
        project.compose("rm", "--stop", "--force", "replay")
        with address_taken(project):
            project.compose("up", "--detach", "--no-deps", "replay")
            assert replay_address(project) != old_address
            disturbed = wait_until_all_push(project, 3)
        print("after the disturbance:", disturbed)

        def healthy():
            roles = project.containers(*ROLES)
            return all(role["State"]["Health"]["Status"] == "healthy" for role in roles)

        wait_for("health checks to pass", healthy)
        for role in project.containers(*ROLES):
            assert "\nUid:\t10001\t" in docker("exec", role["Id"], "cat", "/proc/1/status")
            assert not role["HostConfig"]["PortBindings"]
        token = project.compose("exec", "-T", "replay", "cat", "/secrets/token").stdout.strip()
        assert len(token) >= 16
        assert token not in project.compose("logs").stdout

        fast = f"--set actor.step_delay_seconds=0 --stop-at-return {TARGET} --steps 1000000"
        project.variables["UNDERSTUDY_FLAGS"] = fast
        project.compose("up", "--detach", "--no-deps", "learner")
        project.wait_for_clean_exit()
        assert token not in project.compose("logs").stdout + json.dumps(project.containers())
        project.compose("down")
        folder = project.copy_runs(tmp_path / "runs") / "examples-pendulum"

    end = last_end(folder)
    assert end["stopped_by"] == "return"
    assert end["updates"] > disturbed["updates"]
    assert json.loads(run(BINARY, "eval", folder, "--json").stdout)["mean_return"] >= TARGET
    assert list(folder.glob("tensorboard/*tfevents*"))


def test_later_ups_leave_a_finished_run_extend_it_or_start_another(images, tmp_path):
    def up(name, **variables):
        project.variables |= variables
        done = project.compose("up")
        project.wait_for_clean_exit()
        return done.stdout + done.stderr, project.copy_runs(tmp_path / name)

    with Project(**images) as project:
        _, runs = up("first", UNDERSTUDY_FLAGS="--steps 5000")
        first = runs / "examples-pendulum"
        assert last_end(first)["env_steps"] >= 5000

        output, runs = up("same")
        same = runs / first.name
        assert "already finished" in output
        assert last_end(same)["updates"] == last_end(first)["updates"]

        _, runs = up("higher", UNDERSTUDY_FLAGS="--steps 10000")
        higher = runs / first.name
        assert run_id(higher) == run_id(first)
        assert last_end(higher)["env_steps"] >= 10000

        # The user's own private files, with names that a shell would mangle.
        own = tmp_path / "my tasks"
        own.mkdir(mode=0o700)
        shutil.copy(ROOT / "examples/demos/CartPole-v1.npz", own / "mine.npz")
        (own / "pole; $(x).toml").write_text('env = "CartPole-v1"\ndemos = "mine.npz"\n')
        _, runs = up(
            "own",
            UNDERSTUDY_DIR=str(own),
            UNDERSTUDY_CONFIG="pole; $(x).toml",
            UNDERSTUDY_USER=f"{os.getuid()}:{os.getgid()}",
            UNDERSTUDY_FLAGS="--steps 5000",
        )
        other = runs / "my tasks-pole; $(x)"
        assert run_id(other) != run_id(first)
        assert last_end(other)["env_steps"] >= 5000
        assert (other / "policy.safetensors").exists()
        assert last_end(runs / first.name) == last_end(higher)


def test_a_bad_config_fails_up_and_starts_nothing(images):
    with Project(**images, UNDERSTUDY_FLAGS="--set learner.discuont=0.9") as project:
        failed = project.compose("up", check=False)
        assert failed.returncode != 0
        assert "learner.discuont" in failed.stdout + failed.stderr
        assert {role["State"]["Status"] for role in project.containers(*ROLES)} == {"created"}


def test_damaged_checkpoints_end_up_with_the_cause(images, tmp_path):
    own = {"UNDERSTUDY_RUNS": str(tmp_path), "UNDERSTUDY_USER": f"{os.getuid()}:{os.getgid()}"}
    flags = "--out run --set imitation.cloning_weight=0 --steps"
    with Project(**images, **own, UNDERSTUDY_FLAGS=f"{flags} 2000") as project:
        project.compose("up")
        damage_checkpoints(tmp_path / "run")
        project.variables["UNDERSTUDY_FLAGS"] = f"{flags} 4000"
        # The second time, replay has no snapshot and so has never heard of the run.
        for _ in range(2):
            output = project.compose("up", check=False).stderr
            cause = last_error(project, "learner")
            assert "checkpoint" in cause
            assert cause in output
            assert [exit_codes(project, role) for role in ROLES] == [{0}, {1}, {0}]
            project.compose("down", "--volumes")


def test_actors_that_must_fail_end_up_with_the_cause(images):
    # The image has no Vulkan driver.
    failing = {"UNDERSTUDY_ACTOR_FLAGS": "--device wgpu", "UNDERSTUDY_GIVE_UP_AFTER": "10"}
    with Project(
        **images, **failing, UNDERSTUDY_FLAGS="--set imitation.cloning_weight=0"
    ) as project:
        output = project.compose("up", check=False).stderr
        assert last_error(project, "actor") in output
        assert "wgpu" in last_error(project, "learner")
        assert [exit_codes(project, role) for role in ROLES] == [{0}, {1}, {1}]

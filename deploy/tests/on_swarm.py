"""The stack on a swarm of this one Docker engine. pytest runs this only if it is named."""

import json
import re
import secrets
import time
from pathlib import Path

import pytest
from support import BINARY, ROOT, damage_checkpoints, docker, run, wait_for, without_settings
from task import Task

STACK = f"understudy-test-{secrets.token_hex(4)}"


@pytest.fixture(scope="module")
def deploy(images, tmp_path_factory):
    def deploy(**variables):
        variables["UNDERSTUDY_FLAGS"] = "/runs/task.toml --out run"
        words = ["--resolve-image=never", "-c", ROOT / "deploy/swarm/stack.yml", STACK]
        docker("stack", "deploy", *words, env=without_settings() | images | variables)

    # This fails on an engine that is in a swarm already, which is then left alone.
    docker("swarm", "init", "--advertise-addr=127.0.0.1", "--listen-addr=127.0.0.1")
    try:
        file = tmp_path_factory.mktemp("swarm") / "token"
        actor_token = run(BINARY, "token", file, "--role=actor").stdout
        docker("secret", "create", "understudy-token", file)
        docker("secret", "create", "understudy-actor-token", "-", input=actor_token)
        labels = [f"--label-add=understudy.{n}=true" for n in ["learner", "replay-0", "replay-1"]]
        docker("node", "update", *labels, docker("node", "ls", "--quiet"))
        yield deploy
    finally:
        docker("swarm", "leave", "--force")
        wait_for("the containers to go", lambda: not docker("ps", "-aq", f"--filter=name={STACK}"))
        docker("volume", "rm", *docker("volume", "ls", "-q", f"--filter=name={STACK}").split())


@pytest.fixture(scope="module")
def task(deploy):
    volume = docker("volume", "create", f"{STACK}_runs")
    folder = Path(docker("volume", "inspect", "--format={{.Mountpoint}}", volume))
    folder.chmod(0o1777)
    return Task(folder)


def container(service):
    return wait_for(service, lambda: docker("ps", "-q", f"--filter=name={STACK}_{service}"))[:12]


def status(*variables):
    ask = ["exec", container("replay-0"), "env", *variables, "understudy", "status", "--json"]
    answer = docker(*ask, "--replay=replay-0:7450,replay-1:7450", check=False)
    return json.loads(answer) if answer else {}


def learners():
    """The states of the learner's tasks, newest first."""
    states = docker("service", "ps", "--format={{.CurrentState}}", f"{STACK}_learner")
    return [line.split()[0] for line in states.splitlines()]


def test_a_run_reaches_its_target_and_a_later_failure_ends(deploy, task):
    deploy()
    wait_for("eight actors", lambda: status().get("actors") == 8)
    assert not status("UNDERSTUDY_TLS=false")
    read = ["cat", "/run/secrets/understudy-token"]
    assert docker("exec", container("replay-0"), *read) not in docker(
        "exec", container("actor"), *read
    )
    docker("service", "scale", "--detach", f"{STACK}_actor=3")
    wait_for("three actors", lambda: status().get("actors") == 3)

    task.wait_for_updates()
    task.hurry()
    docker("stop", container("learner"))
    wait_for("the run to end", lambda: learners() == ["Complete", "Failed"])
    task.assert_resumed_and_learned()

    damage_checkpoints(task.out)
    docker("stack", "rm", STACK)
    wait_for("the stack to go", lambda: not docker("network", "ls", "-q", f"--filter=name={STACK}"))
    deploy(UNDERSTUDY_TLS="false")
    wait_for("the first try and three more", lambda: learners() == ["Failed"] * 4)
    log = run("docker", "service", "logs", "--raw", f"{STACK}_learner").stderr
    assert re.search("^error: .*checkpoint", log, re.MULTILINE), log
    wait_for("actors without TLS", lambda: status("UNDERSTUDY_TLS=false"))
    # Swarm would start another within 5 s.
    time.sleep(10)
    assert learners() == ["Failed"] * 4

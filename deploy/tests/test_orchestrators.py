"""The Swarm stack and the Kubernetes manifests, without their engines."""

import os

import kubernetes_validate
import pytest
import yaml
from support import BINARY, ROOT, docker, run, wait_for

KUBERNETES = ROOT / "deploy/kubernetes"


@pytest.fixture(scope="module")
def manifests():
    names = yaml.safe_load((KUBERNETES / "kustomization.yml").read_text())["resources"]
    return [item for name in names for item in yaml.safe_load_all((KUBERNETES / name).read_text())]


def assert_accepted(words):
    """The binary rejects an unknown flag or a bad value before it reaches --help."""
    words = words[words.index("understudy") + 1 :] if "understudy" in words else words
    assert "Usage" in run(BINARY, *words, "--help").stdout


@pytest.mark.parametrize("version", ["1.34", "1.37"])
def test_manifests_fit_the_schema(manifests, version):
    assert {"StatefulSet", "Deployment", "Job"} <= {item["kind"] for item in manifests}
    for item in manifests:
        kubernetes_validate.validate(item, version, strict=True)


def test_manifests_call_the_binary_rightly_and_name_every_shard(manifests):
    specs = {item["kind"]: item["spec"] for item in manifests}
    service, count = specs["StatefulSet"]["serviceName"], specs["StatefulSet"]["replicas"]
    shards = ",".join(f"replay-{index}.{service}:7450" for index in range(count))
    for kind in ["StatefulSet", "Deployment", "Job"]:
        (container,) = specs[kind]["template"]["spec"]["containers"]
        assert_accepted(container.get("command", []) + container["args"])
        assert kind == "StatefulSet" or container["args"][-1].removeprefix("--replay=") == shards


def test_the_stack_parses_and_names_every_shard():
    file = ROOT / "deploy/swarm/stack.yml"
    env = os.environ | {"UNDERSTUDY_IMAGE": "understudy", "UNDERSTUDY_FLAGS": ""}
    services = yaml.safe_load(docker("stack", "config", "-c", file, env=env))["services"]
    shards = ",".join(f"{name}:7450" for name in services if name.startswith("replay"))
    for name, service in services.items():
        words = service.get("entrypoint", []) + service["command"]
        assert_accepted(words)
        assert name.startswith("replay") or shards in words


def test_until_done_fails_when_stopped_and_otherwise_keeps_the_exit_code(images):
    start = ["run", "--network=none", "--entrypoint=until-done"]
    image = images["UNDERSTUDY_IMAGE"]
    for code in [0, 3]:
        ended = run("docker", *start, "--rm", image, "sh", "-c", f"exit {code}", check=False)
        assert ended.returncode == code

    learner = ["understudy", "learner", "/config/pendulum.toml", "--out=run", "--json"]
    container = docker(*start, "--detach", image, *learner)
    try:
        wait_for("the learner to start", lambda: run("docker", "logs", container).stderr)
        docker("stop", "-t", 60, container)
        assert docker("wait", container) == "143"
        assert '"stopped_by":"signal"' in docker("logs", container)
    finally:
        docker("rm", "--force", container)

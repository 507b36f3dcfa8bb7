"""The Swarm stack and the Kubernetes manifests, without their engines."""

import kubernetes_validate
import pytest
import yaml
from support import BINARY, ROOT, docker, run, wait_for, without_settings

KUBERNETES = ROOT / "deploy/kubernetes"
KUSTOMIZATION = yaml.safe_load((KUBERNETES / "kustomization.yml").read_text())


@pytest.fixture(scope="module")
def manifests():
    names = KUSTOMIZATION["resources"]
    return [item for name in names for item in yaml.safe_load_all((KUBERNETES / name).read_text())]


@pytest.fixture(scope="module")
def services():
    env = without_settings() | {"UNDERSTUDY_IMAGE": "understudy"}
    stack = docker("stack", "config", "-c", ROOT / "deploy/swarm/stack.yml", env=env)
    return yaml.safe_load(stack)["services"]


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


def test_manifests_use_tls_and_keep_the_full_token_from_actors(manifests):
    (settings,) = KUSTOMIZATION["configMapGenerator"]
    assert "UNDERSTUDY_TLS=true" in settings["literals"]
    specs = {item["kind"]: item["spec"] for item in manifests}
    for kind, token in [("StatefulSet", "token"), ("Job", "token"), ("Deployment", "actor-token")]:
        pod = specs[kind]["template"]["spec"]
        assert pod["containers"][0]["envFrom"] == [{"configMapRef": {"name": settings["name"]}}]
        secrets = [each["secret"]["secretName"] for each in pod["volumes"] if "secret" in each]
        assert secrets == [f"understudy-{token}"]


def test_the_stack_uses_tls_and_keeps_the_full_token_from_actors(services):
    for name, service in services.items():
        assert service["environment"]["UNDERSTUDY_TLS"] == "true"
        (secret,) = service["secrets"]
        assert (secret["source"] == "understudy-token") == (name != "actor")


def test_the_stack_calls_the_binary_rightly_and_names_every_shard(services):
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

"""Compose's overrides and monitoring profile."""

import json
import os
import secrets
import shlex
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml
from project import Project
from support import BINARY, ROOT, run, wait_for

GRAFANA = ROOT / "deploy/monitoring/grafana"
PANELS = json.loads((GRAFANA / "dashboards/understudy.json").read_text())["panels"]
TOKEN = secrets.token_hex(16)


@pytest.fixture(scope="module")
def cluster(images, tmp_path_factory):
    variables = {
        "UNDERSTUDY_FLAGS": "--out named --time 3600 --set actor.step_delay_seconds=0.01",
        "UNDERSTUDY_RUNS": str(tmp_path_factory.mktemp("runs")),
        "UNDERSTUDY_USER": f"{os.getuid()}:{os.getgid()}",
        "UNDERSTUDY_LISTEN": "127.0.0.1:0",
        "PROMETHEUS_PORT": "0",
    }
    with Project("open", **images, **variables) as project:
        # The volume holds a token already, as after an upgrade.
        write = f"echo {TOKEN} >/secrets/token && chmod 444 /secrets/token"
        project.compose("run", "--rm", "--entrypoint=sh", "token", "-c", write)
        project.compose("up", "--detach", "--scale", "actor=1", "learner", "prometheus")
        yield project


def test_a_run_can_be_named_and_written_to_the_host(cluster):
    policy = Path(cluster.variables["UNDERSTUDY_RUNS"]) / "named/policy.safetensors"
    wait_for("a policy", policy.exists)
    assert policy.stat().st_uid == os.getuid()


def test_actors_and_prometheus_hold_only_their_own_tokens(cluster, tmp_path):
    def readable(service):
        (container,) = cluster.containers(service)
        assert TOKEN not in json.dumps(container)
        volumes = [mount["Source"] for mount in container["Mounts"] if mount["Type"] == "volume"]
        return {file.read_text() for volume in volumes for file in Path(volume).glob("*token*")}

    file = tmp_path / "token"
    file.write_text(TOKEN)
    assert readable("replay") == readable("learner") == {f"{TOKEN}\n"}
    for service, role in [("actor", "actor"), ("prometheus", "watcher")]:
        token = run(BINARY, "token", file, "--role", role).stdout
        assert TOKEN not in token
        assert readable(service) == {token}


def test_results_can_be_fetched_during_a_run(cluster, tmp_path):
    wait_for(
        "a policy", Path(cluster.variables["UNDERSTUDY_RUNS"], "named/policy.safetensors").exists
    )
    run(BINARY, "eval", cluster.copy_runs(tmp_path / "copy") / "named", "--episodes=1")


def test_tls_can_be_turned_off_for_older_actors(images):
    with Project(
        "open", **images, UNDERSTUDY_LISTEN="127.0.0.1:0", UNDERSTUDY_TLS="false"
    ) as plain:
        plain.compose("up", "--detach")
        plain.wait_for_status("two actors", lambda status: status["actors"] == 2)
        token = plain.compose("exec", "-T", "replay", "cat", "/secrets/token").stdout
        address = plain.address("replay", 7450)
        run(BINARY, "status", "--replay", address, env={"UNDERSTUDY_TOKEN": token})


def test_the_join_line_adds_an_actor_from_outside(cluster, tmp_path):
    cluster.wait_for_status("the first actor", lambda status: status["actors"] == 1)
    address = cluster.address("replay", 7450)
    ask = ["exec", "-T", "replay", "understudy", "token", "/secrets/token", "--join", address]
    variable, program, *words = shlex.split(cluster.compose(*ask).stdout)
    name, token = variable.split("=", 1)
    assert program == "understudy"
    assert token not in cluster.compose("logs").stdout

    assert TOKEN not in token
    assert "--tls" in words

    def refusal(token, *words):
        refused = run(BINARY, *words, "--replay", address, env={name: token}, check=False)
        assert refused.returncode == 1
        return refused.stderr

    assert "TLS" in refusal(token, "status")
    assert "token" in refusal(secrets.token_hex(16), "status", "--tls")
    assert "token" in refusal(token, "learner", "--tls", "--env=CartPole-v1", "--out", tmp_path)

    with subprocess.Popen([BINARY, *words], env=os.environ | {name: token}) as actor:
        try:
            cluster.wait_for_status(
                "two actors to push",
                lambda status: sum(row["env_steps"] > 0 for row in status["actor_rows"]) == 2,
            )
        finally:
            actor.kill()


def test_prometheus_answers_every_query_of_the_dashboard(cluster):
    server = cluster.address("prometheus", 9090)
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query):
        url = f"http://{server}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        try:
            with client.open(url, timeout=30) as reply:
                return json.load(reply)["data"]["result"]
        except OSError as error:
            print(query, error)
            return []

    for panel in PANELS:
        for target in panel["targets"]:
            for series in wait_for(target["expr"], lambda target=target: ask(target["expr"])):
                assert series["value"][1] not in ["NaN", "+Inf", "-Inf"], target
                legend = target.get("legendFormat", "")
                assert not legend.startswith("{{") or legend.strip("{}") in series["metric"]

    (bottleneck,) = next(panel for panel in PANELS if panel["title"] == "Bottleneck")["targets"]
    assert "network" in {series["metric"]["role"] for series in ask(bottleneck["expr"])}

    scraped = float(ask("max(understudy_updates)")[0]["value"][1])
    assert 0 < scraped <= cluster.wait_for_status("a status", bool)["updates"]


def test_the_dashboard_reads_the_provisioned_source():
    (source,) = yaml.safe_load((GRAFANA / "datasources/prometheus.yml").read_text())["datasources"]
    assert {panel["datasource"]["uid"] for panel in PANELS} == {source["uid"]}


def test_only_the_open_override_publishes_beyond_loopback():
    def exposed(*overrides):
        services = Project(*overrides).model()["services"]
        ports = [(name, port) for name in services for port in services[name].get("ports", [])]
        return [(name, port["target"]) for name, port in ports if port["host_ip"] != "127.0.0.1"]

    assert exposed() == exposed("gpu") == []
    assert exposed("open") == [("replay", 7450)]


@pytest.mark.parametrize("name", ["check", "learner"])
def test_the_gpu_override_asks_for_graphics(name):
    service = Project("gpu").model()["services"][name]
    (device,) = service["deploy"]["resources"]["reservations"]["devices"]
    assert "graphics" in device["capabilities"]
    assert "graphics" in service["environment"]["NVIDIA_DRIVER_CAPABILITIES"].split(",")
    plain = Project().model()["services"][name]
    assert service["entrypoint"] == [*plain["entrypoint"], "--set", "device=wgpu"]

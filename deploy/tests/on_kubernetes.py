"""The manifests on a real Kubernetes with one node. pytest runs this only if it is named."""

import json
import os
import shutil

import pytest
import stand_ins
import yaml
from sandbox import sandbox
from support import BINARY, ROOT, damage_checkpoints, docker, run, tool, wait_for
from task import Task


class Cluster:
    def __init__(self, inside, folder, image):
        self.inside, self.folder, self.image = inside, folder, image

    def kubectl(self, *words, **options):
        return self.inside("kubectl", "--namespace=understudy", *words, **options).stdout

    def get(self, *words):
        return json.loads(self.kubectl("get", "--output=json", *words))

    def pods(self, role):
        return self.get("pods", f"--selector=role={role}")["items"]

    def apply(self, tls=True):
        """Applies the real manifests, shrunk to a small node and given the test's config."""

        def patch(kind, path, value):
            change = {"op": "replace", "path": f"/spec/{path}", "value": value}
            return {"target": {"kind": kind}, "patch": json.dumps([change])}

        container = "template/spec/containers/0"
        overlay = {
            "namespace": "understudy",
            "resources": [os.path.relpath(ROOT / "deploy/kubernetes", self.folder)],
            "patches": [
                patch("Deployment", "replicas", 4),
                patch("StatefulSet|Deployment|Job", f"{container}/resources", {}),
                patch("StatefulSet|Deployment|Job", f"{container}/image", self.image),
                patch("Job", f"{container}/args/1", "/runs/task.toml"),
                patch("Job", f"{container}/args/2", "--out=/runs/run"),
            ],
        }
        if not tls:
            opt_out = {"literals": ["UNDERSTUDY_TLS=false"], "behavior": "merge"}
            overlay["configMapGenerator"] = [{"name": "understudy", **opt_out}]
        (self.folder / "kustomization.yml").write_text(yaml.safe_dump(overlay))
        self.kubectl("apply", "--kustomize", self.folder)

    def status(self, *variables):
        ask = ["env", *variables, "understudy", "status", "--json"]
        ask += ["--replay=replay-0.replay:7450,replay-1.replay:7450"]
        answer = self.kubectl("exec", "replay-0", "--", *ask, check=False)
        return json.loads(answer) if answer else {}

    def wait_until_four_push(self):
        def pushing():
            return sum(row["env_steps"] > 0 for row in self.status().get("actor_rows", []))

        wait_for("four actors to push", lambda: pushing() == 4)

    def wait_for_end(self):
        def end():
            conditions = self.get("job/learner")["status"].get("conditions", [])
            return [each for each in conditions if each["type"] in ["Complete", "Failed"]]

        return wait_for("the job to end", end)[0]


@pytest.fixture(scope="module")
def cluster(images, tmp_path_factory):
    for name in ["etcd", "kube-apiserver", "kubelet", "kubectl", "coredns", "/usr/lib/cni/bridge"]:
        tool(name)
    folder = tmp_path_factory.mktemp("kubernetes")
    image = images["UNDERSTUDY_IMAGE"]
    pause = f"{image}-pause"
    stand_ins.pause(pause)
    docker("save", "--output", folder / "images.tar", image, pause)
    docker("rmi", pause)
    actor_token = run(BINARY, "token", folder / "token", "--role=actor").stdout
    (folder / "actor-token").write_text(actor_token)
    with sandbox("kubernetes-cluster", folder, pause, KUBECONFIG=f"{folder}/kubeconfig") as inside:
        cluster = Cluster(inside, folder, image)
        cluster.kubectl("create", "namespace", "understudy")
        for name in ["token", "actor-token"]:
            secret = [f"understudy-{name}", f"--from-file=token={name}"]
            cluster.kubectl("create", "secret", "generic", *secret)
        try:
            yield cluster
        finally:
            print(cluster.kubectl("get", "pods,jobs,events"))
            print(cluster.kubectl("logs", "--selector=app=understudy", "--prefix", check=False))
            # The kubelet removes the pods' control groups, which would outlast the namespaces.
            cluster.kubectl("delete", "namespace", "understudy")


@pytest.fixture
def task(cluster):
    folder = cluster.folder / "volumes/runs"
    roles = ["job/learner", "statefulset/replay", "deployment/actor"]
    cluster.kubectl("delete", *roles, "--ignore-not-found", "--cascade=foreground")
    shutil.rmtree(folder / "run", ignore_errors=True)
    return Task(folder)


def test_a_run_reaches_its_target_through_deleted_and_evicted_pods(cluster, task):
    cluster.apply()
    cluster.wait_until_four_push()
    assert not cluster.status("UNDERSTUDY_TLS=false")
    actor = cluster.pods("actor")[0]["metadata"]["name"]
    token = cluster.kubectl("exec", actor, "--", "cat", "/secrets/token")
    assert token == (cluster.folder / "actor-token").read_text()

    for pod in [actor, "replay-1", cluster.pods("learner")[0]["metadata"]["name"]]:
        cluster.kubectl("delete", "pod", pod)
        cluster.wait_until_four_push()
        task.wait_for_updates()

    task.hurry()
    cluster.kubectl("drain", "node", "--pod-selector=role=learner", "--delete-emptydir-data")
    cluster.kubectl("uncordon", "node")
    assert cluster.wait_for_end()["type"] == "Complete"
    # The deletion counts as a failure, and the eviction does not.
    assert cluster.get("job/learner")["status"]["failed"] == 1
    task.assert_resumed_and_learned()


def test_tls_can_be_turned_off_and_damaged_checkpoints_fail_the_job_at_once(cluster, task):
    cluster.apply(tls=False)
    cluster.wait_until_four_push()
    assert cluster.status("UNDERSTUDY_TLS=false")
    task.wait_for_updates()

    cluster.kubectl("delete", "job", "learner", "--cascade=foreground")
    damage_checkpoints(task.out)
    cluster.apply(tls=False)
    end = cluster.wait_for_end()
    assert (end["type"], end["reason"]) == ("Failed", "PodFailurePolicy")
    (pod,) = cluster.pods("learner")
    (container,) = pod["status"]["containerStatuses"]
    assert "checkpoint" in container["state"]["terminated"]["message"].splitlines()[-1]

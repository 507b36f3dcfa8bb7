"""Measures a cluster of real processes on loopback. Needs Linux and `pip install msgspec`."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import wire

ROOT = Path(__file__).parent.parent
RUN = ["--env=CartPole-v1", f"--demos={ROOT}/examples/demos/CartPole-v1.npz", "--time=1e6"]
MIB = 1 << 20

Process = subprocess.Popen[str]


class Cluster:
    def __init__(self, binary: str, folder: str, stack: ExitStack) -> None:
        self.binary, self.folder, self.stack = binary, folder, stack
        self.address = "127.0.0.1:0"

    def start(self, *arguments: str) -> Process:
        command = [self.binary, *arguments, "--log=warn"]
        process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def replay(self, *flags: str) -> Process:
        server = self.start("replay", f"--listen={self.address}", *flags)
        assert server.stdout
        self.address = server.stdout.readline().split()[-1]
        return server

    def learner(self, *settings: str) -> Process:
        flags = [f"--set={setting}" for setting in settings]
        return self.start("learner", f"--replay={self.address}", "--out=run", *RUN, *flags)

    def actor(self) -> Process:
        return self.start("actor", f"--replay={self.address}")

    def status(self, holds: Callable[[Any], bool] = bool) -> Any:
        observer = wire.Client(self.address, "observer")
        while not holds(status := observer.next("status")):
            observer.send("heartbeat")
        return status


@contextmanager
def new_cluster(binary: str) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        yield Cluster(binary, folder, stack)


def memory_mib(process: Process, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def scaling(binary: str) -> dict[str, float]:
    """Steps per second from 1 and 32 actors, each with one environment that waits 5 ms a step."""

    def rate(actors: int) -> float:
        with new_cluster(binary) as cluster:
            cluster.replay()
            cluster.learner("actor.envs=1", "actor.step_delay_seconds=0.005")
            for _ in range(actors):
                cluster.actor()
            cluster.status(lambda status: status["actors"] == actors and status["updates"] > 50)
            started, before = time.perf_counter(), cluster.status()["env_steps"]
            time.sleep(30)
            return float(cluster.status()["env_steps"] - before) / (time.perf_counter() - started)

    one, many = rate(1), rate(32)
    return {"one_actor": one, "32_actors": many, "share_of_ideal": many / (32 * one)}


def connections(binary: str) -> dict[str, float]:
    """Weights to 10 readers, alone and beside 990 actors that read nothing; then to 1,000."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    with new_cluster(binary) as cluster:
        server, roles = cluster.replay(), [cluster.learner(), cluster.actor()]
        cluster.status(lambda status: status["updates"] > 100)
        listener = wire.actor(cluster.address, 0)
        spec, weights = listener.next("run"), listener.next("weights")
        for role in roles:
            role.kill()
        learner = wire.Client(cluster.address, "learner")
        learner.send({"announce": {"spec": spec, "epoch": 2}})
        actors = [wire.actor(cluster.address, number) for number in range(10)]

        def delivery_ms(readers: int) -> float:
            for actor in actors:
                actor.send("heartbeat")
            time.sleep(0.05)
            weights["version"] += 1_000_000
            started = time.perf_counter()
            learner.send({"publish": weights})
            for actor in actors[-readers:]:
                while actor.next("weights")["version"] != weights["version"]:
                    pass
            return 1000 * (time.perf_counter() - started)

        alone = statistics.median(delivery_ms(10) for _ in range(50))
        memory = memory_mib(server)
        actors += [wire.actor(cluster.address, number) for number in range(10, 1000)]
        delivery_ms(1000)
        cpu = cpu_seconds(server)
        everyone = statistics.median(delivery_ms(1000) for _ in range(50))
        cpu = cpu_seconds(server) - cpu
        # The first of these only fill the buffers of those who have stopped reading.
        stalled = [delivery_ms(10) for _ in range(250)]
        return {
            "actors": cluster.status()["actors"],
            "weights_kib": len(weights["tensors"]) / 1024,
            "10_alone_ms": alone,
            "10_while_990_fill_ms": statistics.median(stalled[:20]),
            "10_beside_990_stalled_ms": statistics.median(stalled[-50:]),
            "1000_ms": everyone,
            "server_us_per_delivery": 1e6 * cpu / 50_000,
            "server_kib_per_connection": 1024 * (memory_mib(server) - memory) / 990,
        }


def snapshot(binary: str) -> dict[str, float]:
    """Fills 1 GiB, and times requests while the first snapshot writes all of it."""
    with new_cluster(binary) as cluster:
        flags = ["--dir=snapshots", "--snapshot-seconds=120"]
        server, due = cluster.replay(*flags), time.perf_counter() + 120
        caps = ["replay.capacity_steps=1e9", f"replay.capacity_bytes={1024 * MIB}"]
        unpaced = ["learner.steps_per_update=1e4", "replay.slack_steps=1e6", "actor.envs=256"]
        roles = [cluster.learner(*caps, *unpaced), cluster.actor(), cluster.actor()]
        full = cluster.status(lambda status: status["evicted_slices"] > 0)
        assert full["snapshot_age"] is None and time.perf_counter() < due, "filling took too long"
        cpu = cpu_seconds(server)
        for role in roles:
            role.kill()
        time.sleep(max(0, due - 1 - time.perf_counter()))

        # A push for no run goes through the thread that owns the table, and is answered at once.
        push = {"run_id": "", "sequence": 0, "slices": [], "env_steps": 0, "returns": b""}
        probe, waits = wire.actor(cluster.address, 0), []
        while not Path(cluster.folder, "snapshots/replay.snapshot").exists():
            started = time.perf_counter()
            probe.send({"push": push})
            probe.next("stored")
            waits.append(1000 * (time.perf_counter() - started))
            time.sleep(0.001)
        saving, peak = time.perf_counter() - due, memory_mib(server, "VmHWM")

        server.kill()
        server.wait()
        started = time.perf_counter()
        cluster.replay(*flags)
        assert cluster.status()["stored_steps"] > 0.99 * full["stored_steps"]
        return {
            "steps": full["stored_steps"],
            "server_us_per_step": 1e6 * cpu / full["env_steps"],
            "saving_s": saving,
            "requests": len(waits),
            "longest_wait_ms": max(waits),
            "peak_memory_over_cap": peak / 1024,
            "restoring_s": time.perf_counter() - started,
        }


def soak(binary: str) -> dict[str, float]:
    """Growth of private memory in percent, from the first of 20 minutes with replay full."""
    with new_cluster(binary) as cluster:
        roles = {"replay": cluster.replay("--dir=snapshots"), "learner": cluster.learner()}
        roles |= {"actor_1": cluster.actor(), "actor_2": cluster.actor()}
        before = cluster.status(lambda status: status["evicted_slices"] > 0)
        readings = []
        for _ in range(20 * 60):
            time.sleep(1)
            readings.append({name: memory_mib(role, "RssAnon") for name, role in roles.items()})
        results = {"updates": cluster.status()["updates"] - before["updates"]}
        for name in roles:
            sizes = [reading[name] for reading in readings]
            first, last = statistics.fmean(sizes[:60]), statistics.fmean(sizes[-60:])
            results |= {f"{name}_mib": last, f"{name}_growth": 100 * (last / first - 1)}
        return results


def main() -> None:
    parts = {part.__name__: part for part in [scaling, connections, snapshot, soak]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/understudy")
    options = parser.parse_args()
    results = parts[options.part](str(options.binary.absolute()))
    print(json.dumps({name: round(value, 3) for name, value in results.items()}))


if __name__ == "__main__":
    main()

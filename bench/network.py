"""Measures a cluster with one role across a long, narrow or lossy link. Needs root and iproute2.

The roles run in two network namespaces of this script's own. It carries their packets between two
TUN devices, so the kernel's TCP sees the delay and the loss.
"""

import argparse
import fcntl
import json
import os
import random
import select
import statistics
import struct
import subprocess
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
HOSTS = {"near": "10.213.0.1", "far": "10.213.0.2"}
ADDRESS = f"{HOSTS['near']}:7450"
TUNSETIFF = 0x400454CA
TUN_WITHOUT_HEADER = 0x1001
# A narrow link queues this much before it drops, as a router does.
QUEUE_SECONDS = 0.1


@dataclass(frozen=True)
class Link:
    round_trip: float = 0.0
    loss: float = 0.0
    bits_per_s: float = float("inf")
    # Python cannot carry tens of megabytes a second in packets of the usual size.
    mtu: int = 65_000


@dataclass(frozen=True)
class Case:
    far_role: str
    actors: int
    flags: tuple[str, ...]


LINKS = {
    "local": None,
    "100 ms": Link(0.1),
    "100 ms, 1% loss": Link(0.1, loss=0.01, mtu=1500),
    "100 ms, 10 Mbit/s": Link(0.1, bits_per_s=1e7, mtu=1500),
}
VTRACE = ("--env=CartPole-v1", "--algo=vtrace")
# With this wait, 32 environments give about 20,000 steps a second.
SLOW = (*VTRACE, "--set=actor.step_delay_seconds=0.0015")
CASES = {
    "vtrace-actor": Case("actor", 1, SLOW),
    "vtrace-learner": Case("learner", 1, SLOW),
    "fast-actor": Case("actor", 1, VTRACE),
    "pendulum-learner": Case("learner", 2, (f"{ROOT}/examples/pendulum.toml",)),
}


def in_namespace(host: str, *command: str) -> list[str]:
    return ["ip", "netns", "exec", f"understudy-{host}", *command]


def carry(link: Link, devices: list[int], stop: threading.Event) -> None:
    """Moves packets between the two devices, each way through its own queue."""
    queues: list[deque[tuple[float, bytes]]] = [deque(), deque()]
    free_at = [0.0, 0.0]
    losses = random.Random(0)
    while not stop.is_set():
        due = min((queue[0][0] for queue in queues if queue), default=time.monotonic() + 0.1)
        readable, _, _ = select.select(devices, [], [], max(0.0, due - time.monotonic()))
        now = time.monotonic()
        for side, queue in enumerate(queues):
            with suppress(BlockingIOError):
                while devices[side] in readable:
                    packet = os.read(devices[side], link.mtu)
                    if losses.random() >= link.loss and free_at[side] < now + QUEUE_SECONDS:
                        free_at[side] = max(free_at[side], now) + 8 * len(packet) / link.bits_per_s
                        queue.append((free_at[side] + link.round_trip / 2, packet))
            while queue and queue[0][0] <= now:
                os.write(devices[1 - side], queue.popleft()[1])


@contextmanager
def network(link: Link) -> Iterator[None]:
    with ExitStack() as stack:
        devices = []
        for host, address in HOSTS.items():
            name = f"understudy-{host}"
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name])
            device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
            stack.callback(os.close, device)
            fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), TUN_WITHOUT_HEADER))
            subprocess.run(["ip", "link", "set", name, "netns", name], check=True)
            for words in [
                "link set lo up",
                f"address add {address}/24 dev {name}",
                f"link set {name} mtu {link.mtu} up",
            ]:
                subprocess.run(["ip", "-n", name, *words.split()], check=True)
            devices.append(device)
        stop = threading.Event()
        carrier = threading.Thread(target=carry, args=(link, devices, stop))
        carrier.start()
        stack.callback(carrier.join)
        stack.callback(stop.set)
        yield


def measure(case: Case, link: Link | None, seconds: float, seed: int) -> dict[str, Any]:
    """Rates over the last two thirds of a run, and its policy's return on unseen episodes."""
    with network(link or Link()), tempfile.TemporaryDirectory() as out, ExitStack() as stack:

        def start(role: str, *flags: str) -> subprocess.Popen[bytes]:
            host = "far" if link and role == case.far_role else "near"
            command = in_namespace(host, "understudy", role, *flags, "--log=error")
            variables = {**os.environ, "UNDERSTUDY_TOKEN": "a benchmark's own token"}
            process = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("replay", f"--listen={ADDRESS}")
        for _ in range(case.actors):
            start("actor", f"--replay={ADDRESS}")
        limits = [f"--out={out}", f"--time={seconds}", f"--seed={seed}"]
        start("learner", *case.flags, *limits, f"--replay={ADDRESS}").wait()
        records = map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines())
        progress = [record for record in records if record["event"] == "progress"]
        later = [record for record in progress if seconds / 3 <= record["seconds"] < seconds]
        steps, updates, taken = (
            later[-1][name] - later[0][name] for name in ["env_steps", "updates", "seconds"]
        )
        played = ["understudy", "eval", out, "--episodes=100", "--seed=5000", "--json"]
        return {
            "steps_per_s": steps / taken,
            "updates_per_s": updates / taken,
            "bottleneck": Counter(record["bottleneck"] for record in later).most_common(1)[0][0],
            "return": json.loads(subprocess.check_output(played))["mean_return"],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--links", nargs="+", choices=LINKS, default=list(LINKS))
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    for case in arguments.cases:
        for link in arguments.links:
            runs = [
                measure(CASES[case], LINKS[link], arguments.seconds, seed)
                for seed in arguments.seeds
            ]
            rates = {
                name: round(statistics.median(run[name] for run in runs), 1)
                for name in ["steps_per_s", "updates_per_s"]
            }
            each = {name: [run[name] for run in runs] for name in ["bottleneck", "return"]}
            print(json.dumps({"case": case, "link": link, **rates, **each}), flush=True)


if __name__ == "__main__":
    main()

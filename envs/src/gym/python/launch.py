"""The child's first code: it takes over the socket, loads the other modules and answers requests.

The framing is described in `process.rs`.
"""

import sys

# The working folder is searched only for the user's module, so it cannot stand in for ours.
sys.path[:] = [folder for folder in sys.path if folder]

import faulthandler
import json
import os
import select
import signal
import struct
import time
import traceback
import types
from typing import Any

HEADER = struct.Struct("=cI")
# Waking from sleep can take longer than stepping, and the next request often comes at once.
AWAKE_SECONDS = 50e-6


class Channel:
    def __init__(self) -> None:
        # An environment that reads its standard input must find it empty.
        socket = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # Left open to the very end, which is how the parent knows that the exit is over.
        self.reader = os.fdopen(socket, "rb", closefd=False)
        self.writer = os.fdopen(socket, "wb", 1 << 16, closefd=False)
        self.poller = select.poll()
        self.poller.register(socket, select.POLLIN)

    def receive(self) -> "tuple[bytes, bytes] | None":
        """A request's kind and body, or None when there will be no more."""
        bedtime = time.perf_counter() + AWAKE_SECONDS
        while not self.poller.poll(0) and time.perf_counter() < bedtime:
            os.sched_yield()
        try:
            header = self.reader.read(HEADER.size)
        except ConnectionResetError:  # The parent left without reading a reply.
            return None
        if len(header) < HEADER.size:
            return None
        kind, length = HEADER.unpack(header)
        return kind, self.reader.read(length)

    def send(self, kind: bytes, body: bytes) -> None:
        try:
            self.writer.write(HEADER.pack(kind, len(body)))
            self.writer.write(body)
            self.writer.flush()
        except ConnectionError:
            os._exit(0)


def load(modules: "list[tuple[str, str]]") -> Any:
    """Runs each module's source, and returns the last module."""
    for name, source in modules:
        module = sys.modules[name] = types.ModuleType(name)
        exec(compile(source, f"<{name}>", "exec"), vars(module))  # noqa: S102
    return module


def explain(error: BaseException) -> str:
    """The traceback without the bridge's own frames, unless the bridge has put it in words."""
    if isinstance(error, ModuleNotFoundError) and error.name in ("gymnasium", "numpy"):
        return (
            f"{sys.executable} has no gymnasium. Run `{sys.executable} -m pip install gymnasium`,"
            " or set UNDERSTUDY_PYTHON to an interpreter that has it"
        )
    if type(error).__module__ == "understudy_spaces":
        return str(error) + (f"\n{explain(error.__cause__)}" if error.__cause__ else "")
    report = traceback.TracebackException.from_exception(error)
    ours = ("<string>", "<understudy_", "<frozen ")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return "".join(report.format()).rstrip()


def main() -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)
    channel = Channel()
    batch: Any = None
    for kind, body in iter(channel.receive, None):
        try:
            if batch is None:
                request = json.loads(body)
                batch = load(request["modules"]).Batch()
                answers = {b"r": batch.reset, b"s": batch.step, b"d": batch.draw}
                reply = batch.open(**request["recipe"])
            else:
                reply = answers[kind](body)
        except BaseException as error:  # noqa: BLE001
            kind, reply = b"!", explain(error).encode(errors="replace")
        channel.send(kind, reply)
    if batch is not None:
        batch.close()


main()

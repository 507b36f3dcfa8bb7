"""Runs the `understudy` command as a child, and turns its log and its result into Python's."""

from __future__ import annotations

import json
import logging
import os
import selectors
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from understudy._environment import Function, packed
from understudy._native import Error
from understudy._progress import ProgressBar

POLL_SECONDS = 0.1
LEVELS = {"warn": logging.WARNING, "info": logging.INFO, "debug": logging.DEBUG}
LOG = logging.getLogger("understudy")


def run(
    arguments: Sequence[str], function: Function | None = None, bar: ProgressBar | None = None
) -> dict[str, Any]:
    """The command's JSON result. Its error is raised, and so is Ctrl-C, once the command has ended."""
    with tempfile.TemporaryFile() as payload, tempfile.TemporaryFile() as output:
        variables = dict(os.environ)
        # Environments run in this interpreter, with its modules, unless the user has named another.
        if function is not None or variables.get("UNDERSTUDY_PYTHON", "") in ("", sys.executable):
            payload.write(packed(function))
            payload.flush()
            variables["UNDERSTUDY_FUNCTION_FD"] = str(payload.fileno())
            variables["UNDERSTUDY_PYTHON"] = sys.executable
            variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        options = ["--json", "--log-format=json", "--supervised"]
        # In a session of its own, the command is interrupted once, by us, and in a notebook too.
        with subprocess.Popen(
            [sys.executable, Path(__file__).parent, *options, *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.PIPE,
            env=variables,
            pass_fds=[payload.fileno()],
            start_new_session=True,
        ) as child:
            log = Log(child, bar or ProgressBar([], shown=False))
            try:
                log.follow()
            except BaseException:
                child.terminate()
                log.follow()
                raise
        if child.returncode != 0:
            raise Error(log.failure or f"understudy ended with {child.returncode}: {log.last_text}")
        output.seek(0)
        result: dict[str, Any] = json.loads(output.read().splitlines()[-1])
        return result


class Log:
    """Reads the child's standard error: events as JSON, among whatever the environments print."""

    def __init__(self, child: subprocess.Popen[bytes], bar: ProgressBar) -> None:
        self.child = child
        self.bar = bar
        self.unfinished = b""
        self.failure = ""
        self.last_text = ""

    def follow(self) -> None:
        """Returns when the child has ended. A process that it left behind may keep the pipe open."""
        pipe: IO[bytes] | None = self.child.stderr
        assert pipe is not None
        with selectors.DefaultSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            while True:
                has_ended = self.child.poll() is not None
                is_ready = selector.select(0 if has_ended else POLL_SECONDS)
                data = os.read(pipe.fileno(), 1 << 16) if is_ready else b""
                *lines, self.unfinished = (self.unfinished + data).split(b"\n")
                for line in lines:
                    self.take(line.decode(errors="replace"))
                self.bar.draw()
                if not data and (has_ended or is_ready):
                    self.child.wait()
                    return

    def take(self, line: str) -> None:
        try:
            event = json.loads(line[line.index("{") :])
            level, role, message = event["level"], event["role"], event["message"]
        except (KeyError, ValueError):
            self.last_text = line or self.last_text
            self.bar.clear()
            print(line, file=sys.stderr)
            return
        if level == "error":
            # The first failure causes any others.
            self.failure = self.failure or message
        elif level in LEVELS and LOG.isEnabledFor(LEVELS[level]):
            self.bar.clear()
            LOG.log(LEVELS[level], "%s", f"{role}: {message}" if role else message)

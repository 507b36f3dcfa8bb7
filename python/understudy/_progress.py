"""Shows how far training has come, from the lines that it appends to `metrics.jsonl`."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

WIDTH = 24
# The latest progress line lies within this many bytes of the file's end.
TAIL_BYTES = 1 << 16
REDRAW_SECONDS = 0.25


class ProgressBar:
    """Redraws one line in a terminal or a notebook. Anywhere else, it adds a line for each tenth."""

    def __init__(self, folders: Sequence[Path], shown: bool) -> None:
        files = [folder / "metrics.jsonl" for folder in folders]
        # What a resumed run logged earlier belongs to its earlier limit.
        self.starts = {file: file.stat().st_size if file.exists() else 0 for file in files}
        self.shown = shown
        self.redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.started = time.monotonic()
        self.due = 0.0
        self.line = ""
        self.tenths = -1

    def draw(self) -> None:
        if not self.shown or time.monotonic() < self.due:
            return
        self.due = time.monotonic() + REDRAW_SECONDS
        share, text = self.read()
        filled = round(WIDTH * share)
        seconds = time.monotonic() - self.started
        line = f"{'█' * filled}{'░' * (WIDTH - filled)} {share:4.0%} {seconds:.0f} s, {text}"
        if self.redraws:
            print("\r" + line.ljust(len(self.line)), end="", file=sys.stderr, flush=True)
            self.line = line
        elif int(10 * share) > self.tenths:
            self.tenths = int(10 * share)
            print(line, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.line:
            print("\r" + " " * len(self.line), end="\r", file=sys.stderr, flush=True)
            self.line = ""

    def finish(self) -> None:
        self.due = 0.0
        self.draw()
        if self.line:
            print(file=sys.stderr, flush=True)

    def read(self) -> tuple[float, str]:
        """The share of all the runs that is done, and the figures of the one under way."""
        lines = [line for file, start in self.starts.items() if (line := latest(file, start))]
        if not lines:
            return 0.0, "starting"
        last = lines[-1]
        steps = last["env_steps"] + last.get("cloned_steps", 0)
        text = f"{steps:,} steps" if steps else "cloning" if "cloning_loss" in last else "starting"
        if last["eval_return"] is not None:
            text += f", return {last['eval_return']:.4g}"
        if "eval_success_rate" in last:
            text += f", success {last['eval_success_rate']:.0%}"
        return (len(lines) - 1 + last["share_done"]) / len(self.starts), text


def latest(file: Path, start: int) -> dict[str, Any] | None:
    if not file.exists():
        return None
    with file.open("rb") as metrics:
        metrics.seek(max(start, metrics.seek(0, os.SEEK_END) - TAIL_BYTES))
        *lines, _ = metrics.read().split(b"\n")
    for line in reversed(lines):
        # A line that a crash cut short adds nothing.
        with contextlib.suppress(ValueError):
            if line.startswith(b'{"event":"progress"'):
                return dict(json.loads(line))
    return None

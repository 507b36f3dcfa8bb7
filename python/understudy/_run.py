"""A run's folder, and the commands that use one."""

from __future__ import annotations

import html
import os
import tempfile
from pathlib import Path
from typing import Any

from understudy import _command
from understudy._environment import FUNCTION_ID, Environment, Function, resolve
from understudy._flags import flag, set_flags
from understudy._policy import Which

PathLike = str | os.PathLike[str]


class Run:
    """A run's folder. It serves as a path, and a notebook shows it as its report.

    A run does not store a function, so give `env` again to open one that was trained on it.
    """

    def __init__(self, path: PathLike, env: Environment | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self.result: dict[str, Any] = {}
        """What `train --json` prints, if `train` returned this run."""
        self.runs: list[Run] = []
        """The run of each seed, if `train` was given `seeds`."""
        self.env = env
        """The id or the function that stands for the run's environment, if one was given."""

    @property
    def function(self) -> Function | None:
        return self.env if callable(self.env) else None

    def stored_config(self) -> str:
        """The text of `config.toml` or, for several seeds, of them all."""
        files = [*self.path.glob("config.toml")] or [*self.path.glob("*/config.toml")]
        return "\n".join(file.read_text("utf-8") for file in files)

    def needs_function(self) -> bool:
        return f'env = "{FUNCTION_ID}"' in self.stored_config().splitlines()

    def evaluate(
        self,
        episodes: int | None = None,
        *,
        seed: int | None = None,
        env: Environment | None = None,
        env_kwargs: dict[str, Any] | None = None,
        gif: PathLike | None = None,
        which: Which = "kept",
    ) -> dict[str, Any]:
        """Plays the policy as `understudy eval` does, and returns `mean_return` and the rest."""
        env = self.env if env is None else env
        name, function = (None, None) if env is None else resolve(env)
        flags = (
            flag("episodes", episodes) + flag("seed", seed) + flag("env", name) + flag("gif", gif)
        )
        flags += set_flags({"env_kwargs": env_kwargs})
        return _command.run(["eval", *flags, *which_flag(which), str(self.path)], function)

    def export(self, onnx: PathLike, *, reward: bool = False, which: Which = "kept") -> Path:
        """Writes the policy, or else the learned reward, as an ONNX file."""
        flags = flag("onnx", onnx) + flag("reward", reward) + which_flag(which)
        _command.run(["export", *flags, str(self.path)])
        return Path(onnx)

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        found = self.result.get("eval_return")
        return f"<understudy.Run in {self.path}{'' if found is None else f', return {found:.4g}'}>"

    def _repr_html_(self) -> str:
        return report(self)._repr_html_()


class Report:
    """The page that `understudy report` writes. A notebook shows it."""

    def __init__(self, page: str, findings: list[dict[str, str]]) -> None:
        self.html = page
        self.findings = [f"{each['run']}: {each['text']}" for each in findings]
        """What looks wrong, in plain words."""

    def __repr__(self) -> str:
        return "\n".join(self.findings) or "Nothing stands out."

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles out of the notebook.
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def report(*runs: PathLike, out: PathLike | None = None, gif: bool = True) -> Report:
    """Compares runs on one page, and writes that to `out` if it is given."""
    opened = [run if isinstance(run, Run) else Run(run) for run in runs]
    functions = [run.function for run in opened if run.needs_function()]
    # The command takes one function, and another run's policy must not be shown in it.
    function = functions[0] if len(set(map(id, functions))) == 1 else None
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html") if out is None else Path(out)
        flags = flag("out", page) + flag("no_gif", not gif)
        result = _command.run(["report", *flags, "--", *map(str, opened)], function)
        return Report(page.read_text("utf-8"), result["findings"])


def which_flag(which: Which) -> list[str]:
    return flag(which, which != "kept")

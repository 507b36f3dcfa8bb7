import dataclasses
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import DEMOS, balance, command, play, result

import understudy

CLONE = {"algo": "bc", "steps": 40_000}


def test_a_lambda_trains_with_its_wrapper_and_is_never_stored(capsys):
    secret = "only-in-the-closure"
    halve = lambda env: gymnasium.wrappers.TransformReward(env, lambda r: r / 2 * bool(secret))
    make = lambda: halve(gymnasium.make("CartPole-v1", max_episode_steps=40))
    run = understudy.train(make, DEMOS / "CartPole-v1.npz", "run", steps=6_000)
    assert "100%" in capsys.readouterr().err
    assert run.result["env_steps"] >= 6_000 and run.result["eval_return"] == 20
    assert run.evaluate(3)["episode_returns"] == [20] * 3
    files = [file for file in run.path.rglob("*") if file.is_file()]
    assert not any(secret.encode() in file.read_bytes() for file in files)

    with pytest.raises(understudy.Error, match="neither stores nor sends"):
        understudy.Run("run").evaluate()
    assert "neither stores nor sends" in command("eval", run, check=False).stderr
    assert result("eval", run, "--env=CartPole-v1")["mean_length"] > 40
    more = understudy.train(make, out="run", resume=True, steps=8_000)
    assert more.result["env_steps"] >= 8_000


def test_an_environment_that_was_registered_here_is_found(monkeypatch):
    class Short(gymnasium.envs.classic_control.CartPoleEnv):
        pass

    spec = gymnasium.envs.registration.EnvSpec("Short-v0", Short, max_episode_steps=7)
    monkeypatch.setitem(gymnasium.registry, "Short-v0", spec)
    anew = dataclasses.replace(spec, id="CartPole-v1")
    monkeypatch.setitem(gymnasium.registry, "CartPole-v1", anew)
    makers = [lambda: gymnasium.make("Short-v0"), lambda: gymnasium.make("CartPole-v1")]
    for out, env in enumerate(["Short-v0", *makers]):
        run = understudy.train(env, DEMOS / "CartPole-v1.npz", str(out), **CLONE)
        assert run.result["eval_return"] == 7


@dataclasses.dataclass
class Trajectory:
    obs: np.ndarray
    acts: np.ndarray
    infos: None
    terminal: bool


@pytest.mark.parametrize("form", ["table", "pair", "episodes", "trajectories"])
def test_arrays_are_demonstrations(form):
    env = gymnasium.make("CartPole-v1", max_episode_steps=100)
    _, seen, _, actions, outcomes = zip(*play(env, lambda seen, _: balance(seen), 3), strict=True)
    ends = [outcome[3] for outcome in outcomes]
    episodes = [
        (np.array([*seen[at : at + 100], outcomes[at + 99][0]]), np.array(actions[at : at + 100]))
        for at in (0, 100, 200)
    ]
    demos = {
        "table": {"observations": list(seen), "actions": list(actions), "truncations": ends},
        "pair": (np.array(seen), np.array(actions)),
        "episodes": [{"observations": each, "actions": acted} for each, acted in episodes],
        "trajectories": [Trajectory(*each, None, False) for each in episodes],
    }[form]
    run = understudy.train("CartPole-v1", demos, "run", **CLONE)
    summary = result("demos", run.path / "demos")
    assert (summary["steps"], summary["episodes"]) == (300, 1 if form == "pair" else 3)
    assert (understudy.load(run).predict(np.array(seen))[0] == actions).mean() > 0.8


def broken():
    raise ValueError("the simulator has no licence")


@pytest.mark.parametrize(
    "env, settings, message",
    [
        ("CartPole-v1", {"stpes": 5}, "Did you mean `steps`"),
        ("CartPole-v1", {"learner": {"discount": "high"}}, "must be a number"),
        ("CartPole-v1", {"demos": "missing.npz"}, "missing.npz"),
        ("CartPole-v1", {"demos": 3}, "must be a path"),
        ("CartPole-v1", {"demos": {"obs": [[1], [1, 2]]}}, "differ in length"),
        ("CartPole-v1", {"env_kwargs": {"policy": print}}, "inside a function"),
        ("Cartpol-v1", {}, "Did you mean.*CartPole"),
        (gymnasium.make("CartPole-v1"), {}, "every actor makes its own"),
        (lambda: None, {}, "Make it return an environment"),
        (broken, {}, "(?s)in broken.*the simulator has no licence"),
        (lambda lock=threading.Lock(): lock, {}, "cannot hand"),  # noqa: B008
        (lambda env=gymnasium.make("CartPole-v1"): env, {}, "the same environment twice"),  # noqa: B008
    ],
)
def test_a_failure_is_raised_with_its_cause(env, settings, message):
    with pytest.raises(understudy.Error, match=message):
        understudy.train(env, out="run", **settings)


def test_ctrl_c_saves_and_leaves_no_process():
    script = "import gymnasium, understudy as u; u.train(lambda: gymnasium.make('CartPole-v1'), out='run', steps=1e9)"
    with subprocess.Popen(
        [sys.executable, "-c", script], stderr=subprocess.PIPE, text=True
    ) as child:
        metrics = Path("run/metrics.jsonl")
        while not (metrics.exists() and re.search(r'"updates":[1-9]', metrics.read_text())):
            assert child.poll() is None, child.stderr.read()
            time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        log = child.stderr.read()
    assert "Saved in run" in log and log.endswith("KeyboardInterrupt\n")
    assert '"stopped_by":"signal"' in metrics.read_text()
    assert understudy.load("run").predict(np.zeros(4))[0] in (0, 1)
    folders = [link.resolve() for link in Path("/proc").glob("[0-9]*/cwd")]
    assert folders.count(Path.cwd()) == 1


def test_seeds_make_runs_that_a_notebook_shows_as_one_report():
    make = lambda: gymnasium.make("CartPole-v1", max_episode_steps=20)
    seeds = understudy.train(make, DEMOS / "CartPole-v1.npz", "all", seeds=range(2), **CLONE)
    assert [run.path.name for run in seeds.runs] == ["seed-0", "seed-1"]
    page = seeds._repr_html_()
    assert page.startswith("<iframe sandbox") and "all (2 seeds)" in page
    assert "data:image/gif" in page
    assert "neither stores nor sends" in understudy.report("all").html


def test_a_role_imports_neither_numpy_nor_gymnasium():
    script = "import sys, understudy; print({'numpy', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"

"""Paths, the installed command, and a scripted expert."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
DEMOS = ROOT / "examples/demos"
COMMAND = Path(sys.executable).with_name("understudy")
FIXTURES = ["envs/tests/fixtures", "cli/tests/fixtures", "examples/structured", "examples/gamepad"]
MODULES = [str(ROOT / folder) for folder in FIXTURES]
sys.path += MODULES


def command(*words, stdin=None, check=True):
    words = [str(word) for word in (COMMAND, *words)]
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, check=False)
    assert not (check and done.returncode), done.stderr
    return done


def result(*words):
    return json.loads(command(*words, "--json").stdout.splitlines()[-1])


def balance(observation):
    return int(observation @ np.array([0.1, 0.5, 10, 2]) > 0)


def play(env, policy, episodes):
    """Returns each step as (is first, observation, info, action, result)."""
    steps = []
    env.action_space.seed(0)
    for seed in range(episodes):
        observation, info = env.reset(seed=seed)
        for index in range(1_000):
            action = policy(observation, info)
            outcome = env.step(action)
            steps.append((index == 0, observation, info, action, outcome))
            observation, _, terminated, truncated, info = outcome
            if terminated or truncated:
                break
    return steps


def plain(value):
    return json.loads(json.dumps(value, default=lambda each: each.tolist()))

"""ONNX Runtime must choose what `act` chooses, on the observations of real episodes."""

import json
import os
import subprocess
import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest
from support import BINARY, ROOT

FIXTURES = [ROOT / "envs/tests/fixtures", ROOT / "cli/tests/fixtures"]
sys.path += map(str, FIXTURES)
TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int64)": np.int64}


def understudy(*arguments, stdin=None):
    path = os.pathsep.join(map(str, FIXTURES))
    variables = os.environ | {"UNDERSTUDY_PYTHON": sys.executable, "PYTHONPATH": path}
    command = [BINARY, *arguments]
    done = subprocess.run(
        command, input=stdin, env=variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def questions(env):
    env.action_space.seed(0)
    for seed in range(100):
        observation, info = env.reset(seed=seed)
        observation, *_, info = env.step(env.action_space.sample(*info.values()))
        yield {"observation": observation} | dict(zip(["mask"], info.values()))


def part(question, name):
    for key in name.split("/"):
        question = question[int(key) if key.isdigit() else key]
    return question


@pytest.mark.parametrize(
    "env",
    [
        "Acrobot-v1",
        "Pendulum-v1",
        "gym:toys:Spot-v0",
        "gym:toys:Parts-v0",
        "gym:camera:Camera-v0",
    ],
)
def test_an_exported_policy_acts_as_act_does(env, tmp_path):
    run, file = tmp_path / "run", tmp_path / "policy.onnx"
    quick = ["--set=replay.warmup_steps=256", "--set=learner.batch_size=16", "--steps=1500"]
    understudy("train", f"--env={env}", f"--out={run}", "--set=learner.average_mix=1", *quick)
    understudy("export", run, "--onnx", file)

    asked = list(questions(gymnasium.make(env.removeprefix("gym:"))))
    lines = [json.dumps(question, default=lambda array: array.tolist()) for question in asked]
    answers = understudy("act", run, stdin="\n".join(lines)).splitlines()
    expected = np.array([json.loads(answer)["action"] for answer in answers])

    session = onnxruntime.InferenceSession(file)
    inputs = {
        port.name: np.array([part(one, port.name) for one in asked], TYPES.get(port.type, bool))
        for port in session.get_inputs()
    }
    (actions,) = session.run(["action"], inputs)
    assert actions.shape == expected.shape
    np.testing.assert_allclose(actions, expected, rtol=0, atol=1e-5)

"""ONNX Runtime must choose what `act` chooses, on the observations of real episodes."""

import json
import os
import re
import subprocess
import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest
from support import BINARY, ROOT

FIXTURES = [ROOT / "envs/tests/fixtures", ROOT / "cli/tests/fixtures", ROOT / "examples/structured"]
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


def sharpen(run):
    """Scales the last layer, which changes no choice. A young policy's logits are so close that
    rounding their log-probabilities makes ties, which the two sides may break differently."""
    file = run / "policy.safetensors"
    stored = file.read_bytes()
    start = 8 + int.from_bytes(stored[:8], "little")
    header, data = json.loads(stored[8:start]), bytearray(stored[start:])
    del header["__metadata__"]["crc32c"]
    last = max(name for name in header if re.fullmatch(r"policy\.\d\.bias", name))
    for name in (last, last.replace("bias", "weight")):
        begin, end = header[name]["data_offsets"]
        np.frombuffer(data, np.float32)[begin // 4 : end // 4] *= 1024
    text = json.dumps(header).encode()
    file.write_bytes(len(text).to_bytes(8, "little") + text + data)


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


@pytest.mark.parametrize(
    "env, lstm_width",
    [
        ("Pendulum-v1", 8),
        ("DefeatRoaches", 8),
        ("MoveToBeacon", 0),
        ("gym:skirmish:Skirmish-v0", 8),
    ],
)
def test_memory_goes_in_and_out_of_the_graph(env, lstm_width, tmp_path):
    run, file, played = tmp_path / "run", tmp_path / "policy.onnx", tmp_path / "played.npz"
    flags = [f"--set=network.lstm_width={lstm_width}", "--algo=vtrace", "--steps=6000"]
    understudy("train", f"--env={env}", f"--out={run}", *flags)
    if env != "Pendulum-v1":
        sharpen(run)
    understudy("export", run, "--onnx", file)
    understudy("record", f"--env={env}", "--policy=random", "--episodes=20", "--out", played)

    session = onnxruntime.InferenceSession(file)
    ports = {port.name: port for port in session.get_inputs()}
    memory = np.zeros((1, ports.pop("memory").shape[1]), np.float32)
    recorded, lines, actions = dict(np.load(played)), [], []
    for step in range(200):
        inputs = {
            name: recorded[name.replace("observation", "observations")][step]
            for name in ports.keys() - {"mask"}
        }
        parts = {name.partition("/")[2]: value.tolist() for name, value in inputs.items()}
        question = {"observation": parts.get("", parts)}
        if "mask" in ports:
            # Each function in turn is forced, so that every head is compared.
            inputs["mask"] = recorded["action_masks"][step].copy()
            if inputs["mask"][forced := step % len(inputs["mask"])] and step % 7:
                inputs["mask"] = np.arange(len(inputs["mask"])) == forced
            question["mask"] = inputs["mask"].tolist()
        batch = {name: value[None] for name, value in inputs.items()}
        action, memory = session.run(["action", "next_memory"], batch | {"memory": memory})
        lines.append(json.dumps(question))
        actions.append(action[0])

    answers = understudy("act", run, stdin="\n".join(lines)).splitlines()
    expected = [json.loads(answer)["action"] for answer in answers]
    if "mask" in ports:
        expected = [
            [call.get(key, -1) for key in ("function", "unit", "x", "y")] for call in expected
        ]
    np.testing.assert_allclose(actions, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("form", ["start", "branches", "grid", "buttons", "tuple", "dict"])
def test_a_compound_action_is_exported_whole_and_by_part(form, tmp_path):
    run, file = tmp_path / "run", tmp_path / "policy.onnx"
    flags = [f"--set=env_kwargs.form={form}", "--algo=vtrace", "--steps=1000"]
    understudy("train", "--env=gym:forms:Sides-v0", f"--out={run}", *flags)
    understudy("export", run, "--onnx", file)
    sides = np.linspace(-9, 9, 50, dtype=np.float32)[:, None]
    lines = [json.dumps({"observation": {"side": side}}) for side in sides.tolist()]
    answers = list(map(json.loads, understudy("act", run, stdin="\n".join(lines)).splitlines()))

    session = onnxruntime.InferenceSession(file)
    names = [port.name for port in session.get_outputs()]
    whole, *parts = session.run(names, {"observation/side": sides})
    for name, found in zip(names[1:], parts) if parts else [("action", whole)]:
        expected = np.array([part(answer, name) for answer in answers])
        assert found.shape == expected.shape and found.dtype.kind == expected.dtype.kind
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
    if parts:
        np.testing.assert_array_equal(whole, np.column_stack(parts))


def test_a_flow_draws_the_chunks_that_act_draws_or_takes_given_noise(tmp_path):
    run, file = tmp_path / "run", tmp_path / "policy.onnx"
    demos = ROOT / "examples/demos/Pendulum-v1.npz"
    flags = ["--algo=bc", "--set=network.chunk_steps=4", "--steps=200000"]
    understudy("train", "--env=Pendulum-v1", f"--demos={demos}", f"--out={run}", *flags)
    understudy("export", run, "--onnx", file)
    session = onnxruntime.InferenceSession(file)

    draws, observation = 4000, [0.6, 0.8, -1.0]
    lines = [json.dumps({"observation": observation})] * 4 * draws
    answers = understudy("act", run, stdin="\n".join(lines)).splitlines()
    expected = np.array([json.loads(answer)["action"] for answer in answers]).reshape(draws, 4, 1)
    inputs = {"observation": np.float32([observation] * draws)}
    first, chunks = session.run(["action", "action_chunk"], inputs)
    np.testing.assert_array_equal(first, chunks[:, 0])
    # Each mean has a standard error of 0.016 deviations.
    spread = expected.std(0)
    assert (abs(chunks.mean(0) - expected.mean(0)) <= 0.15 * spread + 1e-5).all()
    np.testing.assert_allclose(chunks.std(0), spread, rtol=0.3, atol=1e-5)

    inputs["noise"] = np.random.default_rng(0).standard_normal((draws, 4), np.float32)
    once, again = (session.run(["action_chunk"], inputs)[0] for _ in range(2))
    np.testing.assert_array_equal(once, again)
    np.testing.assert_allclose(once.std(0), spread, rtol=0.3, atol=1e-5)

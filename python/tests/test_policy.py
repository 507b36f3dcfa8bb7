"""`predict` must choose what `act` chooses, on the observations of real episodes."""

import itertools
import json
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import utils
from support import DEMOS, command, plain, play

import understudy

QUICK = {"steps": 1_500, "replay": {"warmup_steps": 256}, "learner": {"batch_size": 16}}
VTRACE = {"algo": "vtrace", "steps": 3_000}
CLONE = {"algo": "bc", "steps": 20_000, "demos": DEMOS / "Pendulum-v1.npz"}
KINDS = {
    "dqn": ("CartPole-v1", QUICK | {"algo": "dqn"}),
    "soft-q": ("CartPole-v1", QUICK | {"algo": "soft-q"}),
    "sac": ("Pendulum-v1", QUICK),
    "ddpg": ("Pendulum-v1", QUICK | {"algo": "ddpg"}),
    "muzero": ("CartPole-v1", QUICK | {"algo": "muzero", "steps": 600}),
    "memory": ("Pendulum-v1", VTRACE | {"network": {"lstm_width": 8}}),
    "flow": ("Pendulum-v1", CLONE | {"network": {"head": "flow", "chunk_steps": 1}}),
    "chunks": ("Pendulum-v1", CLONE | {"network": {"chunk_steps": 4}}),
    "masks": ("gym:toys:Spot-v0", QUICK),
    "parts": ("gym:toys:Parts-v0", QUICK),
    "pixels": ("gym:camera:Camera-v0", QUICK),
    "functions": ("gym:skirmish:Skirmish-v0", VTRACE),
    **{
        form: ("gym:forms:Sides-v0", VTRACE | {"env_kwargs": {"form": form}})
        for form in ("start", "branches", "grid", "buttons", "tuple", "dict")
    },
}


def answers(run, steps, *flags):
    lines = [
        json.dumps(plain({"observation": seen, "reset": first, "mask": info.get("action_mask")}))
        for first, seen, info, *_ in steps
    ]
    printed = command("act", run, *flags, stdin="\n".join(lines)).stdout
    return [json.loads(line)["action"] for line in printed.splitlines()]


def leaves(value):
    if isinstance(value, dict):
        return [leaf for key in sorted(value) for leaf in leaves(value[key])]
    return [leaf for each in value for leaf in leaves(each)] if isinstance(value, list) else [value]


@pytest.mark.parametrize("kind", KINDS)
def test_predict_agrees_with_act(kind):
    name, settings = KINDS[kind]
    run = understudy.train(name, out="run", **settings)
    env = gymnasium.make(name.removeprefix("gym:"), **settings.get("env_kwargs", {}))
    steps = play(env, lambda _, info: env.action_space.sample(info.get("action_mask")), 3)

    for deterministic, flags in ((True, []), (False, ["--stochastic", "--seed=5"])):
        policy = understudy.load(run, seed=0 if deterministic else 5)
        state, found = None, []
        for first, seen, info, *_ in steps:
            mask = info.get("action_mask")
            action, state = policy.predict(seen, state, [first], deterministic, action_masks=mask)
            assert kind == "functions" or env.action_space.contains(action)
            found.append(plain(action))
        assert (state is not None) == (kind in ("memory", "flow", "chunks", "functions"))
        expected = answers(run, steps, *flags)
        assert len(found) == len(expected) > 2
        assert np.array_equal(np.float32(leaves(found)), np.float32(leaves(expected)))

    # Each row of a batch has its own episode, which starts a step after the row before it.
    space, policy, state = env.observation_space, understudy.load(run), None
    own_states = [None, None]
    for pair in itertools.pairwise(steps):
        firsts, seen, infos = ([step[field] for step in pair] for field in range(3))
        masks = [info["action_mask"] for info in infos] if "action_mask" in infos[0] else None
        batch = utils.concatenate(space, seen, utils.create_empty_array(space, 2))
        actions, state = policy.predict(batch, state, firsts, action_masks=masks)
        actions = utils.iterate(utils.batch_space(env.action_space, 2), actions)
        for row, action in enumerate(actions):
            alone, own_states[row] = policy.predict(
                seen[row], own_states[row], [firsts[row]], action_masks=masks and masks[row]
            )
            if kind == "functions":
                action = {name: value for name, value in action.items() if value >= 0}
            # A search breaks its ties from a stream that each row has to itself.
            if kind != "muzero":
                np.testing.assert_allclose(leaves(plain(action)), leaves(plain(alone)), atol=1e-4)


def test_a_state_can_be_used_twice_and_only_for_its_own_batch():
    run = understudy.train("Pendulum-v1", out="run", **CLONE, network={"chunk_steps": 4})
    policy = understudy.load(run)
    first, state = policy.predict([1, 0, 0])
    second = [policy.predict([0, 1, 5], state)[0] for _ in range(2)]
    assert second[0] == second[1] != first == policy.predict([1, 0, 0])[0]
    with pytest.raises(understudy.Error, match="is for 1 observations, not 2"):
        policy.predict(np.zeros((2, 3)), state)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"observation": [0, 0, 0]}, r"has shape \(3,\), but should have \(4,\)"),
        ({"observation": [0, 0, 0, np.nan]}, "holds NaN"),
        ({"observation": np.zeros((0, 4))}, "at least one"),
        ({"observation": (np.zeros(4), {})}, "observation, info = env.reset"),
        ({"observation": np.zeros(4), "episode_start": [1, 0]}, "2 flags for 1"),
        ({"observation": np.zeros(4), "action_masks": [0, 0]}, "allows no action"),
        ({"observation": np.zeros(4), "action_masks": [1, 1, 0]}, "must be 2 booleans"),
        ({"observation": np.zeros((3, 4)), "action_masks": [1, 0]}, "2 flags for 3"),
    ],
)
def test_a_wrong_argument_is_named(pole, arguments, message):
    with pytest.raises(understudy.Error, match=message):
        understudy.load(pole).predict(**arguments)


def test_a_policy_pickles_and_a_missing_run_is_named(pole):
    seen = np.random.default_rng(0).normal(size=(50, 4))
    policy = understudy.load(pole)
    copy = pickle.loads(pickle.dumps(policy))
    assert np.array_equal(copy.predict(seen)[0], policy.predict(seen)[0])
    with pytest.raises(understudy.Error, match="nowhere holds no run"):
        understudy.load("nowhere")

"""The wrapper, the steps' function and the ONNX file must all pay what `score` gives."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.vector import utils
from support import DEMOS, play, result

import understudy

TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int64)": np.int64}
KINDS = {
    "state-action": ("CartPole-v1", {"halved_actions": [1], "reward": "classic"}),
    "state-only": ("gym:camera:Camera-v0", {"reward": "log-d"}),
    "state-transition": ("Pendulum-v1", {"logit_bound": 2}),
    "previous-action": ("gym:toys:Spot-v0", {}),
    "trajectory": ("gym:gamepad:Gamepad-v0", {"trajectory_steps": 4}),
    "functions": ("gym:skirmish:Skirmish-v0", {"discriminator": "state-action"}),
}


def random_play(env):
    def choose(observation, info):
        if "functions" in env.metadata:
            x, y = env.np_random.integers(8, size=2)
            return (
                {"function": 0, "unit": 0}
                if observation["unit_mask"][0]
                else {"function": 1, "x": x, "y": y}
            )
        return env.action_space.sample(info.get("action_mask"))

    return play(env, choose, 4)


def batched(space, values):
    return utils.concatenate(space, values, utils.create_empty_array(space, len(values)))


def onnx_rewards(file, steps):
    session = onnxruntime.InferenceSession(file)
    ports = {port.name: port for port in session.get_inputs()}
    memory = ports.pop("memory", None)
    inputs = {}
    for first, seen, info, action, (after, *_) in steps:
        step = {"observation": seen, "action": action, "next_observation": after}
        step["mask"] = info.get("action_mask")
        for name, port in ports.items():
            whole, _, key = name.partition("/")
            value = step[whole].get(key, -1) if key else step[whole]
            inputs[name] = np.array([value], TYPES.get(port.type, bool))
        if memory and first:
            inputs["memory"] = np.zeros((1, memory.shape[1]), np.float32)
        reward, absorbing, *rest = session.run(None, inputs)
        inputs |= {"memory": each for each in rest}  # noqa: B035
        yield reward.item(), absorbing.item()


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_the_reward_agrees_with_score(kind):
    name, imitation = KINDS[kind]
    with understudy.Recorder(gymnasium.make(name.removeprefix("gym:")), "demos.npz") as recorder:
        steps = random_play(recorder)
    imitation = {"discriminator": kind, "judge_endings": False, "failure_penalty": 0} | imitation
    quick = {"steps": 3_000, "replay": {"warmup_steps": 256}, "bc": {"trial_episodes": 0}}
    run = understudy.train(name, "demos.npz", "run", imitation=imitation, **quick)
    reward = understudy.Reward(run)

    wrapper = understudy.RewardWrapper(gymnasium.make(name.removeprefix("gym:")), run, discount=0.9)
    outcomes = [outcome for *_, outcome in random_play(wrapper)]
    assert [info["env_reward"] for *_, info in outcomes] == [step[4][1] for step in steps]
    paid = np.array([each[1] - each[2] * 9 * reward.absorbing_reward for each in outcomes])
    assert paid.std() > 0 and reward.absorbing_reward != 0
    starts = [index for index, step in enumerate(steps) if step[0]]
    means = [episode.mean() for episode in np.split(paid, starts[1:])]
    np.testing.assert_allclose(
        means, result("score", run, "demos.npz")["episode_rewards"], atol=1e-4
    )

    exported = list(onnx_rewards(run.export("reward.onnx", reward=True), steps))
    np.testing.assert_allclose(
        exported, [(each, reward.absorbing_reward) for each in paid], atol=1e-3
    )

    if kind == "functions":
        return
    _, seen, infos, actions, outcomes = zip(*steps[: starts[1]], strict=True)
    space = recorder.observation_space
    observations = batched(space, [*seen, outcomes[-1][0]])
    masks = [info.get("action_mask") for info in (*infos, outcomes[-1][4])]
    whole = reward.episode(observations, batched(recorder.action_space, actions), masks)
    np.testing.assert_allclose(whole, paid[: starts[1]], atol=1e-4)
    if kind in ("previous-action", "trajectory"):
        with pytest.raises(understudy.Error, match="reads earlier steps"):
            reward(seen[0], actions[0])
    else:
        assert reward(seen[0], actions[0], outcomes[0][0]) == pytest.approx(paid[0], abs=1e-4)
        before, after = (batched(space, each) for each in (seen, [step[0] for step in outcomes]))
        each = reward(before, np.array(actions), after)
        np.testing.assert_allclose(each, whole, atol=1e-4)


def test_a_fall_pays_the_absorbing_value(pole):
    env = understudy.RewardWrapper(gymnasium.make("CartPole-v1"), pole, discount=0.99)
    *_, (_, seen, _, action, (after, paid, terminated, _, _)) = play(env, lambda *_: 0, 1)
    reward = understudy.Reward(pole)
    assert terminated
    assert paid == pytest.approx(reward(seen, action, after) + 99 * reward.absorbing_reward)
    with pytest.raises(understudy.Error, match="depends on the actions"):
        reward(seen)


def test_a_fall_to_the_other_side_than_the_demonstrations_pays_less():
    run = understudy.train("CartPole-v1", DEMOS / "CartPole-v1.always-left.npz", "run", steps=4_000)
    reward = understudy.Reward(run)
    env = understudy.RewardWrapper(gymnasium.make("CartPole-v1"), run, discount=0.9)
    for push, penalty in [(0, 0), (1, 3)]:
        *_, (_, seen, _, action, (after, paid, *_)) = play(env, lambda *_, push=push: push, 1)
        ending = 9 * (reward.absorbing_reward - penalty)
        assert paid == pytest.approx(reward(seen, action, after) + ending)


def test_a_clone_has_no_reward():
    run = understudy.train("CartPole-v1", DEMOS / "CartPole-v1.npz", "run", algo="bc", steps=1_000)
    with pytest.raises(understudy.Error, match="has no discriminator"):
        understudy.Reward(run)

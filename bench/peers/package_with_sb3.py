"""Runs Understudy's Python package beside Stable Baselines3, in one process.

`predict` times one observation at the same size. `evaluate` gives our policy to the peer's
`evaluate_policy`. `reward` trains the peer's PPO on our learned reward for `park-right`.
"""

import argparse
import json
import statistics
import tempfile
import timeit
from pathlib import Path

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import understudy

DEMOS = Path(__file__).resolve().parents[2] / "examples/demos"
UNSEEN = range(5000, 5020)


def predict(folder: Path, seed: int) -> dict[str, object]:
    results = {}
    for env, peer, width in (("CartPole-v1", DQN, 64), ("Pendulum-v1", SAC, 256)):
        network = {"hidden": [width, width]}
        run = understudy.train(env, out=folder / env, steps=3_000, seed=seed, network=network)
        theirs = peer("MlpPolicy", env, policy_kwargs={"net_arch": network["hidden"]}, device="cpu")
        observation, _ = gymnasium.make(env).reset(seed=seed)
        times = {"ours": [], "theirs": []}
        for _ in range(7):
            for name, policy in (("ours", understudy.load(run)), ("theirs", theirs)):
                names = {"predict": policy.predict, "observation": observation}
                timer = timeit.Timer("predict(observation, deterministic=True)", globals=names)
                times[name].append(timer.timeit(5_000) / 5_000 * 1e6)
        medians = {f"{name}_us": statistics.median(each) for name, each in times.items()}
        results[f"{env}, {width} wide"] = medians | {
            "ratio": medians["theirs_us"] / medians["ours_us"]
        }
    return results


def evaluate(folder: Path, seed: int) -> dict[str, object]:
    results = {}
    for name, env, settings in (
        ("plain", "CartPole-v1", {}),
        ("chunks", "Pendulum-v1", {"network": {"chunk_steps": 2}}),
    ):
        demos = DEMOS / f"{env}.npz"
        run = understudy.train(env, demos, folder / name, algo="bc", seed=seed, **settings)
        mean, _ = evaluate_policy(understudy.load(run), make_vec_env(env, 4, seed=5000), 20)
        results[name] = float(mean)
    return results


def reward(folder: Path, seed: int) -> dict[str, object]:
    run = understudy.train("CartPole-v1", DEMOS / "CartPole-v1.park-right.npz", folder, seed=seed)
    envs = make_vec_env(
        lambda: understudy.RewardWrapper(gymnasium.make("CartPole-v1"), run, discount=0.99), 8, seed
    )
    model = PPO("MlpPolicy", envs, n_steps=256, batch_size=256, gamma=0.99, seed=seed, device="cpu")
    model.learn(300_000)
    env = gymnasium.make("CartPole-v1")
    episodes = []
    for start in UNSEEN:
        observation, _ = env.reset(seed=start)
        episodes.append([])
        terminated = truncated = False
        while not (terminated or truncated):
            action, _ = model.predict(observation, deterministic=True)
            observation, _, terminated, truncated, _ = env.step(action)
            episodes[-1].append(observation[0])
    return {
        "mean_return": statistics.mean(map(len, episodes)),
        "mean_x": float(np.concatenate(episodes).mean()),
    }


def main() -> None:
    parts = {part.__name__: part for part in (predict, evaluate, reward)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # One thread is PyTorch's fastest setting for networks of these sizes.
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(parts[arguments.part](Path(folder), arguments.seed)))


if __name__ == "__main__":
    main()

"""Records a scripted player, trains on its episodes, and then plays and exports the policy."""

from typing import Any

import gymnasium
from gymnasium.wrappers import FrameStackObservation

import understudy


def make() -> gymnasium.Env[Any, Any]:
    return FrameStackObservation(gymnasium.make("CartPole-v1"), 2)


with understudy.Recorder(make(), "demos.npz") as recorder:
    for seed in range(5):
        observation, info = recorder.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            push = int(observation[-1] @ [0.1, 0.5, 10, 2] > 0)
            observation, reward, terminated, truncated, info = recorder.step(push)

run = understudy.train(lambda: make(), "demos.npz", out="runs/pole", steps=50_000)
run.export("pole.onnx")

policy = understudy.load(run)
env = make()
observation, info = env.reset(seed=1000)
state = None
steps = 0
terminated = truncated = False
while not (terminated or truncated):
    action, state = policy.predict(observation, state)
    observation, reward, terminated, truncated, info = env.step(action)
    steps += 1
print(f"The policy balanced for {steps} steps")

"""Stable Baselines3's DQN on 4 x 84 x 84 bytes, with our network: updates a second, and nothing else."""

import argparse
import time

import common  # isort: split

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class Noise(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


class Convolutions(BaseFeaturesExtractor):
    def __init__(self, space: gym.Space, filters: list[int]) -> None:
        super().__init__(space, filters[1] * 10 * 10)
        first, second = nn.Conv2d(4, filters[0], 8, 4, 3), nn.Conv2d(*filters, 4, 2, 1)
        self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Flatten())

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pixels", default="16,32", help="filters of the two convolutions")
    parser.add_argument("--hidden", type=int, default=256)
    parser.add_argument("--layers", type=int, default=1)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    network = {
        "features_extractor_class": Convolutions,
        "features_extractor_kwargs": {"filters": [int(each) for each in args.pixels.split(",")]},
        "net_arch": [args.hidden] * args.layers,
    }
    model = DQN("CnnPolicy", Noise(), buffer_size=500, policy_kwargs=network, seed=args.seed)
    model.learn(200)
    # Channels last is the faster layout for PyTorch's convolutions on a CPU.
    model.policy.to(memory_format=torch.channels_last)
    model.policy.optimizer = torch.optim.Adam(model.q_net.parameters(), fused=True)
    model.train(5, args.batch)
    updates, start = 0, time.perf_counter()
    while common.since(start) < 3:
        model.train(5, args.batch)
        updates += 5
    common.report(peer="sb3", **vars(args), updates_per_s=updates / common.since(start))


if __name__ == "__main__":
    main()

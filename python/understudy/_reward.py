"""A run's learned reward, for steps and as a Gymnasium wrapper."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Iterable
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from numpy.typing import NDArray

from understudy._native import Error, LearnedReward
from understudy._policy import Which
from understudy._spaces import ABSENT, Space, flat_mask


class Reward:
    """The reward that a run's discriminator has learned from the demonstrations."""

    def __init__(self, path: str | os.PathLike[str], which: Which = "latest") -> None:
        self._arguments = (os.path.abspath(path), which)
        self._native = LearnedReward(path, which)
        self._described = described = json.loads(self._native.describe())
        self._observation = Space("observation", described["observation"], described["unread"])
        self._action = Space("action", described["action"])
        self.absorbing_reward: float = described["absorbing_reward"]
        """What training pays at every step after a termination."""
        self.discount: float = described["discount"]
        """The discount that the run was trained with."""

    def __call__(self, observation: Any, action: Any = None, next_observation: Any = None) -> Any:
        """The reward of one step as a float, or of a batch of unrelated steps as an array."""
        if self._described["context"]:
            raise Error("this reward reads earlier steps too; use `episode` or `RewardWrapper`")
        if next_observation is None and self._described["reads_next"]:
            raise Error("this reward depends on the next observation; give it too")
        before, rows = self._observation.encode(observation)
        after = observation if next_observation is None else next_observation
        after, after_rows = self._observation.encode(after)
        actions, action_rows = self._encode_action(action)
        if after_rows != rows or (actions is not None and action_rows != rows):
            raise Error("give an action and a next observation for each observation")
        count = 1 if rows is None else rows
        rewards = [
            self._native.score(
                joined([row_of(before, row, count), row_of(after, row, count)]),
                actions and row_of(actions, row, count),
                2 * self._encode_mask(None),
            )[0]
            for row in range(count)
        ]
        return rewards[0] if rows is None else np.array(rewards, np.float32)

    def episode(
        self, observations: Any, actions: Any = None, action_masks: Any = None
    ) -> NDArray[np.float32]:
        """The reward of each step of an episode, which has one more observation than actions.

        Each argument is a batch, as `predict` takes it. Any masks are those of the observations.
        """
        parts, rows = self._observation.encode(observations)
        acted, steps = self._encode_action(actions)
        if rows is None or rows < 2 or (acted is not None and steps != rows - 1):
            raise Error("give an episode's observations, the last included, and one action fewer")
        masks = [None] * rows if action_masks is None else action_masks
        flags = b"".join(self._encode_mask(mask) for mask in masks)
        return np.array(self._native.score(parts, acted, flags), np.float32)

    def _encode_action(self, action: Any) -> tuple[list[bytes] | None, int | None]:
        if action is None or not self._described["reads_actions"]:
            return None, None
        if self._described["has_functions"]:
            action = {array.keys[0]: ABSENT for array in self._action.arrays} | dict(action)
        return self._action.encode(action)

    def _encode_mask(self, mask: Any) -> bytes:
        width: int = self._described["mask_width"]
        # Only a discriminator that looks back reads masks.
        if mask is None or not (width and self._described["context"]):
            return b"\1" * width
        return flat_mask(mask).tobytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return Reward, self._arguments


class RewardWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Pays a run's learned reward in place of the environment's, so that any library can train on it.

    A termination also pays the value of the absorbing state, for which `discount` should be that
    of the algorithm that trains here. It is the run's own unless given. `info["env_reward"]` keeps
    the environment's reward.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        run: str | os.PathLike[str] | Reward,
        discount: float | None = None,
    ) -> None:
        super().__init__(env)
        self._reward = reward = run if isinstance(run, Reward) else Reward(run)
        discount = reward.discount if discount is None else discount
        if not 0 <= discount < 1:
            raise Error(f"discount is {discount}, but must be from 0 to below 1")
        self._horizon = discount / (1 - discount)
        self.absorbing_value = self._horizon * reward.absorbing_reward
        """What a termination pays beside its step's own reward, unless it is a failure."""
        steps = reward._described["context"] + 1
        self._observations: deque[list[bytes]] = deque(maxlen=steps + 1)
        self._masks: deque[bytes] = deque(maxlen=steps + 1)
        self._actions: deque[list[bytes]] = deque(maxlen=steps)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        for recent in (self._observations, self._masks, self._actions):
            recent.clear()
        self._remember(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        learned = self._reward
        encoded, _ = learned._encode_action(action)
        observation, env_reward, terminated, truncated, info = self.env.step(action)
        self._remember(observation, info)
        if encoded is not None:
            self._actions.append(encoded)
        actions = None if encoded is None else joined(self._actions)
        rewards = learned._native.score(joined(self._observations), actions, b"".join(self._masks))
        reward = rewards[-1] + learned._described["env_reward_weight"] * float(env_reward)
        if terminated and learned._native.is_success(self._observations[-1]):
            # No demonstration ended so, and training too goes on from a success as from a time limit.
            terminated, truncated = False, True
        if terminated:
            penalty = learned._native.failure_penalty(self._observations[-1])
            reward += self.absorbing_value - self._horizon * penalty
        return observation, reward, terminated, truncated, {**info, "env_reward": env_reward}

    def _remember(self, observation: Any, info: dict[str, Any]) -> None:
        self._observations.append(self._reward._observation.encode(observation)[0])
        self._masks.append(self._reward._encode_mask(info.get("action_mask")))


def joined(rows: Iterable[list[bytes]]) -> list[bytes]:
    """The bytes of each part, through all the rows."""
    return [b"".join(part) for part in zip(*rows)]


def row_of(parts: list[bytes], row: int, rows: int) -> list[bytes]:
    return [part[row * len(part) // rows : (row + 1) * len(part) // rows] for part in parts]

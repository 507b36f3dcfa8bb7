"""A vector environment as copies that are reset one by one, whatever its autoreset mode."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, utils
from understudy_spaces import MASK, WAITING, Refusal

# These are the values of Gymnasium's `AutoresetMode`.
NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"
READ_INFO = (MASK, "lives", "is_success", "success")


def is_vector(env: Any) -> bool:
    inner = getattr(env, "unwrapped", env)
    return hasattr(inner, "num_envs") and hasattr(inner, "single_action_space")


class VectorCopies:
    """All copies step together. One that the caller leaves out gets some legal action."""

    seats = 1

    def __init__(self, env: Any, count: int, time_limit: int | None) -> None:
        self.first, self.count, self.time_limit = env, count, time_limit
        batch = env if hasattr(env, "single_action_space") else env.unwrapped
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space
        self.size = batch.num_envs
        if self.size < count:
            raise Refusal(
                f"it has {self.size} copies, and not {count}. Set `actor.envs` to {self.size}"
            )
        self.batched = utils.batch_space(self.observation_space, self.size)
        declared = env.metadata.get("autoreset_mode")
        usual = SAME_STEP if gymnasium.__version__.startswith("0.") else NEXT_STEP
        self.mode = getattr(declared, "value", declared) or usual
        if self.mode not in (NEXT_STEP, SAME_STEP, DISABLED):
            raise Refusal(f'metadata["autoreset_mode"] is {declared!r}. Use an `AutoresetMode`')
        # Other vector environments may ignore `reset_mask`, and then reset every copy.
        is_of_singles = type(env) in (SyncVectorEnv, AsyncVectorEnv)
        self.takes_each_seed = is_of_singles and hasattr(env, "autoreset_mode")
        self.resets_some = self.takes_each_seed or self.mode == DISABLED
        self.takes_seed = not type(batch).__module__.startswith("envpool")
        self.ended = np.zeros(self.size, bool)
        self.clocks = np.zeros(self.size, int)
        # This is what each copy shows now, which after a same-step reset is a first observation.
        self.shown: list[tuple[Any, dict[str, Any]]] = []

    def reset(self, starts: Sequence[tuple[int, int]]) -> list[Any]:
        seeds = dict(starts)
        self.clocks[list(seeds)] = 0
        if len(seeds) == self.count or not self.shown:
            self.reset_where(None, seeds)
        elif self.resets_some:
            self.reset_where(np.isin(np.arange(self.size), list(seeds)), seeds)
        waits = self.ended & (self.mode == NEXT_STEP)
        return [(WAITING, {}) if waits[index] else self.shown[index] for index in seeds]

    def reset_where(self, chosen: Any, seeds: dict[int, int]) -> None:
        seed: Any = next(iter(seeds.values()), None) if self.takes_seed else None
        if self.takes_each_seed:
            seed = [seeds.get(index) for index in range(self.size)]
        options = {} if chosen is None else {"options": {"reset_mask": chosen.copy()}}
        fresh = self.split(*self.first.reset(seed=seed, **options))
        chosen = np.ones(self.size, bool) if chosen is None else chosen
        self.shown = [row if chosen[at] else self.shown[at] for at, row in enumerate(fresh)]
        self.ended &= ~chosen

    def step(self, indices: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        if self.mode == DISABLED and self.ended.any():
            self.reset_where(self.ended.copy(), {})
        given = dict(zip(indices, actions))
        each = [
            given[index] if index in given else self.filler(index) for index in range(self.size)
        ]
        empty: Any = utils.create_empty_array(self.action_space, self.size)
        seen, *outcomes, infos = self.first.step(utils.concatenate(self.action_space, each, empty))
        rewards, terminations, truncations = (np.asarray(part).reshape(-1) for part in outcomes)
        self.shown = self.split(seen, infos)
        # The step that only resets a copy is no step of its next episode.
        self.clocks += ~(self.ended & (self.mode == NEXT_STEP))
        self.ended = np.logical_or(terminations, truncations)
        if self.time_limit is not None:
            truncations = np.logical_or(truncations, self.clocks >= self.time_limit)
        results = []
        for index in indices:
            observation, info = self.shown[index]
            if self.ended[index] and self.mode == SAME_STEP:
                observation, info = last_of_episode(infos, index)
            ends = bool(terminations[index]), bool(truncations[index])
            results.append((observation, rewards[index], *ends, info))
        return results

    def filler(self, index: int) -> Any:
        mask = self.shown[index][1].get(MASK)
        if mask is not None and isinstance(self.action_space, spaces.Discrete):
            return self.action_space.start + np.argmax(mask)
        return self.action_space.sample()

    def split(self, observations: Any, infos: Any) -> list[tuple[Any, dict[str, Any]]]:
        rows = utils.iterate(self.batched, observations)
        return [(row, info_of(infos, index)) for index, row in enumerate(rows)]

    def close(self) -> None:
        self.first.close()


def info_of(infos: Mapping[str, Any], index: int) -> dict[str, Any]:
    """Beside each key, Gymnasium has one with an underscore that says which copies gave it."""
    given = (key for key in READ_INFO if key in infos)
    return {
        key: item_of(infos[key], index)
        for key in given
        if f"_{key}" not in infos or infos[f"_{key}"][index]
    }


def item_of(values: Any, index: int) -> Any:
    if isinstance(values, Mapping):
        return {key: item_of(each, index) for key, each in values.items()}
    return values[index] if np.ndim(values) else values


def last_of_episode(infos: Mapping[str, Any], index: int) -> tuple[Any, dict[str, Any]]:
    """The observation and the info that a same-step reset has replaced."""
    observations = infos.get("final_obs", infos.get("final_observation"))
    if observations is None:
        raise Refusal(
            'it resets in the step that ends an episode, but has no info["final_obs"] with the last'
            ' observation. Add it, or correct metadata["autoreset_mode"]'
        )
    last = infos.get("final_info", {})
    info = info_of(last, index) if isinstance(last, Mapping) else last[index]
    return item_of(observations, index), info or {}

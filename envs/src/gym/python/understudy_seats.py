"""A PettingZoo parallel environment as a fixed row of seats."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from understudy_spaces import MASK, Refusal

MAX_SEATS = 1024
LIMIT = "max_episode_steps"


class SeatedEnv:
    """Resets and steps like a Gymnasium environment, but with a list that has an item per seat."""

    def __init__(self, module: str, kwargs: dict[str, Any]) -> None:
        create = getattr(sys.modules[module], "parallel_env", None)
        if create is None:
            raise Refusal(f"`{module}` has no `parallel_env`. Name a PettingZoo parallel module")
        self.limit, self.steps = kwargs.get(LIMIT), 0
        self.spec = SimpleNamespace(max_episode_steps=self.limit)
        try:
            self.env = create(**{key: value for key, value in kwargs.items() if key != LIMIT})
        except TypeError as error:
            advice = "Check `env_kwargs` against `parallel_env`"
            raise Refusal(f"it did not take the arguments {kwargs}. {advice}") from error
        self.agents = list(self.env.possible_agents)
        if not 1 <= len(self.agents) <= MAX_SEATS:
            raise Refusal(f"it has {len(self.agents)} agents, but may have 1 to {MAX_SEATS}")
        self.metadata, self.render, self.close = self.env.metadata, self.env.render, self.env.close
        self.observation_space = self.shared(self.env.observation_space)
        self.action_space = self.shared(self.env.action_space)
        self.latest: dict[Any, tuple[Any, float, bool, bool, dict[str, Any]]] = {}

    def shared(self, space_of: Any) -> Any:
        first, space = self.agents[0], space_of(self.agents[0])
        for agent in self.agents:
            if space_of(agent) != space:
                raise Refusal(
                    f"all agents need the same spaces, but {first} has {space} and {agent} has"
                    f" {space_of(agent)}. Pad them to one shape with a wrapper"
                )
        return space

    def reset(self, seed: int) -> list[tuple[Any, dict[str, Any]]]:
        seen, infos = self.env.reset(seed=seed)
        absent = [agent for agent in self.agents if agent not in seen]
        if absent:
            raise Refusal(f"every possible agent must play from the start, but {absent} do not")
        self.latest, self.steps = {}, 0
        return [(seen[agent], with_mask(seen[agent], infos.get(agent))) for agent in self.agents]

    def step(self, actions: Any) -> list[tuple[Any, float, bool, bool, dict[str, Any]]]:
        """An agent that has left repeats its last result, with no reward."""
        playing = {
            agent: action for agent, action in zip(self.agents, actions) if self.plays(agent)
        }
        seen, rewards, terminations, truncations, infos = self.env.step(playing)
        self.steps += 1
        for agent in self.agents:
            if agent not in playing:
                last = self.latest[agent]
                self.latest[agent] = (last[0], 0.0, *last[2:])
            elif agent not in seen:
                raise Refusal(f"{agent} took a step but got no observation. Give it a last one")
            else:
                info = with_mask(seen[agent], infos.get(agent))
                ends = terminations[agent], truncations[agent] or self.steps == self.limit
                self.latest[agent] = (seen[agent], rewards[agent], *ends, info)
        return [self.latest[agent] for agent in self.agents]

    def plays(self, agent: Any) -> bool:
        return agent not in self.latest or not any(self.latest[agent][2:4])


def with_mask(observation: Any, info: dict[str, Any] | None) -> dict[str, Any]:
    """PettingZoo keeps a mask in either the observation or the info."""
    if isinstance(observation, Mapping) and MASK in observation:
        return {MASK: observation[MASK]}
    return info or {}

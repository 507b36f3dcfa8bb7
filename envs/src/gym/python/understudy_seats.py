"""A PettingZoo parallel environment as a fixed row of seats."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from understudy_spaces import MASK, WAITING, Refusal

MAX_SEATS = 1024

Result = tuple[Any, float, bool, bool, dict[str, Any]]


class SeatedEnv:
    """Resets and steps like a Gymnasium environment, but with a list that has an item per seat."""

    def __init__(self, env: Any, limit: int | None) -> None:
        self.env, self.limit, self.steps = env, limit, 0
        self.spec = SimpleNamespace(max_episode_steps=limit)
        self.agents = list(self.env.possible_agents)
        if not 1 <= len(self.agents) <= MAX_SEATS:
            raise Refusal(f"it has {len(self.agents)} agents, but may have 1 to {MAX_SEATS}")
        self.metadata, self.render, self.close = self.env.metadata, self.env.render, self.env.close
        self.observation_space = self.shared(self.env.observation_space)
        self.action_space = self.shared(self.env.action_space)
        self.latest: dict[Any, Result] = {}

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
        self.steps = 0
        self.latest = dict.fromkeys(self.agents, (WAITING, 0.0, False, False, {}))
        self.admit(seen, infos)
        if not any(map(self.plays, self.agents)):
            raise Refusal("its reset gave no agent an observation. Let one play from the start")
        return [(result[0], result[4]) for result in self.latest.values()]

    def step(self, actions: Any) -> list[Result]:
        """An agent that has left repeats its last result, with no reward."""
        playing = {
            agent: action for agent, action in zip(self.agents, actions) if self.plays(agent)
        }
        seen, rewards, terminations, truncations, infos = self.env.step(playing)
        self.steps += 1
        is_late = self.steps == self.limit
        for agent, last in self.latest.items():
            if agent not in playing:
                self.latest[agent] = (last[0], 0.0, *last[2:])
            elif agent not in seen:
                raise Refusal(f"{agent} took a step but got no observation. Give it a last one")
            else:
                info = with_mask(seen[agent], infos.get(agent))
                ends = terminations[agent], truncations[agent] or is_late
                self.latest[agent] = (seen[agent], rewards[agent], *ends, info)
        going = (each for each in seen if not (terminations.get(each) or truncations.get(each)))
        self.admit({agent: seen[agent] for agent in going if not is_late}, infos)
        if not any(map(self.plays, self.agents)):
            for agent in filter(self.waits, self.agents):
                self.latest[agent] = (WAITING, 0.0, False, True, {})
        return list(self.latest.values())

    def admit(self, seen: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        """An agent joins with its first observation, once the environment lists it as live."""
        for agent in filter(self.waits, self.agents):
            if agent in seen and agent in getattr(self.env, "agents", seen):
                info = with_mask(seen[agent], infos.get(agent))
                self.latest[agent] = (seen[agent], 0.0, False, False, info)

    def waits(self, agent: Any) -> bool:
        return self.latest[agent][0] is WAITING

    def plays(self, agent: Any) -> bool:
        return not (self.waits(agent) or any(self.latest[agent][2:4]))


def with_mask(observation: Any, info: dict[str, Any] | None) -> dict[str, Any]:
    """PettingZoo keeps a mask in either the observation or the info."""
    if isinstance(observation, Mapping) and MASK in observation:
        return {MASK: observation[MASK]}
    return info or {}

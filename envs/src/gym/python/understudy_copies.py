"""Separate copies of an environment, with the methods that a vector environment's copies have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from understudy_seats import SeatedEnv
from understudy_spaces import Refusal


class SingleCopies:
    """Results come one for each seat. Each is made only when it is read, since copies may share the
    array of their observations."""

    def __init__(self, first: Any) -> None:
        self.first, self.envs = first, [first]
        self.is_seated = isinstance(first, SeatedEnv)
        self.seats = len(first.agents) if self.is_seated else 1
        self.observation_space, self.action_space = first.observation_space, first.action_space

    def fill(self, create: Callable[[], Any], count: int, describe: Callable[[Any], Any]) -> None:
        """`describe` gives what is read of an environment's spaces, which all copies must share."""
        expected = describe(self.first)
        while len(self.envs) < count:
            env = create()
            self.envs.append(env)
            if describe(env) != expected:
                ours, theirs = ((each.observation_space, each.action_space) for each in (self, env))
                raise Refusal(f"all copies need the same spaces, but got {ours} and {theirs}")

    def reset(self, starts: Sequence[tuple[int, int]]) -> Iterable[Any]:
        results = (self.envs[index].reset(seed=seed) for index, seed in starts)
        return (seat for seats in results for seat in seats) if self.is_seated else results

    def step(self, indices: Sequence[int], actions: Any) -> Iterable[Any]:
        envs, seats = self.envs, self.seats
        if not self.is_seated:
            return (envs[index].step(action) for index, action in zip(indices, actions))
        shares = (actions[row : row + seats] for row in range(0, len(actions), seats))
        return (seat for index, share in zip(indices, shares) for seat in envs[index].step(share))

    def close(self) -> None:
        # The stack goes on to the other copies if one raises.
        with ExitStack() as stack:
            for env in self.envs:
                stack.callback(env.close)

"""DAgger (Ross et al., 2011): an expert corrects the policy in the states that it reaches."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium

from understudy._native import Error, State
from understudy._policy import Policy, load
from understudy._progress import latest
from understudy._recorder import play_by_keyboard
from understudy._recording import Recording
from understudy._run import PathLike, Run
from understudy._training import train

# Each round's episodes start from seeds of their own, far from those of evaluations and recordings.
FIRST_SEED = 1 << 29
SEEDS_PER_ROUND = 1 << 16


def correct(
    run: PathLike,
    env: gymnasium.Env[Any, Any] | Callable[[], gymnasium.Env[Any, Any]],
    expert: Callable[[Any], Any] | dict[Any, Any],
    *,
    rounds: int = 1,
    episodes: int = 10,
    every: int = 1,
    take_over: bool = False,
    play_options: dict[str, Any] | None = None,
    **settings: Any,
) -> Run:
    """Lets the run's policy play while an expert corrects it, and trains the run further on that.

    Args:
        run: A run that was trained on demonstrated actions, or its folder.
        env: The environment to play in, or the function that makes it.
        expert: A function from an observation to the right action, or to None if it has no
            correction there. Or a `keys_to_action`, as for `play`, with which a person takes over
            while a key is held, and ends the round by closing the window.
        rounds: How often to play and then train.
        episodes: The episodes in a round of an expert function.
        every: The function is asked at one step in this many, as neighbouring steps teach little more.
        take_over: Whether the function's actions are played. Otherwise they only relabel the steps.
        play_options: Further arguments for Gymnasium's `play`, such as `fps`.
        settings: Further arguments for `train`. `steps` and `time` are for each round, which otherwise
            trains as long as the first.
    """
    if min(rounds, episodes, every) < 1:
        raise Error("rounds, episodes and every must each be at least 1")
    run = run if isinstance(run, Run) else Run(run)
    if isinstance(env, str):
        raise Error("the policy plays in this process, so give `gymnasium.make(...)` and not an id")
    if callable(env) and run.function is None:
        run = Run(run, env)
    check_resumable(run)
    with contextlib.ExitStack() as stack:
        played: gymnasium.Env[Any, Any] = stack.enter_context(env()) if callable(env) else env
        for _ in range(rounds):
            folder = run.path / "corrections"
            number = next(n for n in itertools.count(1) if not any(folder.glob(f"{n}.npz*")))
            file = folder / f"{number}.npz"
            seed = FIRST_SEED + number * SEEDS_PER_ROUND
            player = Corrector(played, load(run), take_over or not callable(expert))
            try:
                if callable(expert):
                    ask_function(player, expert, range(seed, seed + episodes), every)
                else:
                    options = {"seed": seed, **(play_options or {}), "noop": None}
                    play_by_keyboard(player, expert, options)
            finally:
                # A person's work is kept even if the round fails.
                if player.recording.steps:
                    player.recording.write(file, is_correction=True)
            if not player.recording.steps:
                break
            run = train_further(run, file, settings)
    return run


def check_resumable(run: Run) -> None:
    """Fails before the expert has done any work."""
    load(run)
    if not re.search(r"^demos = ", run.stored_config(), re.MULTILINE):
        raise Error(f"{run} has no demonstrations for corrections to add to; train with `demos`")
    if run.function is None and run.needs_function():
        raise Error(f"{run} was trained on a function; give that as `env`, and not what it returns")


def train_further(run: Run, file: Path, settings: dict[str, Any]) -> Run:
    before = latest(run.path / "metrics.jsonl", 0) or {}
    used = {
        "steps": before.get("env_steps", 0) + before.get("cloned_steps", 0),
        "time": before.get("seconds", 0),
    }
    limits = {name: used[name] + settings[name] for name in used if settings.get(name)}
    files = sorted(file.parent.glob("*.npz"))
    try:
        run = train(out=run, resume=True, corrections=files, **settings | limits)
    except Error as error:
        # A file that is refused would otherwise stop every later round too.
        for refused in (each for each in files if str(each) in str(error)):
            aside = refused.rename(refused.with_suffix(".npz.refused"))
            raise Error(f"{error}\nThose corrections are set aside as {aside}") from None
        raise
    if run.result["updates"] == before.get("updates"):
        raise Error(f"{run} has reached its `stop_at_return`; give `steps` to train on {file}")
    return run


class Corrector(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Takes a label or None at each step, and records each stretch of labelled steps as an episode."""

    def __init__(self, env: gymnasium.Env[Any, Any], policy: Policy, plays_labels: bool) -> None:
        super().__init__(env)
        self.policy = policy
        self.plays_labels = plays_labels
        self.recording = Recording(env)
        self.state: State | None = None
        self.observation: Any = None
        self.info: dict[str, Any] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.observation, self.info = self.env.reset(seed=seed, options=options)
        self.state = None
        self.recording.cut()
        return self.observation, self.info

    def step(self, label: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        # The policy sees every step, so that its memory follows the episode.
        action, self.state = self.policy.predict(
            self.observation,
            self.state,
            deterministic=not self.policy.evaluated_stochastically,
            action_masks=self.info.get("action_mask"),
        )
        if label is None:
            self.recording.cut()
            result = self.env.step(action)
        else:
            self.recording.see(self.observation, self.info)
            copied = self.recording.copy_action(label)
            result = self.env.step(label if self.plays_labels else action)
            self.recording.add(copied, result)
        self.observation, *_, self.info = result
        return result


def ask_function(player: Corrector, expert: Callable[[Any], Any], seeds: range, every: int) -> None:
    steps = itertools.count()
    for seed in seeds:
        observation, _ = player.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            label = expert(observation) if next(steps) % every == 0 else None
            observation, _, terminated, truncated, _ = player.step(label)

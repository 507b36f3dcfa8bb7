"""Our search beside mctx: simulations a second, and visit counts on the same weights and inputs.

Needs mctx and safetensors, and `understudy` on the PATH.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import numpy as np
from safetensors.numpy import load_file

SUPPORT, BINS, SLOPE = 20.0, 41, 0.001
Q_BOUND = 50.0
DISCOUNT = 0.99
SECONDS = 2


def understudy(*arguments: str, stdin: str | None = None) -> list[Any]:
    command = ["understudy", *arguments, "--json", "--log=warn"]
    done = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


class World:
    """The networks of a dense muzero run, in JAX."""

    def __init__(self, run: Path, two_players: bool) -> None:
        self.weights, self.two_players = load_file(run / "policy.safetensors"), two_players
        self.actions = len(self.weights["policy_prediction.1.bias"]) - 2 * BINS

    def network(self, name: str, values: Any) -> Any:
        layers = sum(key.startswith(f"{name}.") for key in self.weights) // 2
        for layer in range(layers):
            values = jax.nn.relu(values) if layer else values
            weight, bias = (self.weights[f"{name}.{layer}.{part}"] for part in ("weight", "bias"))
            values = values @ weight + bias
        return values

    def predict(self, sums: Any) -> tuple[Any, Any, Any, Any]:
        """The state, logits, value and reward."""
        state = jax.nn.relu(jax.nn.standardize(sums, epsilon=1e-5))
        output = self.network("policy_prediction", state)
        logits, value, reward = jnp.split(output, [self.actions, self.actions + BINS], axis=1)
        return state, logits, decode(value), decode(reward)

    def root(self, observations: Any) -> Any:
        scaled = (observations - self.weights["normalizer.mean"]) / self.weights["normalizer.std"]
        state, logits, value, _ = self.predict(self.network("policy", scaled))
        return mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)

    def step(self, _params: Any, _key: Any, action: Any, state: Any) -> tuple[Any, Any]:
        if self.two_players:
            state = jnp.roll(state, state.shape[1] // 2, axis=1)
        joined = jnp.concatenate([state, jax.nn.one_hot(action, self.actions)], axis=1)
        state, logits, value, reward = self.predict(state + self.network("policy_dynamics", joined))
        discount = jnp.full_like(value, -DISCOUNT if self.two_players else DISCOUNT)
        outcome = mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits, value=value
        )
        return outcome, state

    def searcher(
        self, kind: str, simulations: int, noise: bool, bound: float
    ) -> Callable[..., Any]:
        bounded = partial(mctx.qtransform_by_min_max, min_value=-bound, max_value=bound)
        policy = {
            "gumbel": partial(mctx.gumbel_muzero_policy, gumbel_scale=float(noise)),
            "puct": partial(mctx.muzero_policy, qtransform=bounded, dirichlet_fraction=noise / 4),
        }[kind]

        def visits(observations: Any, illegal: Any = None) -> Any:
            root, key = self.root(observations), jax.random.key(0)
            found = policy((), key, root, self.step, simulations, illegal)
            return found.search_tree.summary().visit_counts

        searcher: Callable[..., Any] = jax.jit(visits)
        return searcher


def decode(logits: Any) -> Any:
    """The inverse transform, in a form that single precision can take."""
    squashed = jax.nn.softmax(logits) @ jnp.linspace(-SUPPORT, SUPPORT, BINS)
    size = jnp.abs(squashed) + 1 + SLOPE
    return jnp.sign(squashed) * ((2 * size / (jnp.sqrt(1 + 4 * SLOPE * size) + 1)) ** 2 - 1)


def train(folder: Path, env: str, kind: str, bound: float, flags: argparse.Namespace) -> Path:
    settings = {
        "network.hidden": f"{flags.hidden},{flags.hidden}",
        "learner.discount": DISCOUNT,
        "evaluation.episodes": 1,
        "muzero.state_width": flags.hidden,
        "muzero.support": SUPPORT,
        "muzero.support_bins": BINS,
        "muzero.search": kind,
        "muzero.q_bound": bound if kind == "puct" else 0,
        "muzero.evaluation_simulations": flags.simulations,
    }
    run, sets = folder / f"{env}-{kind}", [f"--set={key}={it}" for key, it in settings.items()]
    understudy("train", f"--env={env}", "--algo=muzero", "--steps=25000", f"--out={run}", *sets)
    return run


def agreement(run: Path, env: str, search: Callable[..., Any]) -> str:
    """On the observations of random play."""
    played = run / "played.npz"
    understudy("record", f"--env={env}", "--policy=random", "--episodes=25", f"--out={played}")
    recorded = np.load(played)
    seen = recorded["observations"].reshape(len(recorded["rewards"]), -1)
    masks = recorded.get("action_masks", np.ones((len(seen), 2), bool))
    lines = [
        json.dumps({"observation": o.tolist(), "mask": m.tolist()}) for o, m in zip(seen, masks)
    ]
    ours = np.array(
        [each["visits"] for each in understudy("act", str(run), stdin="\n".join(lines))]
    )
    same = (ours == np.asarray(search(seen, 1.0 - masks))).all(axis=1)
    return f"{same.sum()} of {len(same)} roots have the same visit counts"


def speeds(kind: str, search: Callable[..., Any], flags: argparse.Namespace) -> tuple[float, float]:
    sizes = [f"--{name}={getattr(flags, name)}" for name in ("hidden", "batch", "simulations")]
    bench = ["bench", "search", *sizes, f"--seconds={SECONDS}", *["--puct"] * (kind == "puct")]
    ours = understudy(*bench)[0]["simulations_per_s"]
    seen = jax.random.uniform(jax.random.key(0), (flags.batch, 4), minval=-0.05, maxval=0.05)
    search(seen).block_until_ready()
    start, searches = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        search(seen).block_until_ready()
        searches += 1
    return ours, searches * flags.batch * flags.simulations / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in [("hidden", 64), ("batch", 64), ("simulations", 32)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("gumbel", "puct"):
            for env, bound in [("ConnectFour", 1.0), ("CartPole-v1", Q_BOUND)]:
                run = train(Path(folder), env, kind, bound, flags)
                world = World(run, two_players=env == "ConnectFour")
                quiet = world.searcher(kind, flags.simulations, noise=False, bound=bound)
                print(f"{kind} on {env}: {agreement(run, env, quiet)}")
            noisy = world.searcher(kind, flags.simulations, noise=True, bound=Q_BOUND)
            rounds = [speeds(kind, noisy, flags) for _ in range(3)]
            ours, theirs = map(statistics.median, zip(*rounds))
            print(
                f"{kind}: {ours:.0f} simulations/s against {theirs:.0f}, {ours / theirs:.1f} times"
            )


if __name__ == "__main__":
    main()

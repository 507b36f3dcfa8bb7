"""Two compiled JAX loops on CartPole's shapes: `cloning` updates, and rejax's `ppo` with gymnax.

Compilation is left out of both times.
"""

import argparse
import time

import common  # isort: split

import flax.linen as nn
import jax
import optax
from rejax import PPO

UPDATES = 1_000
EXAMPLES = 5_000


def cloning(args: argparse.Namespace, key: jax.Array) -> dict[str, object]:
    hidden = [part for _ in range(args.layers) for part in (nn.Dense(args.hidden), nn.relu)]
    network = nn.Sequential([*hidden, nn.Dense(2)])
    observations = jax.random.normal(key, (EXAMPLES, 4))
    actions = (observations.sum(1) > 0).astype(int)
    optimizer = optax.adam(1e-3)

    def loss(weights, rows):
        logits = network.apply(weights, observations[rows])
        return optax.softmax_cross_entropy_with_integer_labels(logits, actions[rows]).mean()

    def update(carried, rows):
        weights, state = carried
        changes, state = optimizer.update(jax.grad(loss)(weights, rows), state)
        return (optax.apply_updates(weights, changes), state), None

    weights = network.init(key, observations[:1])
    inputs = (
        (weights, optimizer.init(weights)),
        jax.random.randint(key, (UPDATES, args.batch), 0, EXAMPLES),
    )
    train = jax.jit(lambda *inputs: jax.lax.scan(update, *inputs)).lower(*inputs).compile()
    start = time.perf_counter()
    jax.block_until_ready(train(*inputs))
    return {"updates_per_s": UPDATES / common.since(start)}


def ppo(args: argparse.Namespace, key: jax.Array) -> dict[str, object]:
    algorithm = PPO.create(
        env="CartPole-v1",
        agent_kwargs={"hidden_layer_sizes": [args.hidden] * args.layers, "activation": "relu"},
        total_timesteps=args.steps,
        eval_freq=args.steps,
        num_envs=256,
        num_steps=64,
        num_epochs=1,
        num_minibatches=256 * 64 // args.batch,
        learning_rate=args.learning_rate,
        skip_initial_evaluation=True,
    )
    train = jax.jit(algorithm.train).lower(key).compile()
    start = time.perf_counter()
    _, (_, returns) = jax.block_until_ready(train(key))
    return {
        "steps_per_s": args.steps / common.since(start),
        "mean_return": float(returns[-1].mean()),
    }


def main() -> None:
    parts = {"cloning": cloning, "ppo": ppo}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--batch", type=int, default=4_096)
    parser.add_argument("--learning-rate", type=float, default=5e-3)
    parser.add_argument("--steps", type=int, default=1 << 21)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    common.report(peer="jax", **vars(args), **parts[args.part](args, jax.random.PRNGKey(args.seed)))


if __name__ == "__main__":
    main()

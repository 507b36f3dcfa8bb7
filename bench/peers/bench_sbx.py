"""SBX's SAC or CrossQ: seconds to a return on HalfCheetah, less evaluations.

The network, batch, learning rate and steps for each update are Understudy's unless flags say otherwise.
"""

import argparse

import common  # isort: split

import sbx
from stable_baselines3.common.env_util import make_vec_env

ENV = "HalfCheetah-v5"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algo", choices=["SAC", "CrossQ"])
    parser.add_argument("--target", type=float, default=5_000)
    parser.add_argument("--cap", type=float, default=900, help="seconds")
    parser.add_argument("--eval-steps", type=int, default=10_000)
    parser.add_argument("--hidden", type=int, default=128)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--rate", type=float, default=1e-3)
    parser.add_argument("--envs", type=int, default=16)
    parser.add_argument("--steps-per-update", type=int, default=4)
    parser.add_argument("--updates-per-call", type=int, default=32, help="in one compiled loop")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    steps_per_call = args.updates_per_call * args.steps_per_update
    model = getattr(sbx, args.algo)(
        "MlpPolicy",
        make_vec_env(ENV, args.envs, seed=args.seed),
        learning_rate=args.rate,
        batch_size=args.batch,
        train_freq=max(steps_per_call // args.envs, 1),
        gradient_steps=args.updates_per_call,
        policy_kwargs={"net_arch": [args.hidden] * 2},
        seed=args.seed,
    )
    # These first steps compile the update, which is not timed.
    model.learn(200 + 2 * steps_per_call)
    race = common.Race(ENV, args.target, args.cap)

    def policy(observations):
        return model.predict(observations, deterministic=True)[0]

    while True:
        model.learn(args.eval_steps, lambda *_: not race.expired(), reset_num_timesteps=False)
        if race.finished(policy, model.num_timesteps):
            break
    common.report(peer="sbx", **vars(args), **race.summary())


if __name__ == "__main__":
    main()

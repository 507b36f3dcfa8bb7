"""SBX's SAC or CrossQ, with their defaults: seconds to a return on HalfCheetah, less evaluations."""

import argparse

import common  # isort: split

import sbx

ENV = "HalfCheetah-v5"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algo", choices=["SAC", "CrossQ"])
    parser.add_argument("--target", type=float, default=5_000)
    parser.add_argument("--cap", type=float, default=900, help="seconds")
    parser.add_argument("--eval-steps", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    model = getattr(sbx, args.algo)("MlpPolicy", ENV, seed=args.seed)
    # These first steps compile the update, which is not timed.
    model.learn(200)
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

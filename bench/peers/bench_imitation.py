"""imitation GAIL: training time until the greedy policy reaches a normalised score."""

import argparse
import itertools
import json
import tempfile
from pathlib import Path

import common  # isort: split

import numpy as np
import torch
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.policies.base import FeedForward32Policy
from imitation.policies.replay_buffer_wrapper import ReplayBufferRewardWrapper
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env

IMPORT_S = common.since(common.STARTED)
DEMOS = Path(__file__).resolve().parents[2] / "examples" / "demos"


def load_demos(env_id: str) -> Transitions:
    with np.load(DEMOS / f"{env_id}.npz") as data:
        return Transitions(
            obs=data["observations"],
            acts=data["actions"],
            next_obs=data["next_observations"],
            dones=np.logical_or(data["terminations"], data["truncations"]),
            infos=np.array([{}] * len(data["actions"])),
        )


def make_trainer(env_id: str, preset: str, seed: int, log_dir: str) -> GAIL:
    venv = make_vec_env(env_id, n_envs=1 if preset == "sac" else 8, seed=seed)
    shared = {"env": venv, "seed": seed, "device": "cpu"}
    if preset == "tutorial":  # the GAIL tutorial: rounds of 16,384 steps
        generator = PPO("MlpPolicy", learning_rate=4e-4, gamma=0.95, n_epochs=5, **shared)
        rounds = {"n_disc_updates_per_round": 8, "gen_replay_buffer_capacity": 512}
    elif preset == "cli":  # the defaults of `train_adversarial gail`: rounds of 2,048 steps
        generator = PPO(FeedForward32Policy, n_steps=256, **shared)
        rounds = {"n_disc_updates_per_round": 4}
    else:  # RL Zoo's SAC, with replayed rewards recomputed by the current discriminator
        generator = SAC(
            "MlpPolicy",
            learning_rate=1e-3,
            replay_buffer_class=ReplayBufferRewardWrapper,
            replay_buffer_kwargs={
                "replay_buffer_class": ReplayBuffer,
                "reward_fn": lambda **batch: trainer.reward_train.predict_processed(**batch),
            },
            **shared,
        )
        rounds = {
            "n_disc_updates_per_round": 8,
            "gen_train_timesteps": 200,
            "gen_replay_buffer_capacity": 10_000,
        }
    demos = load_demos(env_id)
    trainer = GAIL(
        demonstrations=demos,
        demo_batch_size=min(1024, len(demos)),
        venv=venv,
        gen_algo=generator,
        reward_net=BasicRewardNet(
            venv.observation_space, venv.action_space, normalize_input_layer=RunningNorm
        ),
        allow_variable_horizon=env_id != "Pendulum-v1",
        custom_logger=logger.configure(log_dir, format_strs=[]),
        **rounds,
    )
    return trainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("--preset", choices=["tutorial", "cli", "sac"], default="cli")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--score", type=float, default=0.95, help="0 is random, 1 is the expert")
    parser.add_argument("--cap", type=float, default=150, help="seconds of training")
    parser.add_argument("--eval-rounds", type=int, default=1, help="rounds between evaluations")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    scores = json.loads((DEMOS / "scores.json").read_text())[args.env]
    floor, span = scores["random"], scores["expert"] - scores["random"]

    with tempfile.TemporaryDirectory() as log_dir:
        trainer = make_trainer(args.env, args.preset, args.seed, log_dir)

        def greedy(observations: np.ndarray) -> np.ndarray:
            return trainer.policy.predict(observations, deterministic=True)[0]

        race = common.Race(args.env, floor + args.score * span, args.cap)
        for done in itertools.count(1):
            trainer.train(trainer.gen_train_timesteps)
            due = done % args.eval_rounds == 0 or race.expired()
            if due and race.finished(greedy, trainer.gen_algo.num_timesteps):
                break

    common.report(
        peer="imitation",
        **vars(args),
        **race.summary(),
        best_score=(race.best - floor) / span,
        import_s=IMPORT_S,
    )


if __name__ == "__main__":
    main()

import subprocess
import sys

import gymnasium
import numpy as np
import pygame
import pytest
from support import DEMOS, balance, play, result

import understudy


class Typist(gymnasium.Wrapper):
    """Holds the key `d` from step 10 to step 14, and closes the window at step 25."""

    steps = 0

    def step(self, action):
        self.steps += 1
        kind = {10: pygame.KEYDOWN, 14: pygame.KEYUP, 25: pygame.QUIT}.get(self.steps)
        if kind is not None:
            pygame.event.post(pygame.event.Event(kind, key=ord("d")))
        return self.env.step(action)


@pytest.fixture
def typist(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    return Typist(gymnasium.make("MountainCar-v0", render_mode="rgb_array"))


@pytest.mark.parametrize("name", ["Pendulum-v1", "Taxi-v4", "toys:Parts-v0", "gamepad:Gamepad-v0"])
def test_a_recording_fits_its_environment(name):
    with understudy.Recorder(gymnasium.make(name), "new/demos.npz") as env:
        steps = play(env, lambda _, info: env.action_space.sample(info.get("action_mask")), 3)
    summary = result("demos", "new/demos.npz", f"--env=gym:{name}")
    assert (summary["episodes"], summary["steps"]) == (3, len(steps))
    assert summary["mean_return"] == pytest.approx(sum(step[4][1] for step in steps) / 3, rel=1e-5)


def test_steps_are_copied_and_a_reset_ends_an_episode():
    shared = np.zeros(4, np.float32)
    reuse = lambda seen: np.copyto(shared, seen) or shared
    plain = gymnasium.make("CartPole-v1")
    env = gymnasium.wrappers.TransformObservation(plain, reuse, plain.observation_space)
    with understudy.Recorder(env, "demos.npz") as env:
        seen = []
        for steps in (3, 0, 2):
            env.reset(seed=steps)
            seen += [env.step(0)[0].copy() for _ in range(steps)]
    saved = np.load("demos.npz")
    assert np.array_equal(saved["next_observations"], seen)
    assert saved["truncations"].tolist() == [0, 0, 1, 0, 1]


def test_a_script_that_fails_keeps_its_steps_and_an_empty_recorder_replaces_nothing():
    script = (
        "import gymnasium, understudy; env = understudy.Recorder(gymnasium.make('CartPole-v1'),"
        " 'demos.npz'); env.reset(); env.step(0); env.step(1); 1 / 0"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 1
    understudy.Recorder(gymnasium.make("CartPole-v1"), "demos.npz").close()
    assert np.load("demos.npz")["actions"].tolist() == [0, 1]
    with pytest.raises(understudy.Error, match="ends in .npz"):
        understudy.Recorder(gymnasium.make("CartPole-v1"), "notes.txt")


def test_a_person_plays_by_keyboard(typist):
    understudy.play(typist, "demos.npz", {"d": 2}, noop=1, fps=1_000)
    assert np.load("demos.npz")["actions"].tolist() == [1] * 10 + [2] * 4 + [1] * 11


def test_a_person_takes_over_while_a_key_is_held(typist):
    run = understudy.train(
        "MountainCar-v0", DEMOS / "MountainCar-v0.npz", "run", algo="bc", steps=6_400
    )
    run = understudy.correct(run, typist, {"d": 2}, play_options={"fps": 1_000})
    saved = np.load("run/corrections/1.npz")
    assert saved["actions"].tolist() == [2] * 4 and saved["is_correction"].all()
    assert run.result["cloned_steps"] == 12_800


@pytest.mark.parametrize("algo", ["bc", "soft-q"])
def test_corrections_teach_an_action_that_no_demonstration_has(algo):
    make = lambda: gymnasium.make("CartPole-v1", max_episode_steps=100)
    with understudy.Recorder(make(), "demos.npz") as env:
        play(env, lambda seen, _: balance(seen), 10)
    demos = dict(np.load("demos.npz"))
    demos["weights"] = 0.05 * (demos["actions"] == 0)
    # Cloning outweighs the critic, so only corrections can teach the other action.
    settings = (
        {"steps": 40_000}
        if algo == "bc"
        else {"steps": 4_000, "imitation": {"cloning_weight": 1e3}}
    )
    run = understudy.train(make, demos, "run", algo=algo, **settings)
    uncorrected = understudy.load(run, "latest")
    run = understudy.correct(run, make, balance, rounds=2, steps=40_000)
    rounds = [np.load(file) for file in run.path.glob("corrections/*.npz")]
    assert len(rounds) == 2
    seen = np.concatenate([each["observations"][each["actions"] == 1] for each in rounds])
    policies = uncorrected, understudy.load(run, "latest")
    before, after = (policy.predict(seen)[0].mean() for policy in policies)
    assert before < 0.1 and after > 0.5


def test_no_recorder_replaces_anothers_steps():
    make = lambda: understudy.Recorder(gymnasium.make("CartPole-v1"), "all/demos.npz")
    envs = gymnasium.vector.SyncVectorEnv([make] * 3)
    envs.reset(seed=0)
    for _ in range(5):
        envs.step([0, 1, 0])
    envs.close()
    with pytest.raises(understudy.Error, match="train without it"):
        understudy.train(make, "all", "run")
    assert result("demos", "all")["steps"] == 15


def test_an_automatic_reset_is_no_step():
    env = gymnasium.wrappers.Autoreset(gymnasium.make("CartPole-v1", max_episode_steps=3))
    with understudy.Recorder(env, "demos.npz") as env:
        env.reset(seed=0)
        for _ in range(7):
            env.step(0)
    assert np.load("demos.npz")["rewards"].tolist() == [1] * 6


def test_rounds_go_on_after_a_bad_label_and_a_move():
    make = lambda: gymnasium.make("CartPole-v1", max_episode_steps=20)
    arrays = dict(np.load(DEMOS / "CartPole-v1.npz"))
    run = understudy.train(make, arrays, "run", algo="bc", steps=3_200)
    with pytest.raises(understudy.Error, match="was trained on a function"):
        understudy.correct("run", make(), balance)
    with pytest.raises(understudy.Error, match="set aside"):
        understudy.correct(run, make, lambda _: 2, episodes=1)
    understudy.correct(run, make, balance, episodes=1, steps=640)
    run.path.rename("moved")
    run = understudy.correct("moved", make, balance, episodes=1, rounds=2, steps=640)
    assert run.result["cloned_steps"] == 3_200 + 3 * 640
    assert run.stored_config().count("corrections/") == 3

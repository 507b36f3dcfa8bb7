import gymnasium
import pytest
from support import DEMOS, MODULES

import understudy


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("UNDERSTUDY_PYTHON", raising=False)
    monkeypatch.setenv("PYTHONPATH", ":".join(MODULES))


@pytest.fixture(scope="session")
def pole(tmp_path_factory):
    """A brief run that imitates on CartPole, in a function's environment."""
    return understudy.train(
        lambda: gymnasium.make("CartPole-v1"),
        DEMOS / "CartPole-v1.npz",
        tmp_path_factory.mktemp("pole"),
        steps=8_000,
    )

"""Give it a simulator and a few demonstrations, and get a policy back.

run = understudy.train(lambda: gymnasium.make("CartPole-v1"), "demos.npz", out="runs/pole")
action, state = understudy.load(run).predict(observation)
"""

import importlib
from typing import TYPE_CHECKING

from understudy._native import VERSION, Error

if TYPE_CHECKING:
    from understudy._corrections import correct
    from understudy._policy import Policy, load
    from understudy._recorder import Recorder, play
    from understudy._reward import Reward, RewardWrapper
    from understudy._run import Report, Run, report
    from understudy._training import train

__version__ = VERSION
__all__ = [
    "Error",
    "Policy",
    "Recorder",
    "Report",
    "Reward",
    "RewardWrapper",
    "Run",
    "correct",
    "load",
    "play",
    "report",
    "train",
]

# Every process of a cluster imports this package, and none of them needs NumPy or Gymnasium.
_HOMES = {
    "Policy": "_policy",
    "Recorder": "_recorder",
    "Report": "_run",
    "Reward": "_reward",
    "RewardWrapper": "_reward",
    "Run": "_run",
    "correct": "_corrections",
    "load": "_policy",
    "play": "_recorder",
    "report": "_run",
    "train": "_training",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

"""Atari games from ale-py, with the preprocessing of Mnih et al. (2015)."""

import re
from typing import Any

import gymnasium

from polyak.core.extras import optional

USUAL_OPTIONS = {"frame_stack": 4, "reward_clip": 1.0}
"""The rest of that preprocessing. These are settings of the run, so the user can change them."""

_FRAME_SKIP = 4


def is_game(name: str) -> bool:
    """Whether an id is one of ale-py's."""
    return re.fullmatch(r"ALE/.+|\w+NoFrameskip-v\d", name) is not None


def register() -> None:
    """Make the games' ids known to Gymnasium."""
    ale = optional("ale_py", "atari")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)  # or every copy prints a banner


def make(name: str, kwargs: dict[str, Any]) -> gymnasium.Env:
    """Up to 30 no-ops at the start; then the brighter of each step's last two frames, in grey at
    84x84. A game whose observation is its RAM is left as it is."""
    if kwargs.get("obs_type") == "ram":
        return gymnasium.make(name, disable_env_checker=True, **kwargs)
    optional("cv2", "atari")
    # The wrapper skips frames and reads the screen itself, so the game's own picture is unused.
    raw: dict[str, Any] = {"obs_type": "grayscale"} | kwargs | {"frameskip": 1}
    env = gymnasium.make(name, disable_env_checker=True, **raw)
    skip = kwargs.get("frameskip", _FRAME_SKIP)
    return gymnasium.wrappers.AtariPreprocessing(env, noop_max=30, frame_skip=skip)

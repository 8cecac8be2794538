"""Gymnasium wrappers."""

from typing import Any

import gymnasium
import numpy as np

from polyak.core.errors import SettingsError
from polyak.envs.actions import actions_for
from polyak.envs.options import EnvOptions


class ActionLevels(gymnasium.ActionWrapper):
    """Presents a Box action space as MultiDiscrete, with evenly spaced levels from low to high.

    The setting `action_levels` does the same inside Polyak, for JAX environments too, and its
    policies return the Box's own actions.
    """

    def __init__(self, env: gymnasium.Env, levels: int) -> None:
        super().__init__(env)
        if (checked := EnvOptions(action_levels=levels).action_levels) is None:
            raise SettingsError("levels must be a whole number of at least 2.")
        self._actions = actions_for(env.action_space, checked)
        self.action_space = gymnasium.spaces.MultiDiscrete(list(self._actions.branches))

    def action(self, action: Any) -> np.ndarray:
        return self._actions.decode(np.asarray(action)[None])[0, ...]

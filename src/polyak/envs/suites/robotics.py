"""Gymnasium-Robotics."""

import re
import sys
import types
from typing import Any

import numpy as np

from polyak.core.extras import optional

_IDS = re.compile("Fetch|Hand(Reach|Manipulate)|(Point|Ant)Maze_|AdroitHand|FrankaKitchen")


def is_task(name: str) -> bool:
    """Whether the id looks like one of its own."""
    return _IDS.match(name) is not None


def is_imported() -> bool:
    """If not, a registered id that looks like one of its own is the user's."""
    return "gymnasium_robotics" in sys.modules


def register() -> None:
    """Make its ids known, and mend its joint helpers if this MuJoCo breaks them.

    In MuJoCo 4.2 an enum no longer equals a NumPy integer, which fails an assertion in
    Gymnasium-Robotics 1.4. Only that package's view of the enum is replaced.
    """
    helpers: Any = optional("gymnasium_robotics.utils.mujoco_utils", "robotics")
    joints = helpers.mujoco.mjtJoint
    if np.int32(int(joints.mjJNT_HINGE)) not in (joints.mjJNT_HINGE,):
        plain = types.SimpleNamespace(**{name: int(x) for name, x in joints.__members__.items()})
        helpers.mujoco = types.SimpleNamespace(**vars(helpers.mujoco) | {"mjtJoint": plain})

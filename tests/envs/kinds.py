"""One Gymnasium environment in each form that the host loop takes."""

import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from tests.envs.scripted import play

MODES = {"single": None} | {mode.name: mode for mode in AutoresetMode}
in_every_form = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


def in_form(mode, *makers):
    """The first environment alone, or all of them as a vector environment."""
    return makers[0] if mode is None else SyncVectorEnv(makers, autoreset_mode=mode)


def first_of(mode, makers, rounds, **options):
    """The transitions and episodes of the first environment."""
    transitions, episodes = play(in_form(mode, *makers), rounds, **options)
    return transitions[0], [episode for episode in episodes if episode.env == 0]

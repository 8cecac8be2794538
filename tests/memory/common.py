"""Agents with memory that do not learn, so that what they saw can be worked out afterwards."""

import gymnasium
import numpy as np

from tests.support.envs import Drift
from tests.support.runs import tiny

MEMORY = {"memory": "gru", "context": 8, "memory_size": 3}


def frozen(name, **settings):
    return tiny(name, **MEMORY | {"learning_rate": 0, "batch_size": 6} | settings)


def recorded(episodes, **kwargs):
    """A maker of `Drift`s that add each episode to a list, as `(observations, actions)`."""

    class Recorded(gymnasium.Wrapper):
        def reset(self, **arguments):
            obs, info = super().reset(**arguments)
            self.episode = [obs], []
            episodes.append(self.episode)
            return obs, info

        def step(self, action):
            result = super().step(action)
            self.episode[0].append(result[0])
            self.episode[1].append(np.copy(action))
            return result

    return lambda: Recorded(Drift(**kwargs))


def after(policy, observations, actions):
    """A controller that has seen these observations, with these actions between them."""
    controller = policy.controller()
    for obs, previous in zip(observations, [None, *actions], strict=False):
        controller.act(obs, previous_action=previous)
    return controller


def greedy(policy, observations, actions):
    """The policy's action at the last observation of an episode so far."""
    controller = after(policy, observations[:-1], actions)
    return controller.act(observations[-1], previous_action=actions[-1] if actions else None)

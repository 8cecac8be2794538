"""Any function from an observation to an action, evaluated on the episodes that a policy gets."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from polyak.core import keys
from polyak.envs.episodes import Episode
from polyak.envs.interface import Interface
from polyak.envs.jax_env import JaxEnv
from polyak.policy.calibration import Calibration
from polyak.policy.rollouts import Rollout


class Baseline:
    """It has the methods of a `Snapshot` that `play_on_host` calls. Its values are all 0."""

    gamma = 0.0

    def __init__(self, function: Callable[[Any], Any], interface: Interface) -> None:
        self._function, self.interface = function, interface

    def evaluation_memory(self, count: int) -> None:
        """It keeps none."""

    def learning_reward(self, reward: np.ndarray, memory: None, action: Any) -> np.ndarray:
        """The environment's own."""
        return reward

    def act_and_value(self, obs: Any, mask: Any, memory: None) -> tuple[Any, Any, None]:
        """The function's action for each of a batch of observations, in an agent's units."""
        interface, columns = self.interface, jax.tree.leaves(obs)
        paths, actions = [part.path for part in interface.frames.parts], []
        for row in zip(*columns, strict=True):
            given = _nested(interface.observation_space, (), dict(zip(paths, row, strict=True)))
            actions.append(interface.actions.encode(self._function(given), 1))
        return np.concatenate(actions), np.zeros(len(actions)), None

    def play_in_jax(
        self, env: JaxEnv, count: int, max_steps: int, seed: int, stream: keys.Stream
    ) -> list[Rollout]:
        """As `CompiledRollouts` does, but a step at a time, since the function is plain Python."""
        root: Any = keys.root(seed)
        start = jax.jit(lambda: env.start(keys.derive(root, stream, 0), count))
        move = jax.jit(lambda time, *given: env.step(keys.derive(root, stream, time), *given))
        state, first = start()
        obs, playing = jax.device_get(first.reset_obs), set(range(count))
        episodes = [Episode(index, 0.0, 0) for index in range(count)]
        for time in range(1, max_steps + 1):
            state, *results = move(time, state, self.act_and_value(obs, None, None)[0])
            step, info = jax.device_get(results)
            for i in playing:
                own = {name: column.item(i) for name, column in info.items()}
                episodes[i] = Episode(i, episodes[i].total_reward + step.reward.item(i), time, own)
            playing -= set(np.flatnonzero(step.terminated | step.truncated).tolist())
            obs = step.next_obs
            if not playing:
                break
        return [Rollout(episode, Calibration(), episode.env in playing) for episode in episodes]


def _nested(space: Any, path: tuple, arrays: dict[tuple, Any]) -> Any:
    """An observation in the form of its space."""
    if isinstance(space, spaces.Dict):
        return {key: _nested(child, (*path, key), arrays) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(child, (*path, i), arrays) for i, child in enumerate(space))
    return (
        int(arrays[path])
        if isinstance(space, spaces.Discrete)
        else np.array(arrays[path], space.dtype)
    )

"""Single Gymnasium environments, which Polyak resets itself."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from polyak.core.errors import EnvError
from polyak.core.keys import Stream, episode_seed
from polyak.envs.episodes import Episode
from polyak.envs.host import OLD_GYM, HostEnvs
from polyak.envs.inbox import as_flag, as_reward
from polyak.envs.interface import MASK_KEY, Interface
from polyak.envs.options import EnvOptions

LONGEST_REPLAYED_EPISODE = 100_000


class Copies(HostEnvs):
    """Each episode is reset with its own derived seed.

    So an open episode is described by that seed and its actions, and `restore` reaches the same
    state by playing them again, with no need to serialise a simulator. That is done only if the
    environments are `replayable`: one that the user handed over may be a real machine.
    """

    def __init__(
        self,
        name: str,
        envs: list[Any],
        options: EnvOptions,
        seed: int,
        stream: Stream,
        *,
        replayable: bool,
    ) -> None:
        self._envs, self._seed, self._stream, self._replayable = envs, seed, stream, replayable
        self._episodes = [0] * len(envs)
        self._actions: list[list[np.ndarray]] = [[] for _ in envs]
        spaces = (envs[0].observation_space, envs[0].action_space)
        Interface(*spaces, options)  # refuses unfit spaces before anything is reset
        first = [self._reset(0)]
        super().__init__(
            name, Interface(*spaces, options, mask_in_info=MASK_KEY in first[0][1]), len(envs)
        )
        for env in range(self.count):
            self._put_reset(env, first.pop() if first else self._reset(env))
        self._refuse_faults()

    @property
    def envs(self) -> list[Any]:
        return self._envs

    def start(self) -> None:
        for env in range(self.count):
            self._finish(env, {})
            self._next_episode(env)
            self.inbox.cut(env)
        self._refuse_faults()

    def rewind(self) -> None:
        if self.steps:
            self.steps, self._episodes = 0, [-1] * self.count
            self.start()

    def step(self, actions: np.ndarray) -> list[Episode]:
        # Nothing is counted until every environment has answered, so a crash in one of them
        # leaves a state that can be saved.
        decoded = self.interface.actions.decode(actions)
        results = [self._step(env, decoded[env, ...]) for env in range(self.count)]
        self._refuse_faults()
        finished = []
        for env, (reward, ended, info) in enumerate(results):
            self._tally(env, reward)
            if ended:
                finished.append(self._finish(env, info))
                self._next_episode(env)
            elif self._replayable and self._lengths[env] <= LONGEST_REPLAYED_EPISODE:
                self._actions[env].append(actions[env])
        if finished:
            self._refuse_faults()
        return finished

    def snapshot(self) -> dict[str, np.ndarray]:
        tensors = {"episodes": np.array(self._episodes), "lengths": np.array(self._lengths)}
        tensors["returns"] = np.array(self._returns)
        return tensors | {f"actions/{env}": np.array(a) for env, a in enumerate(self._actions)}

    def restore(self, snapshot: Mapping[str, np.ndarray], obs: Any) -> bool:
        self._episodes = snapshot["episodes"].tolist()
        if "lengths" not in snapshot:
            return False
        steps = self.steps
        same = all(
            self._replay(env, snapshot, jax.tree.map(lambda x, env=env: x[env], obs))
            for env in range(self.count)
        )
        self.steps = steps
        return same

    def _replay(self, env: int, snapshot: Mapping[str, np.ndarray], obs: Any) -> bool:
        actions = snapshot[f"actions/{env}"]
        if not self._replayable or len(actions) != snapshot["lengths"][env]:
            return False
        self._put_reset(env, self._reset(env))
        for action in actions:
            reward, ended, _ = self._step(env, self.interface.actions.decode(action[None])[0, ...])
            self._tally(env, reward)
            if ended:
                return False
        self._actions[env] = list(actions)
        reached = self.inbox.step.next_obs if len(actions) else self.inbox.step.reset_obs
        same = jax.tree.map(lambda x, y: np.array_equal(x[env], y), reached, obs)
        return jax.tree.all(same) and self._returns[env] == snapshot["returns"][env]

    def _step(self, env: int, action: np.ndarray) -> tuple[float, bool, Mapping[str, Any]]:
        result = self._envs[env].step(self.interface.actions.single(action))
        step = self.inbox.step
        try:
            if len(result) != 5:
                raise EnvError(OLD_GYM)
            obs, reward, terminated, truncated, info = result
            reward = as_reward(reward)
            terminated = as_flag(terminated, "terminated")
            truncated = as_flag(truncated, "truncated")
            self.inbox.put_next(env, obs, info)
        except EnvError as error:
            raise self._error(env, error) from None
        step.valid[env], step.reward[env] = True, reward
        step.terminated[env], step.truncated[env] = terminated, truncated
        return reward, terminated or truncated, info

    def _next_episode(self, env: int) -> None:
        self._episodes[env] += 1
        self._actions[env] = []
        self._put_reset(env, self._reset(env))

    def _reset(self, env: int) -> tuple[Any, Mapping[str, Any]]:
        seed = episode_seed(self._seed, self._stream, env, self._episodes[env])
        try:
            result = self._envs[env].reset(seed=seed)
        except TypeError as error:
            if "reset() got an unexpected keyword argument 'seed'" in str(error):
                raise EnvError(OLD_GYM) from None
            raise
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise EnvError(OLD_GYM)
        return result

    def _put_reset(self, env: int, result: tuple[Any, Mapping[str, Any]]) -> None:
        try:
            self.inbox.put_reset(env, *result)
        except EnvError as error:
            raise self._error(env, error) from None

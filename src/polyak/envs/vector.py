"""Gymnasium vector environments, in each of their three autoreset modes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from polyak.core.errors import EnvError
from polyak.core.keys import Stream, episode_seed
from polyak.envs.episodes import Episode
from polyak.envs.host import HostEnvs
from polyak.envs.inbox import Rows
from polyak.envs.interface import MASK_KEY, Interface
from polyak.envs.observations import as_numbers
from polyak.envs.options import EnvOptions

ALL = slice(None)


class Vector(HostEnvs):
    """The environment resets its own episodes, so open ones cannot be restored.

    In same-step mode the reset comes before Polyak sees the last observation, so the
    environments inside must not overwrite an array that they have returned.
    """

    def __init__(
        self, name: str, env: VectorEnv, options: EnvOptions, seed: int, stream: Stream
    ) -> None:
        self._env, self._seed, self._stream, self._starts = env, seed, stream, 0
        # Up to Gymnasium 1.3 the mode in `metadata` leaks between environments of one class.
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._resetting = np.zeros(env.num_envs, bool)
        spaces = (env.single_observation_space, env.single_action_space)
        Interface(*spaces, options)  # refuses unfit spaces before anything is reset
        obs, info = self._reset_all()
        interface = Interface(*spaces, options, mask_in_info=MASK_KEY in info)
        super().__init__(name, interface, env.num_envs)
        self._begin(obs, info)

    @property
    def envs(self) -> list[Any]:
        return [self._env]

    def start(self) -> None:
        self._starts += 1
        self._begin(*self._reset_all())

    def rewind(self) -> None:
        if self.steps:
            self.steps, self._starts = 0, -1
            self.start()

    def step(self, actions: np.ndarray) -> list[Episode]:
        obs, rewards, terminated, truncated, info = self._env.step(
            self.interface.actions.decode(actions)
        )
        inbox, step = self.inbox, self.inbox.step
        rewards = as_numbers(rewards, "The reward").astype(float)
        if rewards.size != self.count:
            raise self._error(None, f"the rewards have shape {rewards.shape}, not one for each")
        step.valid[:], step.reward[:] = True, rewards.ravel()
        step.terminated[:], step.truncated[:] = np.ravel(terminated), np.ravel(truncated)
        self._put(inbox.put_next, ALL, obs, info)
        ended = (step.terminated | step.truncated) & ~self._resetting
        infos = {int(env): self._last_info(info, env) for env in np.flatnonzero(ended)}

        if infos or self._resetting.any():
            if self._mode == AutoresetMode.DISABLED:
                obs, info = self._env.reset(options={"reset_mask": ended})
            self._put(inbox.put_reset, ALL, obs, info)
        if self._mode == AutoresetMode.SAME_STEP:
            for env, last_info in infos.items():
                self._put(inbox.put_next, env, info["final_obs"][env], last_info)
        elif self._mode == AutoresetMode.NEXT_STEP:
            # The call after an episode's end is spent on the reset: it is no transition.
            inbox.cut(self._resetting)
            inbox.blank_reset(ended)
            self._resetting = ended

        self._refuse_faults()
        for env in np.flatnonzero(step.valid).tolist():
            self._tally(env, rewards.item(env))
        return [self._finish(env, last_info) for env, last_info in infos.items()]

    def snapshot(self) -> dict[str, np.ndarray]:
        return {"episodes": np.full(self.count, self._starts)}

    def restore(self, snapshot: Mapping[str, np.ndarray], obs: Any) -> bool:
        self._starts = int(snapshot["episodes"].max())
        return False

    def _reset_all(self) -> tuple[Any, dict[str, Any]]:
        # A list, because from one seed s the copies get s + i, which runs would then share.
        count = self._env.num_envs
        seeds: Any = [episode_seed(self._seed, self._stream, i, self._starts) for i in range(count)]
        takes_list = hasattr(self._env.unwrapped, "env_fns")
        return self._env.reset(seed=seeds if takes_list else seeds[0])

    def _begin(self, obs: Any, info: dict[str, Any]) -> None:
        self._resetting[:] = False
        for env in range(self.count):
            self._finish(env, {})
        self.inbox.cut(ALL)
        self._put(self.inbox.put_reset, ALL, obs, info)
        self._refuse_faults()

    def _put(self, put: Callable, rows: Rows, obs: Any, info: dict[str, Any]) -> None:
        try:
            put(rows, obs, self._with_stacked_masks(info) if rows is ALL else info)
        except EnvError as error:
            raise self._error(rows if isinstance(rows, int) else None, error) from None

    def _with_stacked_masks(self, info: dict[str, Any]) -> dict[str, Any]:
        """Gymnasium stacks only arrays. Lists and tuples stay objects, with None in the gaps."""
        masks, interface = info.get(MASK_KEY), self.interface
        if not (interface.masked and isinstance(masks, np.ndarray) and masks.dtype == object):
            return info
        empty = np.zeros((1, interface.mask_entries), bool)
        rows = [empty if mask is None else interface.flat_mask(mask, 1) for mask in masks]
        return info | {MASK_KEY: np.concatenate(rows)}

    def _last_info(self, info: dict[str, Any], env: Any) -> dict[str, Any]:
        if self._mode == AutoresetMode.SAME_STEP:
            if "final_obs" not in info:
                raise EnvError(f"{self.name} resets in the same step but has no info['final_obs'].")
            info = info.get("final_info", {})
        return {
            key: values[env]
            for key, values in info.items()
            if isinstance(values, np.ndarray)
            and values.shape[:1] == (self.count,)
            and not str(key).startswith("_")
            and (f"_{key}" not in info or info[f"_{key}"][env])
        }

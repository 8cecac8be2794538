"""A policy's episodes, recorded as a Minari dataset."""

import copy
import itertools
import re
import shutil
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from polyak.core.errors import EnvError, SettingsError
from polyak.core.extras import optional
from polyak.core.keys import Stream, episode_seed
from polyak.envs.datasets import storage_folder
from polyak.envs.interface import Interface
from polyak.envs.results import MASK_KEY, Info, checked_reset, checked_step
from polyak.training.policy import Policy


class _Recording(gymnasium.Wrapper):
    """Keeps the open episode as the environment itself saw it, below any stack or repeat."""

    def __init__(self, env: gymnasium.Env, policy: Policy) -> None:
        super().__init__(env)
        self._interface = policy._interface
        self._observations: list[Any] = []
        self._masks: list[Any] = []
        self._steps: list[tuple] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        obs, info = checked_reset(self.env, seed)
        self._seed, self._observations, self._masks, self._steps = seed, [], [], []
        self._masked = MASK_KEY in info and self._interface.maskable
        self._see(obs, info)
        return obs, info

    def step(self, action: Any) -> Any:
        taken = copy.copy(action)
        obs, reward, terminated, truncated, info = result = checked_step(self.env, action)
        self._steps.append((taken, reward, terminated, truncated))
        self._see(obs, info)
        return result

    def episode(self) -> Any:
        """As Minari holds it. One that has not ended is truncated."""
        actions, rewards, terminations, truncations = map(np.array, zip(*self._steps, strict=True))
        truncations[-1] |= not terminations[-1]
        return optional("minari.data_collector", "minari").EpisodeBuffer(
            seed=self._seed,
            observations=_stacked(self.observation_space, self._observations),
            actions=actions,
            rewards=rewards,
            terminations=terminations,
            truncations=truncations,
            infos={MASK_KEY: np.concatenate(self._masks).astype(np.int8)} if self._masked else {},
        )

    def _see(self, obs: Any, info: Info) -> None:
        self._observations.append(copy.deepcopy(obs))
        if self._masked:  # many environments give none at a terminal state
            mask = info.get(MASK_KEY, np.zeros(self._interface.mask_entries))
            self._masks.append(self._interface.flat_mask(mask, 1))


def play(policy: Policy, env: Any, *, seed: int, explore: bool, max_steps: int) -> Iterator[Any]:
    """Episodes without end, each cut after `max_steps`."""
    if not isinstance(env, gymnasium.Env):
        raise EnvError(
            "Episodes are recorded in a single Gymnasium environment. Name one as --env."
        )
    own = policy._interface
    own.require_same(Interface(env.observation_space, env.action_space, own.options))
    recording = _Recording(env, policy)
    played, random = policy.wrap(recording), np.random.default_rng(seed)
    for number in itertools.count():
        obs, info = played.reset(seed=episode_seed(seed, Stream.COLLECTION, 0, number))
        for _ in range(max_steps):
            mask = info.get(MASK_KEY) if own.maskable else None
            if explore:
                action = policy.sample(obs, mask=mask, seed=int(random.integers(2**63)))
            else:
                action = policy.act(obs, mask=mask)
            obs, _, terminated, truncated, info = played.step(action)
            if terminated or truncated:
                break
        yield recording.episode()


def free_id(given: str | None, stem: str) -> str:
    """The id that was given, or the first version of `stem`, that no dataset has yet."""
    if given is None:
        stem = re.sub(r"[^-\w]+", "-", stem)
        names = (f"polyak/{stem}-v{number}" for number in itertools.count())
        return next(name for name in names if not storage_folder(name).exists())
    if not re.fullmatch(r"([-\w]{2,}/)*[-\w]+-v\d+", given):
        raise SettingsError(f"A dataset's id has the form name-v0 or group/name-v0, not {given!r}.")
    if storage_folder(given).exists():
        raise SettingsError(
            f"The dataset {given} exists, and is never overwritten. Choose another id."
        )
    return given


def write(name: str, episodes: list[Any], env: gymnasium.Env, *, by_id: bool, about: str) -> None:
    """Make the dataset, whole or not at all. `by_id` lets Minari make the environment again."""
    free_id(name, "")
    try:
        with warnings.catch_warnings(
            action="ignore", category=UserWarning
        ):  # it asks for an author
            optional("minari", "minari").create_dataset_from_buffers(
                name,
                episodes,
                env if by_id else None,
                observation_space=env.observation_space,
                action_space=env.action_space,
                description=about,
                jpeg_encoding=False,  # it would change the pixels
            )
    except BaseException:
        shutil.rmtree(storage_folder(name), ignore_errors=True)
        raise


def _stacked(space: gymnasium.Space, observations: list[Any]) -> Any:
    if isinstance(space, gymnasium.spaces.Dict):
        return {key: _stacked(space[key], [obs[key] for obs in observations]) for key in space}
    if isinstance(space, gymnasium.spaces.Tuple):
        return tuple(map(_stacked, space, map(list, zip(*observations, strict=True))))
    return np.array(observations, space.dtype).reshape(-1, *space.shape or ())

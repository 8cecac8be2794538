"""Playing whole episodes with the deterministic policy."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from polyak.core import keys
from polyak.core.arrays import select_rows
from polyak.core.errors import PolyakWarning
from polyak.core.packing import Packed
from polyak.envs.episodes import Episode
from polyak.envs.host import HostEnvs
from polyak.envs.jax_env import JaxEnv
from polyak.training.pipeline import Pipeline
from polyak.training.policy import Policy


@dataclass(frozen=True)
class Evaluation:
    """The episodes that a policy played."""

    returns: list[float]
    lengths: list[int]
    info: dict[str, float]
    """The mean of each number in the last step's `info`, such as `is_success`."""

    @property
    def mean(self) -> float:
        """The mean return."""
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        """The standard deviation of the returns."""
        return float(np.std(self.returns))


class OutOfTimeError(Exception):
    """An evaluation was told to stop before it had finished."""


class Evaluator:
    """Plays the same episodes on every call, so that results differ only by the policy."""

    def __init__(
        self, envs: HostEnvs | JaxEnv, episodes: int, max_steps: int, stream: keys.Stream
    ) -> None:
        self._envs, self._episodes, self._max_steps, self._stream = (
            envs,
            episodes,
            max_steps,
            stream,
        )
        self._program = jax.jit(self._play_compiled, static_argnums=(0, 1))

    def __call__(
        self, policy: Policy, seed: int, must_stop: Callable[[], bool] = lambda: False
    ) -> Evaluation:
        """Host environments were seeded when they were made; `seed` is for JAX ones."""
        if isinstance(self._envs, HostEnvs):
            episodes, cut = self._play(self._envs, policy, must_stop)
        else:
            program = partial(self._program, policy._programs.pipeline, policy._companion)
            episodes, cut = _collected(*jax.device_get(program(policy._weights, keys.root(seed))))
        if cut:
            warnings.warn(
                f"{cut} of {self._episodes} evaluation episodes had not ended after "
                f"{self._max_steps:,} steps (eval_max_steps) and were cut there.",
                PolyakWarning,
                stacklevel=2,
            )
        names = dict.fromkeys(name for episode in episodes for name in episode.info)
        return Evaluation(
            returns=[episode.total_reward for episode in episodes],
            lengths=[episode.length for episode in episodes],
            info={n: float(np.mean([e.info[n] for e in episodes if n in e.info])) for n in names},
        )

    def _play(
        self, envs: HostEnvs, policy: Policy, must_stop: Callable[[], bool]
    ) -> tuple[list[Episode], int]:
        # Each environment's share is fixed first, or those with short episodes would fill it.
        owed = {env: len(range(env, self._episodes, envs.count)) for env in range(envs.count)}
        played: list[Episode] = []
        cut = 0
        stacker, inbox = policy._interface.stacker, envs.inbox
        envs.rewind()
        while True:
            obs, mask = inbox.current()
            obs = stacker.filled(obs, np)
            playing = {env for env, count in owed.items() if count}
            while playing:
                if must_stop():
                    raise OutOfTimeError
                finished = envs.step(np.asarray(policy._act(obs, mask)))
                frame, mask = inbox.current()
                obs = frame if stacker.depth == 1 else stacker.after(obs, inbox.step, np)
                unending = [envs.open_episode(env) for env in playing]
                unending = [episode for episode in unending if episode.length >= self._max_steps]
                for episode in [e for e in finished if e.env in playing] + unending:
                    played.append(episode)
                    owed[episode.env] -= 1
                cut += len(unending)
                playing = {env for env in playing if owed[env]} - {e.env for e in unending}
            if not any(owed.values()):
                return played, cut
            envs.start()

    def _play_compiled(
        self, pipeline: Pipeline, companion: str | None, packed: Packed, root: jax.Array
    ) -> tuple[Any, ...]:
        env, count = self._envs, self._episodes
        assert isinstance(env, JaxEnv)
        weights, stacker = pipeline.packer.unpack(packed), pipeline.interface.stacker

        def play(time: Any, state: Any, obs: Any, mask: Any) -> tuple[Any, ...]:
            action = pipeline.act(weights, obs, mask, companion)
            return env.step(keys.derive(root, self._stream, time + 1), state, action)

        def advance(carried: tuple) -> tuple:
            time, playing, (total, length, info), position = carried
            state, step, numbers = play(time, *position)
            results = (total + step.reward, length + 1, numbers)
            results = select_rows(playing, results, (total, length, info))
            playing &= ~(step.terminated | step.truncated)
            obs = stacker.pushed(position[1], step.next_obs)
            return time + 1, playing, results, (state, obs, step.next_mask)

        state, first = env.start(keys.derive(root, self._stream), count)
        position = (state, stacker.filled(first.reset_obs), first.reset_mask)
        info = jax.tree.map(jnp.zeros_like, jax.eval_shape(play, 0, *position)[2])
        results = (first.reward, jnp.zeros(count, jnp.int32), info)
        _, playing, results, _ = jax.lax.while_loop(
            lambda carried: carried[1].any() & (carried[0] < self._max_steps),
            advance,
            (jnp.int32(0), jnp.ones(count, bool), results, position),
        )
        return playing, *results


def _collected(playing: Any, totals: Any, lengths: Any, info: dict) -> tuple[list[Episode], int]:
    episodes = [
        Episode(i, totals.item(i), lengths.item(i), {name: x.item(i) for name, x in info.items()})
        for i in range(len(totals))
    ]
    return episodes, int(playing.sum())

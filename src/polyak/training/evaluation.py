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
from polyak.training.reckoning import Reckoning, as_metrics

_Played = tuple[list[Episode], list[Reckoning], int]
"""With the number of episodes that had to be cut."""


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
    ) -> tuple[Evaluation, dict[str, float]]:
        """The episodes, and the policy's own estimates beside their discounted returns.

        Host environments were seeded when they were made; `seed` is for JAX ones.
        """
        if isinstance(self._envs, HostEnvs):
            played = self._play(self._envs, policy, must_stop)
        else:
            program = partial(self._program, policy._programs.pipeline, policy._companion)
            played = _collected(*jax.device_get(program(policy._weights, keys.root(seed))))
        episodes, reckonings, cut = played
        if cut:
            warnings.warn(
                f"{cut} of {self._episodes} evaluation episodes had not ended after "
                f"{self._max_steps:,} steps (eval_max_steps) and were cut there.",
                PolyakWarning,
                stacklevel=2,
            )
        names = dict.fromkeys(name for episode in episodes for name in episode.info)
        evaluation = Evaluation(
            returns=[episode.total_reward for episode in episodes],
            lengths=[episode.length for episode in episodes],
            info={n: float(np.mean([e.info[n] for e in episodes if n in e.info])) for n in names},
        )
        continuous = policy._interface.spec.action_kind == "continuous"
        return evaluation, as_metrics(reckonings, continuous=continuous)

    def _play(self, envs: HostEnvs, policy: Policy, must_stop: Callable[[], bool]) -> _Played:
        # Each environment's share is fixed first, or those with short episodes would fill it.
        owed = {env: len(range(env, self._episodes, envs.count)) for env in range(envs.count)}
        episodes, reckonings, cut = [], [], 0
        stacker, inbox, gamma = policy._interface.stacker, envs.inbox, policy.algorithm.gamma
        envs.rewind()
        while True:
            obs, mask = inbox.current()
            obs = stacker.filled(obs, np)
            playing = {env: Reckoning() for env, count in owed.items() if count}
            while playing:
                if must_stop():
                    raise OutOfTimeError
                action, q = policy._act_and_value(obs, mask)
                finished = envs.step(action)
                reward = policy._interface.options.learning_reward(inbox.step.reward, np)
                for env in (env for env in playing if inbox.step.valid[env]):
                    playing[env] = playing[env].after(
                        q=q.item(env),
                        action=action[env],
                        reward=reward.item(env),
                        terminated=inbox.step.terminated.item(env),
                        gamma=gamma,
                    )
                frame, mask = inbox.current()
                obs = frame if stacker.depth == 1 else stacker.after(obs, inbox.step, np)
                unending = [envs.open_episode(env) for env in playing]
                unending = [episode for episode in unending if episode.length >= self._max_steps]
                cut += len(unending)
                for episode in [e for e in finished if e.env in playing] + unending:
                    episodes.append(episode)
                    reckonings.append(playing.pop(episode.env))
                    owed[episode.env] -= 1
                    if owed[episode.env] and episode not in unending:
                        playing[episode.env] = Reckoning()
            if not any(owed.values()):
                return episodes, reckonings, cut
            envs.start()

    def _play_compiled(
        self, pipeline: Pipeline, companion: str | None, packed: Packed, root: jax.Array
    ) -> tuple[Any, ...]:
        env, count = self._envs, self._episodes
        assert isinstance(env, JaxEnv)
        weights, stacker = pipeline.packer.unpack(packed), pipeline.interface.stacker

        def play(time: Any, state: Any, obs: Any, mask: Any) -> tuple[Any, ...]:
            action = pipeline.act(weights, obs, mask, companion)
            return action, *env.step(keys.derive(root, self._stream, time + 1), state, action)

        def advance(carried: tuple) -> tuple:
            time, playing, (total, length, info, reckoning), position = carried
            action, state, step, numbers = play(time, *position)
            reckoned = reckoning.after(
                q=pipeline.value(weights, position[1], action),
                action=action,
                reward=pipeline.interface.options.learning_reward(step.reward),
                terminated=step.terminated,
                gamma=pipeline.algorithm.gamma,
            )
            results = (total + step.reward, length + 1, numbers, reckoned)
            results = select_rows(playing, results, (total, length, info, reckoning))
            playing &= ~(step.terminated | step.truncated)
            obs = stacker.pushed(position[1], step.next_obs)
            return time + 1, playing, results, (state, obs, step.next_mask)

        state, first = env.start(keys.derive(root, self._stream), count)
        position = (state, stacker.filled(first.reset_obs), first.reset_mask)
        info = jax.tree.map(jnp.zeros_like, jax.eval_shape(play, 0, *position)[3])
        reckoning = jax.tree.map(lambda x: jnp.full(count, x, jnp.float32), Reckoning())
        results = (first.reward, jnp.zeros(count, jnp.int32), info, reckoning)
        _, playing, results, _ = jax.lax.while_loop(
            lambda carried: carried[1].any() & (carried[0] < self._max_steps),
            advance,
            (jnp.int32(0), jnp.ones(count, bool), results, position),
        )
        return playing, *results


def _collected(
    playing: Any, totals: Any, lengths: Any, info: dict, reckoning: Reckoning
) -> _Played:
    episodes = [
        Episode(i, totals.item(i), lengths.item(i), {name: x.item(i) for name, x in info.items()})
        for i in range(len(totals))
    ]
    return episodes, list(map(Reckoning, *reckoning)), int(playing.sum())

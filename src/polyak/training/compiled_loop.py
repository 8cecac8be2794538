"""The loop for JAX environments: acting, replay and learning in one compiled program."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from polyak.core.errors import EnvError, diverged
from polyak.core.keys import Stream, derive
from polyak.core.packing import repeat
from polyak.core.types import Struct, stored
from polyak.envs.episodes import Episode
from polyak.envs.jax_env import JaxEnv, explain_fault, fault_codes
from polyak.training.engine import Engine, RunState
from polyak.training.loop import Loop

_MOST_ROUNDS, _MOST_STEPS = 2048, 2**17  # in one call, which sizes its log
_DIVERGED = -1  # beside the environment's own fault codes


class Simulation(Struct):
    """The environments' state, and their open episodes' totals."""

    state: Any = stored("state")
    total_reward: Float[Array, " envs"] = stored("return")
    length: Int[Array, " envs"] = stored("length")


class _Log(NamedTuple):
    """What happened to each environment in a round; with a leading axis, in many."""

    ended: Any
    dropped: Any
    total_reward: Any
    length: Any
    fault: Any
    info: dict[str, Any]


class CompiledLoop(Loop):
    """The number of rounds is an argument of the program, not a constant in it.

    So every call runs the same executable, and stopping anywhere cannot change the rounding.
    """

    def __init__(self, engine: Engine, env: JaxEnv, seeds: Sequence[int]) -> None:
        self._env = env
        self._collect = jax.jit(self._collect_round)  # traced once, for its shapes and its use
        super().__init__(engine, seeds)
        self._rounds = self._program("rounds", partial(self._many_rounds, True))
        self._collect_only = self._program("collect", partial(self._many_rounds, False))
        self._capacity = max(min(_MOST_ROUNDS, _MOST_STEPS // engine.envs), 1)
        self._pace, self._learning = 1, False

    @property
    def envs(self) -> list[Any]:
        return [self._env.env]

    def advance(self, stop_at: int, until: float, *, by_episode: bool) -> list[list[Episode]]:
        envs, began = self.engine.envs, time.monotonic()
        batches = self._plan(1 if self.watcher else -(-(stop_at - self.steps) // envs))
        padded = np.zeros(self._capacity, np.int32)
        padded[: len(batches)] = batches
        rounds = self._collect_only if self.watcher else self._rounds  # which responds from Python
        logs = self._members(rounds(padded, np.int32(len(batches))))
        for own in logs:
            self._refuse_faults(own)
        self.steps += len(batches) * envs
        if self.watcher:
            self._respond_watched(self.watcher, batches[0])

        took = max(time.monotonic() - began, 1e-6)
        self._pace = int(np.clip(len(batches) * (until - began) / took, 1, 4 * self._pace))
        self._pace = min(self._pace, self._capacity)
        return [_episodes(own) for own in logs]

    def twin(self) -> Callable[[Engine], Any]:
        return partial(CompiledLoop, env=self._env, seeds=self.seeds)

    def _plan(self, rounds: int) -> list[int]:
        """The batches due in each round of the next call, which should last about one slice."""
        envs = self.engine.envs
        starts = range(self.steps, self.steps + min(rounds, self._pace) * envs, envs)
        batches = [self.schedule.batches(start, start + envs) for start in starts]
        if not self._learning and any(batches):  # the pace of the warm-up is no guide from here
            self._learning, self._pace = True, 1
            return batches[: int(np.flatnonzero(batches)[0]) + 1]
        return batches

    def _refuse_faults(self, log: _Log) -> None:
        for round_, env in np.argwhere(log.fault)[:1]:
            step = self.steps + int(round_) * self.engine.envs
            if log.fault[round_, env] == _DIVERGED:
                raise diverged(step)
            raise EnvError(
                f"{self._env.name} (environment {env}), after step {step}: "
                f"{explain_fault(log.fault[round_, env])}"
            )

    def _first_state(self, root: Array) -> RunState:
        inner, step = self._env.start(derive(root, Stream.ENV), self.engine.envs)
        simulation = Simulation(inner, step.reward, jnp.zeros(self.engine.envs, jnp.int32))
        state = self.engine.init(root).replace(env=simulation)
        return self.engine.choose(self.engine.absorb(state, step, 0))

    def _collect_round(self, state: RunState) -> tuple[RunState, _Log]:
        key, action = derive(state.root, Stream.ENV, state.counters.rounds), state.acting.action
        inner, step, info = self._env.step(key, state.env.state, action)
        ended = step.terminated | step.truncated
        total, length = state.env.total_reward + step.reward, state.env.length + step.valid
        # A NaN action is the learner's fault, whatever the environment makes of it.
        fault = jnp.where(jnp.isnan(action).any(), _DIVERGED, fault_codes(step))
        simulation = Simulation(inner, jnp.where(ended, 0.0, total), jnp.where(ended, 0, length))
        state = self.engine.absorb(state.replace(env=simulation), step, self.engine.envs)
        return state, _Log(ended, ~step.valid, total, length, fault, info)

    def _many_rounds(
        self, respond: bool, state: RunState, batches: Array, rounds: Array
    ) -> tuple[RunState, _Log]:
        def one_round(index: Array, carried: tuple[RunState, _Log]) -> tuple[RunState, _Log]:
            state, entry = self._collect(carried[0])
            log = jax.tree.map(lambda column, x: column.at[index].set(x), carried[1], entry)
            return self.engine.respond(state, batches[index]) if respond else state, log

        entry = jax.eval_shape(self._collect, state)[1]
        log = jax.tree.map(lambda x: jnp.zeros((len(batches), *x.shape), x.dtype), entry)
        return repeat(rounds, one_round, (state, log))


def _episodes(log: _Log) -> list[Episode]:
    return [
        Episode(
            env=at[1],
            total_reward=log.total_reward.item(at),
            length=log.length.item(at),
            info={name: column.item(at) for name, column in log.info.items()},
            dropped_step=log.dropped.item(at),
        )
        for at in map(tuple, np.argwhere(log.ended).tolist())
    ]

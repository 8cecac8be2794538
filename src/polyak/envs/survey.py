"""A short look at an environment with random actions, for `auto` to choose by."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from polyak.core import keys
from polyak.core.arrays import select_rows
from polyak.core.survey import Survey
from polyak.core.types import Step
from polyak.envs.host.base import HostEnvs
from polyak.envs.host.goals import ACHIEVED, DESIRED, Goals
from polyak.envs.jax_env import JaxEnv
from polyak.envs.spaces.actions import Actions
from polyak.envs.spaces.observations import Part

_ENOUGH_EPISODES, _FEWEST_STEPS = 20, 300
_USUAL = 0.9  # a value is the usual one if this share of the steps have it
_MANY_SPIKY = 8  # observed numbers
_FAINT = 0.1  # of an image's bounds
_PENALTY = 5.0  # in standard deviations of the other rewards
_CHEAP = 60  # steps whose rewards cost as much as the penalty for terminating
_PROBES, _PROBE_STEPS = 6, 40
_SHARES = (1 / 4, 1 / 16, 1 / 64, 1 / 256, 1 / 1024)  # of the range of the actions
_CLEARLY = 4.0  # standard errors

Policy = Callable[[int, Any], np.ndarray]
"""From a number of environments and their masks to their actions."""


class _Played(NamedTuple):
    """Steps of the first environment."""

    reward: Any
    terminated: Any
    ended: Any
    obs: Any


def survey(
    envs: HostEnvs | JaxEnv, actions: Actions, steps: int, *, probe: bool, check: Callable[[], None]
) -> Survey:
    """Play up to `steps` random `actions`. With `probe`, also try small ones for a few more.

    `check` is called before each step, and may raise. Rewards are only compared with each other,
    so their units do not matter. Nor does their offset, unless episodes terminate.
    """
    player = _Player(envs, check)
    played = player.play(lambda *rows: actions.sample_on_host(player.random, *rows), steps)
    ends = np.flatnonzero(played.ended) + 1
    lengths, is_terminal = np.diff(ends, prepend=0), played.terminated[ends - 1]
    is_flat, useful = _is_flat(played.reward), None
    if probe and actions.continuous and not actions.levels:
        prober = _Prober(player, actions)
        useful = prober.useful_range(played)
        is_flat = is_flat or (_is_flat(prober.idle) and prober.only_charges_for_actions())
    numbers = [c for _, x in _of_kind("numbers", envs, played) for c in x.reshape(len(x), -1).T]
    spiky = [x for x in numbers if np.median(abs(x)) == 0 and len(set(x)) > 2]
    has_categories = bool(_of_kind("categories", envs, played))
    images = _of_kind("image", envs, played)
    penalty, going_on = _crash_penalty(played), played.reward[~played.terminated]
    return Survey(
        steps=player.steps,
        returns=[float(x.sum()) for x in np.split(played.reward, ends)[:-1]],
        length=float(lengths.mean()) if len(ends) else None,
        time_limit=max(lengths[~is_terminal].tolist(), default=None),
        terminates=bool(is_terminal.any()),
        is_sparse=bool(is_flat and 2 * is_terminal.sum() <= len(ends)),
        has_crashes=penalty is not None,
        is_quitting_cheap=penalty is not None and bool(_CHEAP * going_on.mean() < penalty),
        has_rare_inputs=has_categories or any(map(_has_usual_value, numbers)),
        has_spikes=len(spiky) >= _MANY_SPIKY,
        is_faint=any(_spread(x) < _FAINT * np.ptp(part.bounds) for part, x in images),
        recurs=_recurs(played),
        has_goals=isinstance(envs, HostEnvs) and _has_goals(envs, played),
        useful_actions=useful,
    )


class _Player:
    """Steps either kind of environment from Python. It watches the first of any copies."""

    def __init__(self, envs: HostEnvs | JaxEnv, check: Callable[[], None]) -> None:
        self.random, self.steps = np.random.default_rng(0), 0
        self._envs, self._check = envs, check
        if isinstance(envs, JaxEnv):
            self._start = jax.jit(lambda index: envs.start(self._key(index), 1))
            self._step = jax.jit(lambda index, *now: envs.step(self._key(index), *now)[:2])

    def play(self, policy: Policy, steps: int, episodes: int = _ENOUGH_EPISODES) -> _Played:
        """From a new episode on, until it has taken `steps` steps or seen enough."""
        rows, fewest = [], _FEWEST_STEPS if episodes > 1 else 0
        for step in itertools.islice(self._steps(policy), steps):
            self.steps += 1
            if step.valid[0]:
                ended = step.terminated[0] | step.truncated[0]
                obs = jax.tree.map(lambda x: np.copy(x[0]), step.next_obs)
                rows.append(_Played(np.float64(step.reward[0]), step.terminated[0], ended, obs))
                episodes -= ended
            if episodes <= 0 and len(rows) >= fewest:
                break
            self._check()
        blank = _Played(0.0, False, False, self._envs.interface.frames.zeros(1))
        return jax.tree.map(lambda _, *column: np.array(column, np.result_type(_)), blank, *rows)

    def _steps(self, policy: Policy) -> Iterator[Step]:
        if isinstance(envs := self._envs, HostEnvs):
            if self.steps:
                envs.start()
            while True:
                envs.step(policy(envs.count, envs.buffer.current()[1]))
                yield envs.buffer.step
        state, step = self._start(self.steps)
        while True:
            ended = np.asarray(step.terminated) | np.asarray(step.truncated)
            mask = select_rows(ended, step.reset_mask, step.next_mask, np)
            state, step = self._step(self.steps, state, policy(1, mask))
            yield (step := jax.device_get(step))

    def _key(self, index: Any) -> Any:
        return keys.derive(jax.numpy.asarray(keys.root(0)), keys.Stream.SURVEY, index)


class _Prober:
    """Finds out whether only small actions are of use, as when an order may be far too large.

    *Small* is near the bound that is nearer to 0, which stands for doing nothing.
    """

    def __init__(self, player: _Player, actions: Actions) -> None:
        self._player, self._actions = player, actions
        bounds = np.repeat([[-1], [1]], actions.continuous, 1).astype(np.float32)
        low, high = np.abs(self._in_its_units(bounds))
        self._rest = np.where(low <= high, np.float32(-1), np.float32(1))
        episodes = self._rewards(0.0)
        self.idle = np.concatenate(episodes)
        """The rewards for doing nothing."""
        self._idle_returns = np.array([x.sum() for x in episodes])

    def only_charges_for_actions(self) -> bool:
        """Whether the same actions in reverse order get the same rewards."""
        taken, policy = [], self._policy(1.0)

        def noting(*rows: Any) -> np.ndarray:
            taken.append(policy(*rows))
            return taken[-1]

        first = self._player.play(noting, _PROBE_STEPS, 1).reward
        second = self._player.play(lambda *_: taken.pop(), len(taken), 1).reward
        return sum(map(np.equal, reversed(first), second)) >= _USUAL * len(first)

    def useful_range(self, random: _Played) -> tuple[list[float], list[float]] | None:
        """Twice the range of the best random actions, if those are small and beat doing nothing."""
        best, returns = 1.0, self._returns(1.0)
        if not _beats(self._idle_returns, returns):
            return None
        for share in _SHARES:
            if (narrower := self._returns(share)).mean() <= returns.mean():
                break
            best, returns = share, narrower
        if best >= _SHARES[0] or not _beats(returns, self._idle_returns):
            return None
        # The probes saw only how episodes begin. Large actions may be needed later.
        if len(random.reward) > _PROBE_STEPS * random.ended.sum():
            whole = self._player.play(self._policy(best), len(random.reward))
            if whole.reward.mean() <= random.reward.mean():
                return None
        ends = np.sort([self._rest, self._rest * (1 - 4 * best)], 0)
        low, high = self._in_its_units(ends).tolist()
        return low, high

    def _returns(self, share: float) -> np.ndarray:
        return np.array([x.sum() for x in self._rewards(share)])

    def _rewards(self, share: float) -> list[np.ndarray]:
        """Those at the start of some episodes."""
        policy = self._policy(share)
        return [self._player.play(policy, _PROBE_STEPS, 1).reward for _ in range(_PROBES)]

    def _policy(self, share: float) -> Policy:
        """Random actions from this share of the range."""

        def policy(count: int, mask: Any) -> np.ndarray:
            anywhere = self._actions.sample_on_host(self._player.random, count, mask)
            return self._rest + np.float32(share) * (anywhere - self._rest)

        return policy

    def _in_its_units(self, actions: np.ndarray) -> np.ndarray:
        decoded = self._actions.decode(actions)
        parts = [part.find(decoded).reshape(len(actions), -1) for part in self._actions.listed]
        return np.hstack(parts).astype(float)


def _beats(ours: np.ndarray, theirs: np.ndarray) -> bool:
    error = math.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / len(ours))
    return bool(ours.mean() - theirs.mean() > _CLEARLY * error)


def _is_flat(rewards: np.ndarray) -> bool:
    """Whether they have at most two values, or one usual one."""
    return len(set(rewards)) <= 2 or _has_usual_value(rewards)


def _has_usual_value(values: np.ndarray) -> bool:
    return bool(np.unique(values, return_counts=True)[1].max() >= _USUAL * len(values))


def _crash_penalty(played: _Played) -> float | None:
    """The usual reward for terminating, if that is negative and far below the others."""
    last, others = played.reward[played.terminated], played.reward[~played.terminated]
    if not (len(last) and len(others)):
        return None
    penalty = float(np.median(last))
    return penalty if penalty < min(others.mean() - _PENALTY * others.std(), 0) else None


def _of_kind(kind: str, envs: HostEnvs | JaxEnv, played: _Played) -> list[tuple[Part, np.ndarray]]:
    """Such parts of the observation, each with the values that it had."""
    parts = zip(envs.interface.frames.parts, jax.tree.leaves(played.obs), strict=True)
    return [(part, x) for part, x in parts if part.kind == kind and len(x)]


def _spread(values: np.ndarray) -> float:
    return float(values.max()) - float(values.min())


def _recurs(played: _Played) -> bool:
    rows = zip(*jax.tree.leaves(played.obs), strict=False)
    return 2 * len({hash(tuple(x.tobytes() for x in row)) for row in rows}) < len(played.reward)


def _has_goals(envs: HostEnvs, played: _Played) -> bool:
    """Whether the environment's `compute_reward` gives the rewards that it paid."""
    try:
        infos: list[Any] = [{}] * len(played.reward)
        rewards = Goals(envs).rewards(played.obs[ACHIEVED], played.obs[DESIRED], infos)
        return np.allclose(rewards, played.reward)
    except Exception:  # it has no goals, or its method needs more than they
        return False

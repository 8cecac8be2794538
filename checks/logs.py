"""Logs of four tasks, each with its logger, a poor policy, and a way to find a true return."""

import functools
import importlib.metadata
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

import polyak
from tests.support.logs import Tank, logged


class Case(NamedTuple):
    data: Any
    logger: Any
    poor: Any
    true_return: Callable


def played(env):
    """On far more episodes than were logged. Or the truth would be less sure than an estimate."""
    return functools.cache(lambda policy: polyak.evaluate(policy, env, episodes=1_000).mean)


def tank(seed):
    """60 episodes of a rule with no noise, which say nothing of any other action."""

    def rule(obs):
        return np.clip(-obs, -1, 1)

    return Case(logged(Tank(), rule, 60, seed), rule, np.zeros_like, played(Tank))


def pendulum(seed):
    """100 episodes of random actions. The poor policy does nothing."""
    env, random = gymnasium.make("Pendulum-v1"), np.random.default_rng(seed)

    def logger(obs):
        return random.uniform(-2, 2, 1).astype(np.float32)

    data = logged(env, logger, 100, seed)
    return Case(data, logger, lambda obs: [0.0], played("Pendulum-v1"))


class Sepsis(gymnasium.Env):
    """The tables of the `icu-sepsis` package: a benchmark, which says nothing about patients."""

    observation_space, action_space, ALIVE = Discrete(716), Discrete(25), 713

    def __init__(self):
        package = importlib.metadata.distribution("icu-sepsis")  # importing it would need `gym`
        with np.load(package.locate_file("icu_sepsis/envs/assets/dynamics.npz")) as tables:
            self.moves, self.starts = tables["tx_mat"], tables["d_0"]
            self.rewards, self.clinicians = tables["r_mat"][0, 0], tables["expert_policy"]
        self.moves[self.ALIVE :] = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.choice(716, p=self.starts)
        return self.state, {}

    def step(self, action):
        self.state = self.np_random.choice(716, p=self.moves[self.state, action])
        return self.state, self.rewards[self.state], self.state >= self.ALIVE, False, {}

    def optimal(self):
        values = np.zeros(716)
        for _ in range(200):
            q = self.moves @ (self.rewards + values)
            values = q.max(-1)
        return np.eye(25)[q.argmax(-1)]

    def value(self, chances):
        moves = np.einsum("sa,sat->st", chances, self.moves)
        return self.starts @ np.linalg.solve(np.eye(716) - moves, moves @ self.rewards)


class Table:
    """A policy as each state's chances of each action."""

    def __init__(self, chances, seed):
        self.chances, self._random = chances, np.random.default_rng(seed)
        self._sums = chances.cumsum(-1)

    def __call__(self, state):
        return self._sums[state].searchsorted(self._random.random() * self._sums[state, -1])


def sepsis(seed):
    """5,000 episodes. Four actions in five are the clinicians', and the others are optimal."""
    env = Sepsis()
    logger = Table(0.8 * env.clinicians + 0.2 * env.optimal(), seed)

    def true_return(policy):
        is_table = isinstance(policy, Table)
        return env.value(policy.chances if is_table else np.eye(25)[policy.act(np.arange(716))])

    poor = Table(np.full((716, 25), 1 / 25), seed)
    return Case(logged(env, logger, 5_000, seed), logger, poor, true_return)


def hopper(policy):
    """100,000 steps of a partly trained policy. The poor one pushes half as hard."""
    data = logged(gymnasium.make("Hopper-v5"), policy.act, 10_000, steps=100_000)
    return Case(data, policy, lambda obs: policy.act(obs) / 2, played("Hopper-v5"))

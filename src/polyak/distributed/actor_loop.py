"""The loop of a learner whose experience comes from actors."""

import contextlib
import math
import time
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from polyak.distributed import cluster
from polyak.distributed.actor import Job
from polyak.distributed.fleet import Fleet
from polyak.envs.episodes import Episode
from polyak.envs.source import EnvSource
from polyak.training.engine import Engine
from polyak.training.fed_loop import FedLoop
from polyak.training.options import Options

_WAITING_SECONDS = 0.1
_FRESH_SECONDS = 0.02  # orders this close together share one copy of the weights


def with_actors(
    stack: contextlib.ExitStack,
    engine: Engine,
    source: EnvSource,
    options: Options,
    seed: int,
    recipe: str | None,
) -> "ActorLoop":
    """The loop and its actors, which last as long as `stack`."""
    warm_up = engine.behaviour.warm_up
    job = Job(engine.pipeline, source.portable(), options.subprocess, warm_up, recipe)
    ray = stack.enter_context(cluster.connected(options.ray_address, options.actors))
    fleet = stack.enter_context(contextlib.closing(Fleet(ray, job, options.actors, seed)))
    return ActorLoop(engine, fleet, seed)


class ActorLoop(FedLoop):
    """Stores each round that arrives, and makes the updates that are then due."""

    def __init__(self, engine: Engine, fleet: Fleet, seed: int) -> None:
        super().__init__(engine, fleet.inbox.packer, seed)
        self._fleet = fleet
        self._lags: list[int] = []
        self._updates = 0
        self._published: tuple[float, Any, int] = (-math.inf, None, 0)
        self._episodes = np.zeros(engine.envs, int)

    def advance(self, stop_at: int, until: float, *, by_episode: bool) -> list[list[Episode]]:
        episodes: list[Episode] = []
        while self.steps < stop_at:
            self.salvage = episodes
            with self.stopwatch.timing("environment"):
                arrived = self._fleet.receive(self._order, _WAITING_SECONDS)
            self.salvage = None
            if arrived is not None:
                episodes += arrived.episodes
                self._lags += [self._updates - updates for updates in arrived.updates]
                self._take(arrived.steps)
            if (by_episode and episodes) or time.monotonic() >= until:
                break
        return [episodes]

    def own_metrics(self) -> dict[str, float]:
        lags, self._lags = self._lags, []
        found = {"policy_lag": float(np.mean(lags)), "policy_lag_max": max(lags)} if lags else {}
        replaced, self._fleet.replaced = self._fleet.replaced, 0
        return {f"actors/{name}": x for name, x in (found | {"replaced": replaced}).items()}

    def outside_state(self) -> dict[str, np.ndarray]:
        return {"episodes": self._episodes}  # only kept, for a later resume without actors

    def reenter(self, steps: int, outside: Mapping[str, np.ndarray]) -> bool:
        self.steps, self._episodes = steps, outside["episodes"]
        self._count_updates()
        return False

    def _take(self, steps: int) -> None:
        before, self.steps = self.steps, self.steps + steps
        batches = self.schedule.batches(before, self.steps)
        self._store(self._fleet.inbox.packed, np.array([steps, batches], np.int32))
        if self.watcher:
            self._learn_watched(self.watcher, batches)
        elif batches:
            self._learn(np.int32(batches))
        jax.block_until_ready(self.residence.state.gauges)  # the inbox is free to be overwritten
        if batches:
            self._count_updates()

    def _count_updates(self) -> None:
        self._updates = int(self.residence.gauges(0)[0].updates)

    def _order(self) -> tuple[Any, int, int]:
        then, weights, updates = self._published
        if time.monotonic() - then > _FRESH_SECONDS:
            weights, updates = self._fleet.ray.put(self.residence.weights(0)), self._updates
            self._published = (time.monotonic(), weights, updates)
        return weights, self.steps, updates

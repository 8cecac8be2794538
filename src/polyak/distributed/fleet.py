"""The actors of one run, as the learner sees them: a source of rounds."""

import contextlib
import dataclasses
import itertools
import math
import time
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from polyak.core.errors import EnvError, PolyakError, PolyakWarning
from polyak.core.keys import Stream, episode_seed
from polyak.distributed import cluster
from polyak.distributed.actor import Actor, Chunk, Job
from polyak.distributed.shipping import shipped
from polyak.envs.episodes import Episode
from polyak.envs.inbox import Inbox
from polyak.envs.remote import NO_GPU

CHUNKS_AHEAD = 2
"""Ordered from one actor and not yet wholly learnt from. With 1 it would wait for the learner."""

_MOST_FUTILE_STARTS = 3
_STARTING_SECONDS, _CLOSING_SECONDS = 90.0, 3.0

Order = Callable[[], tuple[Any, int, int]]
"""Gives the arguments of `Actor.collect`."""


class Round(NamedTuple):
    """What came with the step in the inbox."""

    steps: int
    episodes: list[Episode]
    updates: list[int]
    """For each step, the updates behind the weights that chose its action."""


@dataclass
class _Post:
    """A range of replay's rings, and the actor that fills it at present."""

    rings: slice
    actor: Any = None
    ordered: deque[Any] = field(default_factory=deque)
    chunk: Chunk | None = None
    used: int = 0
    has_answered: bool = False
    starts: int = 0
    futile_starts: int = 0


class Fleet:
    """An actor gets a new order only when a chunk of its own has been used up.

    That is the limiter: the learner makes the updates that are due for each round before it takes
    the next, so actors can never run further ahead than `CHUNKS_AHEAD`, and no queue can grow.
    """

    def __init__(self, ray: Any, job: Job, actors: int, seed: int) -> None:
        envs = job.pipeline.algorithm.num_envs
        self.inbox = Inbox(job.pipeline.interface, envs, with_actions=True)
        self.ray, self.replaced = ray, 0
        self._name, self._job, self._seed = job.source.name, shipped(job), seed
        self._class = ray.remote(num_cpus=1, runtime_env={"env_vars": NO_GPU})(Actor)
        bounds = [envs * index // actors for index in range(actors + 1)]
        self._posts = [_Post(slice(*pair)) for pair in itertools.pairwise(bounds)]
        self._expected_by = time.monotonic() + _STARTING_SECONDS
        self._columns = jax.tree.leaves(self.inbox.step)

    def receive(self, order: Order, timeout: float) -> Round | None:
        """Fill the inbox with the next round of each actor that has one. None if none came."""
        idle = [post for post in self._posts if post.chunk is None]
        for post in idle:
            if post.actor is None:
                self._start(post, steps=order()[1])
            while len(post.ordered) < (CHUNKS_AHEAD if post.has_answered else 1):
                post.ordered.append(post.actor.collect.remote(*order()))
        self._notice_absences()
        awaited = {post.ordered[0]: post for post in idle}
        if len(idle) == len(self._posts):
            self.ray.wait(list(awaited), timeout=timeout)
        if awaited:
            for ready in self.ray.wait(list(awaited), num_returns=len(awaited), timeout=0)[0]:
                self._accept(awaited[ready])
        busy = [post for post in self._posts if post.chunk is not None]
        return self._merge(busy) if busy else None

    def close(self) -> None:
        """End the actors, with a moment to close their environments."""
        actors = [post.actor for post in self._posts if post.actor is not None]
        with contextlib.suppress(self.ray.exceptions.RayError):
            closing = [actor.close.remote() for actor in actors]
            self.ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
        for actor in actors:
            self.ray.kill(actor)

    def _notice_absences(self) -> None:
        if time.monotonic() > self._expected_by:
            self._expected_by = math.inf
            if absent := sum(not post.has_answered for post in self._posts):
                warnings.warn(
                    f"{absent} of {len(self._posts)} actors have not started. Each needs a free "
                    "CPU in Ray, and its share of replay stays empty until it has one.",
                    PolyakWarning,
                    stacklevel=1,
                )

    def _start(self, post: _Post, steps: int) -> None:
        # No seed comes twice: not for a replacement, and not after a resume.
        own = episode_seed(self._seed, Stream.ACTOR, post.rings.start, post.starts)
        seed, count = episode_seed(own, Stream.ACTOR, 0, steps), post.rings.stop - post.rings.start
        post.actor = self._class.remote(cluster.surroundings(), self._job, count, seed)
        post.starts, post.has_answered = post.starts + 1, False

    def _accept(self, post: _Post) -> None:
        try:
            post.chunk, post.used = self.ray.get(post.ordered.popleft()), 0
        except self.ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, PolyakError):
                raise error.cause from None
            raise
        except self.ray.exceptions.RayError as error:
            self._bury(post, error)
        else:
            post.has_answered = True
            if any(post.chunk.steps):
                post.futile_starts = 0

    def _bury(self, post: _Post, error: Exception) -> None:
        self.ray.kill(post.actor)  # it may only be out of reach
        post.actor, post.futile_starts = None, post.futile_starts + 1
        post.ordered.clear()
        if post.futile_starts > _MOST_FUTILE_STARTS:
            raise EnvError(
                f"An actor for {self._name} died {post.futile_starts} times with no step between "
                f"the deaths. Ray says: {error}"
            )
        self.replaced += 1
        message = "An actor died and is replaced. Its open episodes end as if truncated."
        warnings.warn(message, PolyakWarning, stacklevel=1)

    def _merge(self, posts: list[_Post]) -> Round:
        step, steps, episodes, updates = self.inbox.step, 0, [], []
        for flags in (step.valid, step.terminated, step.truncated):
            flags[:] = np.False_
        for post in posts:
            chunk = post.chunk
            assert chunk is not None
            for column, sent in zip(self._columns, chunk.columns, strict=True):
                column[post.rings] = sent[post.used]
            steps += chunk.steps[post.used]
            for episode in chunk.episodes[post.used]:
                episodes.append(dataclasses.replace(episode, env=post.rings.start + episode.env))
            updates += [chunk.updates] * chunk.steps[post.used]
            post.used += 1
            post.chunk = chunk if post.used < len(chunk.steps) else None
        return Round(steps, episodes, updates)

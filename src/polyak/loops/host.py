"""The loop for Gymnasium environments, which step in Python."""

import threading
import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from polyak.core.errors import diverged
from polyak.envs.episodes import Episode
from polyak.envs.host.base import GoOn, HostEnvs
from polyak.loops.base import Loop, Progress
from polyak.loops.calling_back import CallingBack, TakeStep
from polyak.loops.engine import Engine
from polyak.loops.handover import HandedSteps, Handover, Links
from polyak.loops.hindsight import Relabeller


class HostLoop(Loop):
    """Takes a step, and hands it to the compiled loop, which calls back for more.

    Calling back needs the native kernels. Without them, each call of the program makes one round.
    """

    def __init__(self, engine: Engine, envs: HostEnvs, seed: int) -> None:
        super().__init__(engine, HandedSteps(envs.buffer.packer), [seed])
        self._envs, needs = envs, engine.algorithm.needs()
        self._relabeller = needs.hindsight and Relabeller(needs.hindsight, needs.window, envs, seed)
        self._error: BaseException | None = None
        # A running program reads and writes these two, and the step buffer.
        self._action, self._counts = envs.interface.actions.zeros(envs.count), np.zeros(3, np.int32)
        self._calling_back = engine.compiler.kernels and CallingBack(
            sent=[self._action, self._counts],
            received=[*envs.buffer.packed, self._counts],
            overlap=engine.algorithm.overlap,
        )

    @property
    def envs(self) -> list[Any]:
        return self._envs.envs

    def begin(self) -> None:
        self._count_step()
        self._finish_rounds(take_step=bool)

    def advance(self, stop_at: int, until: float, *, by_episode: bool) -> Progress:
        if np.isnan(self._action).any():
            raise diverged(self.steps)
        episodes: list[Episode] = []
        take_step = partial(next, self._take_steps(episodes, stop_at, until, by_episode), False)
        while take_step():
            self._finish_rounds(take_step)
            if self._relabeller:
                self._relabeller.relabel_finished(self)
        self.device.wait()  # so that unfinished updates are timed as learning
        error, self._error = self._error, None
        return Progress([episodes], error)

    def host_state(self) -> dict[str, np.ndarray]:
        return self._envs.snapshot() | (self._relabeller.snapshot() if self._relabeller else {})

    def restore(
        self, steps: int, host_state: Mapping[str, np.ndarray], go_on: GoOn | None = None
    ) -> bool:
        acting = self.device.read(0).acting
        self.steps, self._action[...] = steps, acting.action
        self._envs.continue_from(steps)
        frames = self._envs.interface.stacker.newest(acting.obs)
        exact = self._envs.restore(host_state, frames, go_on)
        if not exact:
            self._envs.start()
            self.begin()
        if self._relabeller:
            self._relabeller.restore(host_state)
        return exact

    def _take_steps(
        self, episodes: list[Episode], stop_at: int, until: float, by_episode: bool
    ) -> Iterator[bool]:
        """Each `next` steps the environments and is true, or is false to end the program's call.

        No exception can pass through a program. A signal that came during an update raises as
        soon as Python runs again, and only a generator is inside its `try` by then.
        """
        thread, seconds = threading.get_ident(), self.stopwatch.seconds
        is_continuous, relabeller = self._action.dtype.kind == "f", self._relabeller
        try:
            while self.steps < stop_at:
                began = time.monotonic()
                episodes += self._envs.step(self._action.copy())
                seconds["environment"] += time.monotonic() - began
                self._count_step()
                yield True
                if (by_episode and episodes) or time.monotonic() >= until:
                    return
                # After an operation that it has spread over threads, XLA may go on in any of them.
                if threading.get_ident() != thread or (relabeller and relabeller.has_work):
                    yield False
                if is_continuous and np.count_nonzero(np.isnan(self._action)):
                    return
        except BaseException as error:
            self._error = error

    def _count_step(self) -> None:
        before, self.steps = self.steps, self._envs.steps
        self._counts[:] = self.steps - before, self.cadence.batches(before, self.steps), 1

    def _finish_rounds(self, take_step: TakeStep) -> None:
        """Finish the round of the step that is in the buffer, and of any that `take_step` gives."""
        order = Handover(self._envs.buffer.packed_copy(), self._counts.copy())  # type: ignore[arg-type]
        if self._calling_back and not self.hooks:

            def program(links: Links) -> np.ndarray:
                return np.asarray(self._run_rounds(order._replace(links=links))[0])

            with self.device.lent():
                self._calling_back.run(program, take_step)
        elif (overlap := self.engine.algorithm.overlap) or self.hooks:
            # With overlap, JAX runs the updates on another thread while the environments step.
            # The next round queues behind them, so timing changes nothing.
            action, _ = self._run_before_updates(order)
            self._learn(int(order.batches))
            self._action[...] = action if overlap else self._run_after_updates(order)[0]
        else:
            self._action[...], _ = self._run_rounds(order)

"""The loop for a real device, which sets the pace. The learner keeps up as well as it can."""

import time
import warnings
from collections.abc import Mapping

import jax
import numpy as np

from polyak.core.errors import PolyakWarning
from polyak.core.keys import Stream
from polyak.envs.device import Device
from polyak.envs.episodes import Episode
from polyak.envs.host.base import GoOn
from polyak.envs.host.step_buffer import StepBuffer
from polyak.loops.base import Progress, UpdateHooks
from polyak.loops.device_thread import DeviceThread
from polyak.loops.engine import Engine
from polyak.loops.external import ExternalLoop
from polyak.loops.responder import Responder
from polyak.loops.warm_up import warning_for_device
from polyak.runtime.placement import inline_device

_BATCHES_AT_ONCE = 8  # then the device gets the new weights
_IDLE_SECONDS = 0.002
_SLICE_SECONDS = 0.02  # so that the device stops soon after Ctrl-C
_MOST_STEPS_BEHIND = 1_000
_OWED = "owed_batches"


class HardwareLoop(ExternalLoop):
    """Stores each step that has arrived, and spends the time in between on the updates.

    Updates that there was no time for are owed. They are made after the device has been closed.
    """

    def __init__(
        self, engine: Engine, device: Device, seed: int, budget: int, evaluate_every: int | None
    ) -> None:
        interface = engine.pipeline.interface
        super().__init__(engine, StepBuffer(interface, 1, with_actions=True).packer, seed)
        self._envs, self._timed = device.envs(seed, Stream.ENV), device.open()
        self._acting_device = inline_device(beside_gpu=True)
        self._responder = Responder(
            engine.behaviour, self._envs.buffer, seed, engine.compiler, self._acting_device
        )
        self._thread = DeviceThread(device, self._envs, self._responder, budget, evaluate_every)
        self._budget, self.can_evaluate_at_end = budget, evaluate_every is None
        self._owed, self._has_warned = 0, False

    @property
    def envs(self) -> list:
        return self._envs.envs

    def begin(self, hooks: UpdateHooks | None = None) -> None:
        """Compile every program, without touching the device."""
        blank = self._packer.pack(self._responder.last_step(), np)
        self._run_observe(blank, np.zeros(2, np.int32))
        if hooks:
            self._run_update.prepare(*self._run_sample()[1])  # type: ignore[attr-defined]
        else:
            self._run_learn(np.int32(0))
        self._publish()
        self._responder.choose(self._thread.weights[0], 0, 0, 0)
        algorithm, interface = self.engine.algorithm, self._envs.interface
        left = (
            min(algorithm.learning_starts * self.engine.behaviour.warm_up, self._budget)
            - self.steps
        )
        if message := warning_for_device(algorithm, interface, left):
            warnings.warn(message, PolyakWarning, stacklevel=1)

    def advance(
        self, stop_at: int, until: float, *, by_episode: bool, hooks: UpdateHooks | None = None
    ) -> Progress:
        thread, episodes = self._thread, []
        until = min(until, time.monotonic() + _SLICE_SECONDS)
        if thread.ident is None:
            thread.start()
        while True:
            has_failed = thread.error is not None
            episodes += self._store(stop_at)
            if has_failed:
                return Progress([episodes + self.finish()], thread.error)
            if self._owed:
                self._pay(hooks)
            elif self.steps < stop_at:
                with self.stopwatch.timing("environment"):
                    time.sleep(_IDLE_SECONDS)
            is_due = (
                self.steps >= stop_at or self._waits_for_evaluation() or time.monotonic() >= until
            )
            is_unpaid = self._owed and self.steps >= self._budget
            if (is_due or (by_episode and episodes)) and not is_unpaid:
                return Progress([episodes])

    def finish(self) -> list[Episode]:
        self.close()
        return self._store(self._budget, is_ending=True)

    def close(self) -> None:
        """Stop the device and close it."""
        self._thread.stop()

    def is_evaluation_due(self, period: int | None, before: int) -> bool:
        if not self.can_evaluate_at_end:
            return self._waits_for_evaluation()
        return super().is_evaluation_due(period, before)

    def end_evaluation(self) -> None:
        self._thread.go_on()

    def take_metrics(self) -> dict[str, float]:
        found = {"owed_updates": float(self._owed * self.engine.algorithm.updates_per_batch)}
        for name, seconds in (("latency", self._timed.latencies), ("period", self._timed.periods)):
            if count := len(seconds):
                ms = 1_000 * np.array(seconds[:count])
                del seconds[:count]
                found |= {f"{name}_ms": ms.mean(), f"{name}_std_ms": ms.std()}
                found |= {f"{name}_p99_ms": np.percentile(ms, 99), f"{name}_max_ms": ms.max()}
        return {f"hardware/{name}": float(value) for name, value in found.items()}

    def host_state(self) -> dict[str, np.ndarray]:
        return {"episodes": self._envs.snapshot()["episodes"], _OWED: np.array(self._owed)}

    def restore(
        self,
        steps: int,
        host_state: Mapping[str, np.ndarray],
        hooks: UpdateHooks | None = None,
        go_on: GoOn | None = None,
    ) -> bool:
        self.steps, self._owed = steps, int(host_state.get(_OWED, 0))
        self._envs.continue_from(steps)
        self._envs.restore({"episodes": host_state["episodes"]}, None)
        self.begin(hooks)
        return True  # a device always goes on with a new episode, so there is nothing to warn of

    def _waits_for_evaluation(self) -> bool:
        return self._thread.is_paused and not self._thread.arrivals

    def _store(self, stop_at: int, *, is_ending: bool = False) -> list[Episode]:
        arrivals, episodes = self._thread.arrivals, []
        while arrivals and self.steps + arrivals[0].steps <= stop_at:
            if self.steps + arrivals[0].steps == self._budget and self._owed and not is_ending:
                break  # the run ends with its last step, so that one waits for what is owed
            arrived = arrivals.popleft()
            step = self._envs.buffer.packer.unpack(arrived.step).replace(action=arrived.action)
            self._run_observe(self._packer.pack(step, np), np.array([arrived.steps, 0], np.int32))
            self._owed += self.cadence.batches(self.steps, self.steps + arrived.steps)
            self.steps += arrived.steps
            episodes += arrived.episodes
        return episodes

    def _pay(self, hooks: UpdateHooks | None) -> None:
        batches = min(self._owed, _BATCHES_AT_ONCE)
        if hooks:
            self._learn_with_hooks(hooks, batches)
        else:
            self._run_learn(np.int32(batches))
        self._owed -= batches
        self._publish()
        behind = self.cadence.batches(max(self.steps - _MOST_STEPS_BEHIND, 0), self.steps)
        if self._owed > behind > 0 and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"Learning is over {_MOST_STEPS_BEHIND:,} steps behind the device, which does not "
                "wait for it. Lower updates_per_step. A simulator needs no hardware=True.",
                PolyakWarning,
                stacklevel=1,
            )

    def _publish(self) -> None:
        weights = jax.device_put(self.device.weights(0), self._acting_device)
        self._thread.weights = weights, int(self.device.stats(0)[0].updates)

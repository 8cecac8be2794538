"""The record of one seed: its metrics, its evaluations, its best policy and its checkpoints."""

import collections
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from polyak.core.errors import PolyakWarning, diverged
from polyak.core.packing import Packed
from polyak.envs.episodes import Episode
from polyak.runs.checkpoints import Manifest
from polyak.runs.folder import RunFolder
from polyak.runs.sinks import Write
from polyak.training.callbacks import Callback, LiveRun
from polyak.training.evaluation import Evaluation, Evaluator
from polyak.training.loop import Loop
from polyak.training.persistence import Archiver
from polyak.training.policy import Policy, Programs

_DROPPED = "dropped_steps"


class Recorder(LiveRun):
    """Gathers what happens to one member of a loop into lines of metrics, one for each step."""

    def __init__(
        self,
        loop: Loop,
        member: int,
        programs: Programs,
        folder: RunFolder | None,
        callbacks: tuple[Callback, ...],
        started: float,
    ) -> None:
        self.seed, self.folder = loop.seeds[member], folder
        self._loop, self._member, self._programs = loop, member, programs
        self._callbacks, self._started = callbacks, started
        self._archiver = folder and Archiver(loop, member, folder.checkpoints)
        self.stop_requested = False
        self.lines: list[dict[str, float]] = []
        self.sinks: list[Write] = []
        self.recent_returns: collections.deque[float] = collections.deque(maxlen=20)
        self.evaluation: Evaluation | None = None
        self.best_policy: Policy | None = None
        self.best_return = -math.inf
        self._line: dict[str, float] = {}
        self._sums: dict[str, list[float]] = {}
        self._last_log = (0, time.monotonic())

    @property
    def steps(self) -> int:
        return self._loop.steps

    @property
    def policy(self) -> Policy:
        return Policy(self._programs, jax.device_put(self._weights()), self.steps, self.updates)

    @property
    def updates(self) -> int:
        return int(self._loop.residence.gauges(self._member)[0].updates)

    @property
    def envs(self) -> list[Any]:
        return self._loop.envs

    @property
    def seconds(self) -> float:
        """Time spent on this run, over all the commands that trained it."""
        return time.monotonic() - self._started

    def log(self, name: str, value: float) -> None:
        total = self._sums.setdefault(str(name), [0.0, 0])
        total[0] += float(value)
        total[1] += 1

    def stop(self) -> None:
        self.stop_requested = True

    def notify(self, hook: str, *arguments: Any) -> None:
        """Call one hook of every callback."""
        for callback in self._callbacks:
            getattr(callback, hook)(self, *arguments)

    def add_episode(self, episode: Episode) -> None:
        """Count a training episode."""
        if episode.dropped_step:
            self.log(_DROPPED, 1)
            warnings.warn(
                "A step with NaN or infinity was dropped, and its episode cut short. The metric "
                f"{_DROPPED} counts them.",
                PolyakWarning,
                stacklevel=1,
            )
        else:
            self.recent_returns.append(episode.total_reward)
            self.log("return", episode.total_reward)
            self.log("length", episode.length)
            for name, value in episode.info.items():
                self.log(f"info/{name}", value)
        self.notify("on_episode_end", episode)

    def summarise(self) -> None:
        """Put the means since the last summary on this step's line."""
        self._weights()
        sums, counts = self._loop.residence.gauges(self._member)[1].tolist()
        totals = zip(self._loop.engine.metric_names, sums, counts, strict=True)
        means = {name: total / count for name, total, count in totals if count}
        self._line |= {f"train/{name}": mean for name, mean in means.items()}
        if concern := self._loop.engine.algorithm.concern(means):
            warnings.warn(concern, PolyakWarning, stacklevel=1)
        self._line |= self._loop.own_metrics()
        self._line["episodes"] = self._sums.get("return", (0, 0))[1]
        self._drain()
        (steps, then), self._last_log = self._last_log, (self.steps, time.monotonic())
        self._line["steps_per_second"] = (self.steps - steps) / max(self._last_log[1] - then, 1e-9)

    def evaluate(self, evaluator: Evaluator, must_stop: Callable[[], bool]) -> None:
        """Evaluate the policy and its companions, and keep the policy if it is the best so far."""
        policy = self.policy
        result, estimates = evaluator(policy, self.seed, must_stop)
        self.evaluation = result
        found = {"return": result.mean, "return_std": result.std} | estimates
        found |= {"length": float(np.mean(result.lengths))}
        found |= {f"info/{name}": value for name, value in result.info.items()}
        for name in self._programs.pipeline.agent.companions():
            theirs = evaluator(policy.companion(name), self.seed, must_stop)[0].mean
            found |= {f"{name}_return": theirs, f"{name}_gap": result.mean - theirs}
        self._line |= {f"eval/{name}": value for name, value in found.items()}
        if result.mean >= self.best_return:  # of equals, the one trained longer
            self.best_policy, self.best_return = policy, result.mean
            if self.folder:
                self.folder.checkpoints.save_weights(
                    "best", policy.tensors(), policy.steps, policy.updates, score=result.mean
                )
        self.notify("on_evaluation", result)

    def flush(self) -> None:
        """Write this step's line, if anything is on it."""
        if not self._line:
            return
        if "episodes" in self._line:  # take in what callbacks have logged since the summary
            self._drain()
        head = {"step": self.steps, "updates": self.updates, "seconds": round(self.seconds, 3)}
        line = head | {k: v for k, v in self._line.items() if k not in head and math.isfinite(v)}
        self._line = {}
        self.lines.append(line)
        if self.folder:
            self.folder.metrics.append(line)
        for write in self.sinks:
            write(line)

    def note_divergence(self) -> None:
        """End the log by saying so, if it is this seed whose weights are not finite."""
        if len(self._loop.seeds) == 1 or not _finite(self._loop.residence.weights(self._member)):
            self._line = {"diverged": 1}
            self.flush()

    def save(self) -> None:
        """Write a checkpoint, if the run has a folder and its weights are sound."""
        if self.folder and self._archiver:
            self._weights()
            sums = {name: total for name, total in self._sums.items() if math.isfinite(total[0])}
            self._archiver.save(
                seconds=self.seconds, log_bytes=self.folder.metrics.sync(), pending_metrics=sums
            )

    def restore(self, manifest: Manifest) -> dict[str, np.ndarray]:
        """Go back to a checkpoint. The result is for `Loop.reenter`."""
        assert self.folder and self._archiver
        outside = self._archiver.restore(manifest)
        self.folder.rewind(manifest)
        self.lines = self.folder.metrics.read()
        self._started -= manifest.seconds
        self._sums = {name: list(total) for name, total in manifest.pending_metrics.items()}
        self._last_log = (manifest.steps, time.monotonic())
        if best := self.folder.checkpoints.best_if_intact():
            self.best_policy = self._programs.policy(self.folder.checkpoints, best)
            self.best_return = -math.inf if best.score is None else best.score
        return outside

    def _drain(self) -> None:
        if _DROPPED in self._sums:  # a count, where the others are means
            self._line[_DROPPED] = self._sums.pop(_DROPPED)[0]
        self._line |= {name: total / count for name, (total, count) in self._sums.items()}
        self._sums = {}

    def _weights(self) -> Packed:
        """A copy of the weights. It is here that divergence is noticed."""
        weights = self._loop.residence.weights(self._member)
        if not _finite(weights):
            raise diverged(self.steps)
        return weights


def _finite(weights: Packed) -> bool:
    return all(np.isfinite(array).all() for array in weights)

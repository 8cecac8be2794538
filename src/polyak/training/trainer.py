"""Drives a loop through its budget, stopping to log, evaluate and save."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from polyak.core.errors import DivergenceError, RunFolderError
from polyak.core.types import Batch, Metrics
from polyak.envs.episodes import Episode
from polyak.training.callbacks import Callback, UpdateResult, overrides
from polyak.training.evaluation import Evaluator, OutOfTimeError
from polyak.training.loop import Loop
from polyak.training.options import AUTOMATIC_EVAL_SHARE, CHECKPOINT_SECONDS, MOST_STEPS, Options
from polyak.training.recorder import Recorder
from polyak.training.schedule import is_due, next_due
from polyak.training.signals import StopSignals
from polyak.training.stopwatch import Task

_SLICE_SECONDS = 0.2  # how long a signal, the deadline or the progress bar may have to wait
_FREE_EVAL_SECONDS = 1.0  # so that a short run is evaluated at all
_GRACE_SECONDS = 3.0  # how far past the deadline an evaluation may run before it is dropped


class Trainer:
    """Nothing done here changes what is learnt."""

    def __init__(
        self,
        loop: Loop,
        recorders: list[Recorder],
        options: Options,
        evaluators: list[Evaluator],
        callbacks: tuple[Callback, ...],
        signals: StopSignals,
    ) -> None:
        self._loop, self._recorders, self._options = loop, recorders, options
        self._evaluators, self._signals = evaluators, signals
        self._eval_every = options.eval_period if evaluators else None
        self._by_episode = overrides(callbacks, "on_episode_end")
        if overrides(callbacks, "on_update_start", "on_update_end"):
            loop.watcher = self
        # Counting updates in int32 bounds the steps too.
        rate = loop.engine.algorithm.updates_per_step
        self._budget = options.steps or int(MOST_STEPS / max(rate, 1))
        self._deadline = math.inf
        self._durations = {"evaluation": 0.0, "saving": 0.0}
        self._saved_at = time.monotonic()

    def run(self, deadline: float, show: Callable[[], None]) -> None:
        """Train until the budget is spent or something asks to stop. It ends saved."""
        self._deadline = deadline
        ending = self._should_end()
        while not ending:
            before = self._loop.steps
            try:
                episodes = self._advance()
                with self._saving_on_failure():
                    self._count(episodes)
                    ending = self._attend(before)
            except DivergenceError:
                for recorder in self._recorders:
                    recorder.note_divergence()
                raise
            show()

    def save(self, *, quietly: bool = False) -> None:
        """Write a checkpoint of every seed, and unless `quietly` tell the callbacks."""
        with self._timed("saving"):
            for recorder in self._recorders:
                recorder.save()
        self._saved_at = time.monotonic()
        for recorder in self._recorders:
            if recorder.folder and not quietly:
                recorder.notify("on_checkpoint", recorder.folder.path)

    def before_update(self, member: int, batch: Batch) -> None:
        self._recorders[member].notify("on_update_start", batch)

    def after_update(self, member: int, batch: Batch, errors: Any, metrics: Metrics) -> None:
        self._recorders[member].notify("on_update_end", batch, UpdateResult.of(errors, metrics))

    def _advance(self) -> list[list[Episode]]:
        periods = (self._options.log_every, self._eval_every, self._options.checkpoint_every)
        stop_at = min(self._budget, *(next_due(p, self._loop.steps) for p in periods if p))
        watched = self._loop.watcher is not None  # then a callback may want to stop at any round
        until = min(time.monotonic() + (0 if watched else _SLICE_SECONDS), self._deadline)
        try:
            with self._loop.stopwatch.timing("learning"):
                return self._loop.advance(stop_at, until, by_episode=self._by_episode)
        except (Exception, KeyboardInterrupt):
            if (episodes := self._loop.salvage) is None:
                raise
            if self._signals.received:  # it reached the environment's own processes too
                return [episodes]
            with self._saving_on_failure():
                self._count([episodes])
                raise

    @contextlib.contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        """An environment or a callback may fail inside, while the learner is intact."""
        try:
            yield
        except (DivergenceError, RunFolderError):
            raise
        except Exception:
            with contextlib.suppress(DivergenceError, RunFolderError):  # the failure matters more
                for recorder in self._recorders:
                    recorder.flush()
                self.save(quietly=True)
            raise

    def _count(self, episodes: list[list[Episode]]) -> None:
        for recorder, own in zip(self._recorders, episodes, strict=True):
            for episode in own:
                recorder.add_episode(episode)

    def _attend(self, before: int) -> bool:
        """Do what has fallen due, and all that is left to do if the run ends here. Says if so."""
        options, steps = self._options, self._loop.steps
        summarised = is_due(options.log_every, before, steps)
        evaluated = is_due(self._eval_every, before, steps) and self._can_afford_evaluation()
        self._report(summarise=summarised, evaluate=evaluated)
        if ending := self._should_end():
            self._report(summarise=not summarised, evaluate=not evaluated)
        for recorder in self._recorders:
            recorder.flush()
        if options.checkpoint_every is None:
            due = time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS
        else:
            due = is_due(options.checkpoint_every, before, steps)
        if due or ending:
            self.save()
            ending = ending or self._should_end()
        return ending

    def _report(self, *, summarise: bool, evaluate: bool) -> None:
        if summarise:
            for recorder in self._recorders:
                recorder.summarise()
            self._loop.residence.clear_totals()
        if evaluate and self._evaluators and not self._must_stop():
            self._evaluate()

    def _evaluate(self) -> None:
        try:
            with self._timed("evaluation"), contextlib.suppress(OutOfTimeError):
                for recorder, evaluator in zip(self._recorders, self._evaluators, strict=True):
                    recorder.evaluate(evaluator, self._must_stop)
        except (Exception, KeyboardInterrupt) as error:
            if not self._signals.received:
                error.add_note(f"This was in the evaluation at step {self._loop.steps:,}.")
                raise

    def _can_afford_evaluation(self) -> bool:
        seconds = self._loop.stopwatch.seconds
        allowed = _FREE_EVAL_SECONDS + AUTOMATIC_EVAL_SHARE * sum(seconds.values())
        return self._options.eval_every != "auto" or seconds["evaluation"] <= allowed

    def _should_end(self) -> bool:
        reserve = sum(self._durations.values())  # for the last evaluation and checkpoint
        return (
            bool(self._signals.received)
            or self._loop.steps >= self._budget
            or any(recorder.stop_requested for recorder in self._recorders)
            or time.monotonic() + reserve >= self._deadline
        )

    def _must_stop(self) -> bool:
        return bool(self._signals.received) or time.monotonic() > self._deadline + _GRACE_SECONDS

    @contextlib.contextmanager
    def _timed(self, task: Task) -> Iterator[None]:
        began = time.monotonic()
        with self._loop.stopwatch.timing(task):
            yield
        self._durations[task] = time.monotonic() - began

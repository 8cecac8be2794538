"""Drives a loop through its budget, stopping to log, evaluate and save."""

import contextlib
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from polyak.core.errors import DivergenceError, PolyakWarning, RunFolderError
from polyak.core.types import Batch, Metrics
from polyak.core.waiting import Abandoned
from polyak.envs.episodes import Episode
from polyak.loops.base import Loop
from polyak.loops.cadence import is_due, next_due
from polyak.policy.evaluation import Evaluator
from polyak.policy.policy import warn_if_untrained
from polyak.policy.rollouts import OutOfTimeError
from polyak.runtime.stopwatch import Task
from polyak.training.callbacks import Callback, UpdateResult, overrides
from polyak.training.options import CHECKPOINT_SECONDS, MOST_STEPS, Options
from polyak.training.run import Run
from polyak.training.seed_run import SeedRun
from polyak.training.signals import StopSignals
from polyak.training.time_limits import EvaluationShare, ReplayTimer

_SLICE_SECONDS = 0.2  # how long a signal, the deadline or the progress bar may have to wait
_GRACE_SECONDS = 3.0  # how far past the deadline an evaluation may run before it is dropped


class Trainer:
    """Advances a loop in short slices. Nothing that it does in between changes what is learnt."""

    def __init__(
        self,
        loop: Loop,
        runs: list[SeedRun],
        options: Options,
        evaluator: Evaluator | None,
        callbacks: tuple[Callback, ...],
        signals: StopSignals,
        deadline: float,
    ) -> None:
        self._loop, self.runs, self._options = loop, runs, options
        self._evaluator, self._signals, self.deadline = evaluator, signals, deadline
        self._eval_every = options.eval_period if evaluator else None
        self._by_episode = overrides(callbacks, "on_episode_end")
        wants_updates = overrides(callbacks, "on_update_start", "on_update_end")
        self._hooks = _UpdateCallbacks(runs) if wants_updates else None
        # Counting updates in int32 bounds the steps too.
        rate = loop.engine.algorithm.updates_per_step
        self._budget = options.steps or int(MOST_STEPS / max(rate, 1))
        self._durations = {"evaluation": 0.0, "saving": 0.0}
        self._saved_at = time.monotonic()
        self._share = EvaluationShare(loop.stopwatch, deadline)
        self._has_dropped_evaluation = False
        signals.deadline = deadline

    def begin(self) -> None:
        """Start a new run, and write its first checkpoint."""
        self._loop.begin(self._hooks)
        self.save(quietly=True)

    def resume(
        self, steps: int, host_state: Mapping[str, np.ndarray], report: Callable[[str], None]
    ) -> None:
        """Continue a run whose seeds have been restored. `report` shows a line of progress."""
        timer = ReplayTimer(self.deadline, report)

        def go_on(done: int, total: int) -> bool:
            return not self._signals.received and timer.go_on(done, total)

        is_exact = self._loop.restore(steps, host_state, self._hooks, go_on)
        if not (is_exact or self._signals.received):  # after a signal, nothing more is saved
            why = " within half of max_seconds" if timer.gave_up else ""
            _warn(
                f"The open episodes could not be restored{why}, so they end as if truncated and "
                "new ones begin. All else is restored, but the run will not be bit for bit the "
                "uninterrupted one."
            )

    def run(self, show_progress: Callable[[], None]) -> list[Run]:
        """Train until the budget is spent or something asks to stop. The run ends saved."""
        loop, ending = self._loop, self._should_end()
        while not ending:
            before = loop.steps
            with self._logging_divergence():
                with loop.stopwatch.timing("learning"):
                    episodes, error = loop.advance(
                        *self._next_stop(), by_episode=self._by_episode, hooks=self._hooks
                    )
                with self._saving_on_failure():
                    self._add_episodes(episodes)
                    if error is not None and self._is_failure(error):
                        raise error
                    ending = self._do_due_tasks(before)
            show_progress()
        results = [run.result() for run in self.runs]
        # A budget of steps that ends in the warm-up was warned of at the start.
        if self._budget > loop.engine.algorithm.learning_starts:
            warn_if_untrained(results[0].policy)
        return results

    def save(self, *, quietly: bool = False) -> None:
        """Write a checkpoint of every seed, and unless `quietly` tell the callbacks."""
        with self._timed("saving"):
            for run in self.runs:
                run.save()
        self._saved_at = time.monotonic()
        for run in self.runs:
            if run.folder and not quietly:
                run.notify("on_checkpoint", run.folder.path)

    def _next_stop(self) -> tuple[int, float]:
        """The step and the time by which the loop must hand control back."""
        periods = (self._options.log_every, self._eval_every, self._options.checkpoint_every)
        stop_at = min(self._budget, *(next_due(p, self._loop.steps) for p in periods if p))
        seconds = 0 if self._hooks else _SLICE_SECONDS  # a hook may want to stop after any round
        return stop_at, min(time.monotonic() + seconds, self.deadline)

    @contextlib.contextmanager
    def _logging_divergence(self) -> Iterator[None]:
        try:
            yield
        except DivergenceError:
            for run in self.runs:
                run.log_divergence()
            raise

    @contextlib.contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        """Save before an error of an environment or a callback ends the run."""
        try:
            yield
        except (DivergenceError, RunFolderError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if isinstance(error, KeyboardInterrupt) and self._signals.received:
                raise  # a second Ctrl-C is not delayed
            with contextlib.suppress(DivergenceError, RunFolderError):  # the failure matters more
                self._finish_loop()
                for run in self.runs:
                    run.write_log()
                self.save(quietly=True)
            raise

    def _add_episodes(self, episodes: list[list[Episode]]) -> None:
        for run, own in zip(self.runs, episodes, strict=True):
            for episode in own:
                run.add_episode(episode)

    def _do_due_tasks(self, before: int) -> bool:
        """Log, evaluate and save if they are due or the run ends. Returns whether it ends."""
        options, loop = self._options, self._loop
        evaluated = (
            loop.is_evaluation_due(self._eval_every, before) and self._can_afford_evaluation()
        )
        if not evaluated and self._should_end():
            self._finish_loop()
        steps = loop.steps
        summarised = is_due(options.log_every, before, steps)
        if summarised:
            self._summarise()
        if evaluated:
            evaluated = self._evaluate(is_last=self._should_end())
            if not self._should_end():
                loop.end_evaluation()
        if ending := self._should_end():
            if self._finish_loop() or not summarised:
                self._summarise()
            if not evaluated and loop.can_evaluate_at_end:
                self._evaluate(is_last=True)
        for run in self.runs:
            run.write_log()
        if options.checkpoint_every is None:
            due = time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS
        else:
            due = is_due(options.checkpoint_every, before, steps)
        if due or ending:
            self.save()
            if not ending and (ending := self._should_end()) and self._finish_loop():
                self.save()
        return ending

    def _finish_loop(self) -> bool:
        """Stop a loop that steps by itself. Returns whether more steps came of that."""
        before = self._loop.steps
        for episode in self._loop.finish():
            self.runs[0].add_episode(episode)
        return self._loop.steps > before

    def _summarise(self) -> None:
        for run in self.runs:
            run.summarise()
        self._loop.device.clear_totals()

    def _evaluate(self, *, is_last: bool) -> bool:
        """Evaluate every seed, if there is time. Returns whether that was done."""
        if self._evaluator is None or self._must_stop():
            return False
        is_limited = self._options.eval_every == "auto" and not is_last
        is_over = self._share.timer() if is_limited else lambda: False
        try:
            with self._timed("evaluation"):
                for run in self.runs:
                    run.evaluate(self._evaluator, lambda: self._must_stop() or is_over())
        except OutOfTimeError:
            self._warn_of_dropped_evaluation()
            return False
        except (Exception, KeyboardInterrupt) as error:
            if self._is_failure(error):
                error.add_note(f"This was in the evaluation at step {self._loop.steps:,}.")
                raise
        return True

    def _warn_of_dropped_evaluation(self) -> None:
        if not (self._has_dropped_evaluation or self._signals.received):
            self._has_dropped_evaluation = True
            _warn(
                f"The evaluation at step {self._loop.steps:,} took more than its share of the "
                "time, and was dropped. If episodes can go on for ever, lower eval_max_steps. If "
                "they are slow, lower eval_episodes."
            )

    def _can_afford_evaluation(self) -> bool:
        has_learnt = self._loop.steps > self._loop.engine.algorithm.learning_starts
        return self._options.eval_every != "auto" or (has_learnt and self._share.allows_another())

    def _is_failure(self, error: BaseException) -> bool:
        """A signal also reaches the environment's own processes, and makes them fail."""
        return not (self._signals.received or isinstance(error, Abandoned))

    def _should_end(self) -> bool:
        reserve = sum(self._durations.values())  # for the last evaluation and checkpoint
        return (
            bool(self._signals.received)
            or self._loop.steps >= self._budget
            or any(run.stop_requested for run in self.runs)
            or time.monotonic() + reserve >= self.deadline
        )

    def _must_stop(self) -> bool:
        return bool(self._signals.received) or time.monotonic() > self.deadline + _GRACE_SECONDS

    @contextlib.contextmanager
    def _timed(self, task: Task) -> Iterator[None]:
        began = time.monotonic()
        try:
            with self._loop.stopwatch.timing(task):
                yield
        finally:
            self._durations[task] = time.monotonic() - began


def _warn(message: str) -> None:
    warnings.warn(message, PolyakWarning, stacklevel=1)


class _UpdateCallbacks:
    """The loop's `UpdateHooks`, which pass each update on to its seed's callbacks."""

    def __init__(self, runs: list[SeedRun]) -> None:
        self._runs = runs

    def before_update(self, member: int, batch: Batch) -> None:
        self._runs[member].notify("on_update_start", batch)

    def after_update(self, member: int, batch: Batch, errors: Any, metrics: Metrics) -> None:
        self._runs[member].notify("on_update_end", batch, UpdateResult.of(errors, metrics))

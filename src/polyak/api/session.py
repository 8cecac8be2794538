"""Putting a plan together and running it, for new runs and resumed ones alike."""

import contextlib
import math
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from polyak.api import algorithms
from polyak.api.display import display
from polyak.api.loops import make_loop, open_supply
from polyak.api.plan import Plan
from polyak.api.run import Run
from polyak.api.warm_start import transplant
from polyak.core.errors import EnvError, PolyakWarning
from polyak.core.keys import Stream
from polyak.runs import sinks
from polyak.runs.checkpoints import Manifest
from polyak.runs.folder import RunFolder
from polyak.training.evaluation import Evaluator
from polyak.training.fed_loop import FedLoop
from polyak.training.filling import fill
from polyak.training.policy import Programs
from polyak.training.recorder import Recorder
from polyak.training.signals import StopSignals
from polyak.training.trainer import Trainer


@dataclass(frozen=True)
class Outcome:
    """The runs of one call, and the signal that cut it short, if one did."""

    runs: list[Run]
    stopped_by: signal.Signals | None

    def or_raise(self) -> list[Run]:
        """The runs. A signal that was held back, so that they could be saved, takes effect now."""
        if self.stopped_by is None:
            return self.runs
        for run in self.runs:
            if run.path is not None:
                how = f"polyak.resume({str(run.path)!r})"
                print(f"Saved at step {run.steps:,}. Go on with {how}.", file=sys.stderr)
        if self.stopped_by == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + self.stopped_by)


class Session:
    """One loop with its environments: a seed on the host, or all that can train side by side."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        plan: Plan,
        seeds: list[int],
        *,
        has_folder: bool,
        warm_up: bool,
    ) -> None:
        """Builds and checks everything. Of `seeds`, `self.seeds` are those taken."""
        supply, options = open_supply(stack, plan, seeds), plan.options
        self.plan, self.seeds, self.interface = supply.plan, supply.seeds, supply.interface
        algorithms.require_fit(plan.algorithm, self.interface)

        self._evaluators: list[Evaluator] = []
        if source := plan.evaluation_source(has_folder=has_folder):
            apart = options.subprocess and source is plan.env  # another may be unfit for that
            others = stack.enter_context(source.open(1, options, seeds[0], Stream.SELECTION, apart))
            self.interface.require_same(others.interface)
            sizes = (options.eval_episodes, options.eval_max_steps)
            self._evaluators = [Evaluator(others, *sizes, Stream.SELECTION)] * len(self.seeds)

        self._loop = make_loop(stack, supply, warm_up=warm_up)
        self._programs = Programs(self._loop.engine.pipeline)

    def start_from(self, member: int, tensors: Mapping[str, np.ndarray]) -> None:
        """Begin with another run's weights."""
        state = self._loop.residence.read(member)
        self._loop.residence.write(
            member, state.replace(weights=transplant(state.weights, tensors))
        )

    def take_in_dataset(self) -> None:
        """Before the first step, fill replay from the plan's dataset, if it has one."""
        if self.plan.dataset:
            with self._loop.stopwatch.timing("environment"):
                fill(self._loop, self.plan.dataset)

    def run(
        self,
        folders: list[RunFolder] | list[None],
        checkpoints: list[Manifest] | None,
        signals: StopSignals,
        *,
        started: float,
        seconds: float | None,
        on_ready: Callable[[], None] = lambda: None,
    ) -> list[Run]:
        """Train for up to `seconds` from `started`, from the beginning or from checkpoints."""
        plan, loop = self.plan, self._loop
        recorders = [
            Recorder(loop, member, self._programs, folder, plan.callbacks, started)
            for member, folder in enumerate(folders)
        ]
        trainer = Trainer(loop, recorders, plan.options, self._evaluators, plan.callbacks, signals)
        if checkpoints is None:
            loop.begin()
            trainer.save(quietly=True)
        else:
            outside = [r.restore(m) for r, m in zip(recorders, checkpoints, strict=True)]
            if isinstance(loop, FedLoop) and not outside[0]:
                raise EnvError(f"This run's environment was in JAX, and {plan.env.name} is not.")
            if not loop.reenter(checkpoints[0].steps, outside[0]):
                warnings.warn(
                    "The open episodes could not be restored, so they end as if truncated and new "
                    "ones begin. All else is restored, but the run will not be bit for bit the "
                    "uninterrupted one.",
                    PolyakWarning,
                    stacklevel=4,
                )
        on_ready()
        deadline = math.inf if seconds is None else started + seconds
        with contextlib.ExitStack() as stack, display(plan, recorders, deadline) as show:
            for recorder in recorders:
                recorder.sinks += [stack.enter_context(sink) for sink in _sinks(plan, recorder)]
            trainer.run(deadline, show)
        return [_result(recorder, loop.stopwatch.seconds) for recorder in recorders]


def _sinks(plan: Plan, recorder: Recorder) -> Iterator[AbstractContextManager[sinks.Write]]:
    folder, earlier = recorder.folder, list(recorder.lines)
    if folder and plan.options.tensorboard:
        yield sinks.apart("tensorboard", sinks.tensorboard(folder, earlier))
    if folder and plan.options.wandb:
        yield sinks.apart("wandb", sinks.wandb(folder, earlier, plan.options.wandb))


def _result(recorder: Recorder, time_spent: dict[str, float]) -> Run:
    return Run(
        policy=recorder.policy,
        best_policy=recorder.best_policy,
        seed=recorder.seed,
        seconds=recorder.seconds,
        time_spent=dict(time_spent),
        path=recorder.folder.path if recorder.folder else None,
        metrics=recorder.lines,
    )

"""The end of a call that trains. The runs of one that is cut short are kept, and never lost."""

import atexit
import contextlib
import dataclasses
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from polyak.core.errors import RunFolderError, SettingsError, warn
from polyak.estimation.estimate import refusal_in
from polyak.policy.policy import snapshot_of
from polyak.runs.folder import RunFolder, new_folder
from polyak.session.progress import in_notebook, say
from polyak.training.run import Run, origin_of
from polyak.training.signals import StopSignals, exit_for

_INTERRUPTED: list[Run] = []


@dataclass(frozen=True)
class Outcome:
    """The runs of one call, and the signal that cut it short, if one did."""

    runs: list[Run]
    stopped_by: signal.Signals | None

    def or_raise(self) -> list[Run]:
        """Return the runs, or raise for the signal that was delayed while they were saved.

        `auto` promises a good policy, so it warns of a run that has failed. It also warns of a
        policy that its logs cannot judge.
        """
        if self.stopped_by is None:
            for run in self.runs:
                if not snapshot_of(run.policy).record.auto:
                    continue
                if run.failure:
                    warn(f"The run with seed {run.seed} has failed. {run.failure}", stacklevel=3)
                elif refusal := refusal_in(run.metrics):
                    warn(f"Seed {run.seed}: {refusal}", stacklevel=3)
            return self.runs
        _INTERRUPTED[:] = self.runs
        for run in self.runs:
            if run.path is None:
                say(f"Interrupted at step {run.steps:,}. polyak.interrupted_run() gives the run.")
            else:
                say(f"Saved at step {run.steps:,}. Go on with polyak.resume({str(run.path)!r}).")
        raise exit_for(self.stopped_by)


class Call:
    """One call that trains. If the program is ending, it saves the runs that are only in memory."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.signals = StopSignals()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[Self]:
        """Delay signals, and keep the runs if an error ends the block."""
        with self.signals:
            try:
                yield self
            except BaseException as error:
                if self.runs:
                    on_hardware = origin_of(self.runs[0]).record.options["hardware"]
                    self._save_if_ending(on_hardware or isinstance(error, SystemExit))
                    _INTERRUPTED[:] = self.runs
                    atexit.register(_save_after_crash)
                raise
            self._save_if_ending()

    @property
    def outcome(self) -> Outcome:
        """How it ended."""
        return Outcome(self.runs, self.signals.received)

    def add(self, runs: list[Run]) -> None:
        """Take runs that have ended."""
        self.runs += runs
        self._save_if_ending()  # now, since closing an environment may take too long

    def _save_if_ending(self, anyway: bool = False) -> None:
        received = self.signals.received
        if anyway or (received and not (received == signal.SIGINT and in_notebook())):
            _put_on_disk(self.runs)


def _save_after_crash() -> None:
    if hasattr(sys, "last_value") and not in_notebook():  # an exception is ending the program
        _put_on_disk(_INTERRUPTED)


def _put_on_disk(runs: list[Run]) -> None:
    """Replace each run that is only in memory with one in a new folder."""
    for index, run in enumerate(runs):
        origin = origin_of(run)
        if not (origin.write_unsaved and run.steps):
            continue
        try:
            env = str((origin.record.env or {}).get("name")).rpartition(":")[2]
            origin.save(folder := RunFolder(new_folder(f"{run.algorithm.name}-{env}")))
        except RunFolderError as error:
            say(f"The run could not be saved. {error}")
            continue
        say(f"The run was only in memory, so it is saved in {folder.path}.")
        latest = folder.checkpoints.latest()
        saved = dataclasses.replace(origin, folder=folder, checkpoint=latest, write_unsaved=None)
        runs[index] = dataclasses.replace(run, path=folder.path, _origin=saved)


def interrupted_run(seed: int | None = None) -> Run:
    """Get the run that the last interrupt or error ended, as it stood then.

    `train` and `resume` still raise `KeyboardInterrupt`, or the error, so they return nothing.
    The run is kept until another one is interrupted.

    Args:
        seed: Which run, if several seeds were training. By default, the last.

    Returns:
        The run. It can be saved, resumed and evaluated like any other.

    Raises:
        SettingsError: No run was interrupted in this process, or none with this seed.

    Example:
        ```python
        run = polyak.interrupted_run()
        run = polyak.resume(run)
        ```
    """
    found = [run for run in _INTERRUPTED if seed in (None, run.seed)]
    if not found:
        which = "" if seed is None else f" with seed {seed}"
        raise SettingsError(f"No run{which} was interrupted after its training had begun.")
    return found[-1]

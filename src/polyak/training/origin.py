"""What a `Run` keeps so that it can be saved and resumed."""

import functools
import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyak.core.errors import RunFolderError
from polyak.policy.policy import Policy
from polyak.runs.files import explained
from polyak.runs.folder import RECORD, RunFolder
from polyak.runs.record import Record
from polyak.runs.unsaved import UnsavedCheckpoint


@dataclass(frozen=True, eq=False)
class Origin:
    """It stays in this process. A pickled or copied `Run` has None in its place."""

    record: Record
    code: dict[str, Any]
    """The arguments of `resume` that a record cannot hold: the algorithm and the environments."""
    initial: dict[str, np.ndarray] | None = None
    """The weights that the run began with, if they were another run's."""
    folder: RunFolder | None = None
    read_checkpoint: Callable[[], UnsavedCheckpoint] | None = None
    """For a run with no folder."""
    best_return: float = -math.inf

    def __reduce__(self) -> tuple:
        return type(None), ()

    @functools.cached_property
    def checkpoint(self) -> UnsavedCheckpoint:
        """The state of a run with no folder."""
        assert self.read_checkpoint is not None
        return self.read_checkpoint()

    def write(self, folder: RunFolder, lines: list[dict[str, float]], best: Policy | None) -> None:
        """Make a run folder of a run that has none."""
        with folder.locked():
            folder.claim()
            for line in lines:
                folder.metrics.append(line)
            self.checkpoint.copy_to(folder.checkpoints, log_bytes=folder.metrics.sync())
            save = folder.checkpoints.save_weights
            if self.initial is not None:
                save("initial", self.initial, steps=0, updates=0)
            if best is not None:
                save("best", best.tensors(), best.steps, best.updates, score=self.best_return)
            folder.write_record(self.record)


def copy_folder(source: RunFolder, folder: RunFolder) -> None:
    """Copy a run folder. The record comes last, so half a copy is never taken for a run."""
    there, here = (each.files.root.resolve() for each in (folder, source))
    if there == here:
        return
    if there.is_relative_to(here):
        raise RunFolderError(f"{folder.path} is inside the run's own folder. Choose another.")
    record = source.read_record()
    with source.locked(), folder.locked(), explained("write", folder.path):
        folder.claim()
        skipped = shutil.ignore_patterns(".lock", RECORD)
        shutil.copytree(here, there, symlinks=True, ignore=skipped, dirs_exist_ok=True)
        folder.write_record(record)

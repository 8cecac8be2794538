"""A checkpoint that is held in memory, for a run with no folder."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from polyak.runs.checkpoints import Checkpoints, File, Manifest, Segment


class UnsavedCheckpoint:
    """It is written and read with the methods of `Checkpoints`, and holds a single one."""

    manifest: Manifest

    def __init__(self) -> None:
        self._tensors: dict[File, dict[str, np.ndarray]] = {}

    def write_tensors(self, kind: str, steps: int, tensors: Mapping[str, Any]) -> File:
        """Keep the weights or the state."""
        file = File(f"{kind}-{len(self._tensors)}", "")
        self._tensors[file] = {name: np.asarray(x) for name, x in tensors.items()}
        return file

    def write_segment(self, start: Any, stop: Any, tensors: Mapping[str, Any]) -> Segment:
        """Keep rows of replay."""
        return Segment(self.write_tensors("rows", 0, tensors), start.tolist(), stop.tolist())

    def commit(self, manifest: Manifest) -> None:
        """Make it exist."""
        self.manifest = manifest

    def read_tensors(self, file: File) -> dict[str, np.ndarray]:
        """What was kept."""
        return dict(self._tensors[file])

    def copy_to(self, checkpoints: Checkpoints, log_bytes: int) -> None:
        """Write it into a run folder."""
        own, read = self.manifest, self.read_tensors
        assert own.state is not None
        segments = [
            checkpoints.write_segment(np.array(s.start), np.array(s.stop), read(s.file))
            for s in own.segments
        ]
        weights = checkpoints.write_tensors("weights", own.steps, read(own.weights))
        state = checkpoints.write_tensors("state", own.steps, read(own.state))
        files = {"weights": weights, "state": state, "segments": segments}
        checkpoints.commit(dataclasses.replace(own, **files, log_bytes=log_bytes))  # type: ignore[arg-type]

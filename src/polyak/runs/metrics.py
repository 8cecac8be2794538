"""The log of a run: one JSON object on each line, in order of their steps."""

import json
import os

from polyak.runs.files import Files, explained

NAME = "metrics.jsonl"


class MetricsLog:
    """Checkpoints note the log's length, so that a resume can drop the lines that came after."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def append(self, line: dict[str, float]) -> None:
        """Add a line."""
        path = self._files.path(NAME)
        with explained("write", path), path.open("ab") as file:
            file.write(json.dumps(line).encode() + b"\n")

    def sync(self) -> int:
        """Make what was written durable, and return its length in bytes."""
        path = self._files.path(NAME)
        with explained("write", path), path.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def truncate(self, length: int) -> None:
        """Go back to an earlier length."""
        if self.sync() > length:
            os.truncate(self._files.path(NAME), length)

    def read(self) -> list[dict[str, float]]:
        """The whole lines. A last one that is still being written is left out."""
        if not self._files.path(NAME).exists():
            return []
        *lines, _ = self._files.read(NAME).split(b"\n")
        with self._files.parsing(NAME):
            return [json.loads(line) for line in lines if line.strip()]

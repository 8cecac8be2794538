"""A command in the background, with a way to find every process that came of it."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from tests.fixtures.shared import ROOT
from tests.support.forks import SECONDS


class Background:
    """Its descendants inherit a mark in their environment, even those that leave its session."""

    def __init__(self, words):
        self._mark, self._output = uuid.uuid4().hex, tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, words)),
            cwd=ROOT,
            env=os.environ | {"POLYAK_TEST_MARK": self._mark, "SPT_NOENV": "1"},
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in [self.process.pid] * (self.process.poll() is None) + self.descendants():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()
        self._output.close()

    @property
    def output(self):
        return os.pread(self._output.fileno(), 2**20, 0).decode(errors="replace")

    def wait_for(self, condition):
        """While it runs."""
        until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.output

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def finish(self, status=0):
        """It ends with this status, and leaves no process behind."""
        assert self.process.wait(SECONDS) == status, self.output
        until(lambda: not self.descendants(), seconds=30)
        assert self.descendants() == []

    def descendants(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if self._mark.encode() in path.read_bytes():
                    found.append(int(path.parent.name))
        return found


def until(condition, seconds=SECONDS):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)

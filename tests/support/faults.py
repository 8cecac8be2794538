"""Proof that a test guards against a fault: put the fault in a copy of the source and run it."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.forks import SECONDS, forked

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "polyak"


@dataclass(frozen=True)
class Fault:
    """`faulty` in place of `text` in `file` (under src/polyak) must make `test` fail."""

    trap: str
    file: str
    text: str
    faulty: str
    test: str
    """A pytest id from the repository's root, such as `tests/a/test_b.py::test_c[d]`."""

    def __str__(self):
        return self.trap

    def applied(self):
        """The file's source with the fault in it."""
        source = (SOURCE / self.file).read_text(encoding="utf-8")
        assert source.count(self.text) == 1, f"{self.text!r} must occur once in {self.file}"
        return source.replace(self.text, self.faulty)


def assert_current(fault):
    """The fault still fits the source and its test still exists. Nothing is run."""
    compile(fault.applied(), fault.file, "exec")
    file, name = fault.test.partition("[")[0].split("::")
    assert f"def {name}(" in (ROOT / file).read_text(encoding="utf-8"), f"no {name} in {file}"


def assert_caught(fault, tmp_path):
    """With the fault in, its test fails by an assertion or a shape check, not by accident."""
    copy = tmp_path / "src" / "polyak"
    shutil.copytree(SOURCE, copy)
    (copy / fault.file).write_text(fault.applied(), encoding="utf-8")
    with forked(_run, fault.test, tmp_path) as child:
        child.join(SECONDS)
    output = (tmp_path / "output.txt").read_text(encoding="utf-8")
    assert child.exitcode == 0, f"{fault.test} did not catch {fault.trap!r}:\n{output}"


class _Witness:
    """A pytest plugin that keeps what the tests raised."""

    def __init__(self):
        self.errors = []

    def pytest_runtest_makereport(self, call):
        if call.excinfo is not None:
            self.errors.append(call.excinfo.value)


def _is_a_check(error):
    if isinstance(error, BaseExceptionGroup):  # hypothesis found several failures
        return all(map(_is_a_check, error.exceptions))
    if isinstance(error, TypeError | ValueError):
        return bool(re.search("shape|broadcast|Type-check error", str(error)))
    return isinstance(error, AssertionError | pytest.fail.Exception)


def _run(test, folder):
    source = str(folder / "src")
    sys.path.insert(0, source)
    os.environ["PYTHONPATH"] = source  # for the commands that the test starts
    os.chdir(ROOT)
    witness = _Witness()
    with (folder / "output.txt").open("w") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    options = ["-xq", "-m", "", "--tb=line", "-p", "no:cacheprovider", f"--basetemp={folder}/tmp"]
    pytest.main([test, *options], plugins=[witness])
    assert sys.modules["polyak"].__file__.startswith(source), "the faulty copy was not imported"
    sys.exit(0 if witness.errors and all(map(_is_a_check, witness.errors)) else 1)

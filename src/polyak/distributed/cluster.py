"""A connection to Ray: the user's own, one to a cluster, or one to a private, local Ray."""

import contextlib
import importlib
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from polyak.core.errors import SettingsError
from polyak.core.extras import optional

_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is what keeps Ray on the loopback address, on any system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextlib.contextmanager
def connected(address: str | None, cpus: int) -> Iterator[Any]:
    """The `ray` module. Without an address, a local Ray with `cpus` slots runs meanwhile."""
    ray = optional("ray", "ray", SettingsError)
    if ray.is_initialized():
        yield ray
        return
    with contextlib.nullcontext() if address else _private(), _handler_kept(signal.SIGTERM):
        local = {"num_cpus": cpus, "num_gpus": 0, "include_dashboard": False}
        try:
            with warnings.catch_warnings():  # JAX's, although each fork only starts a program
                warnings.filterwarnings("ignore", r"os\.fork\(\) was called")
                options = {} if address else local
                ray.init(address or "local", logging_level=logging.WARNING, **options)
        except (ConnectionError, ValueError) as error:
            raise SettingsError(
                f"Cannot reach Ray at {address or 'this machine'}: {error}"
            ) from None
    try:
        yield ray
    finally:
        ray.shutdown()


def surroundings() -> tuple[Path, list[str]]:
    """What `enter` needs, so that a worker finds the user's files as this process does."""
    return Path.cwd(), [str(Path(entry).absolute()) for entry in sys.path]


def enter(folder: Path, search: list[str]) -> None:
    """Take over another process's `surroundings`, as far as this machine has them."""
    with contextlib.suppress(OSError):
        os.chdir(folder)
    sys.path += [entry for entry in search if entry not in sys.path]


@contextlib.contextmanager
def _private() -> Iterator[None]:
    """Ray's own processes read the variables. This one read the second when it imported Ray."""
    constants: Any = importlib.import_module("ray._private.ray_constants")
    added = {name: value for name, value in _PRIVATE.items() if name not in os.environ}
    os.environ.update(added)
    was, constants.ENABLE_RAY_CLUSTER = constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        constants.ENABLE_RAY_CLUSTER = was
        for name in added:
            del os.environ[name]


@contextlib.contextmanager
def _handler_kept(number: signal.Signals) -> Iterator[None]:
    """Ray installs one that would exit without saving."""
    handler = signal.getsignal(number)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(number, handler)

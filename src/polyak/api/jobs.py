"""Calls that every process of a `jax.distributed` job makes alike."""

from collections.abc import Callable
from typing import TypeVar

import jax

Result = TypeVar("Result")


def once_for_all(work: Callable[[], Result]) -> Result:
    """`work()`. In a job, process 0 does it with the devices of all, and each gets the result."""
    if not jax.distributed.is_initialized() or jax.process_count() == 1:
        return work()
    from polyak.distributed.processes import together

    return together(work)

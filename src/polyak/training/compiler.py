"""How the loops' programs meet the machine: compiler options, and whether the state fits."""

import contextlib
import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from polyak.core.errors import SettingsError


def compiled(function: Callable, *, donate: bool = False) -> Callable:
    """`jax.jit`, which may take over the memory of the first argument."""
    return jax.jit(function, donate_argnums=(0,) if donate else (), compiler_options=_options())


@functools.cache
def _options() -> dict[str, Any]:
    """Options for our programs alone: a library must not change its host's JAX settings."""
    if jax.default_backend() != "cpu":
        return {}
    # XLA's YNNPACK fusions cost more to enter than they save on matrices of these sizes. The
    # option is experimental, so a JAX that does not know it goes without.
    options = {"xla_cpu_experimental_ynn_fusion_type": ""}
    try:
        jax.jit(lambda x: x, compiler_options=options).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options


def require_memory(template: Any, copies: int) -> None:
    """Refuse a state that cannot fit, before any of it is allocated."""
    leaves = jax.tree.leaves(template)
    needed = copies * sum(math.prod(x.shape) * x.dtype.itemsize for x in leaves)
    if needed > (limit := _memory_limit()):
        seeds = f" or train fewer than {copies} seeds at once" if copies > 1 else ""
        raise SettingsError(
            f"The replay buffer and networks would take {needed / 1e9:,.1f} GB, but this "
            f"{jax.default_backend().upper()} has {limit / 1e9:,.1f} GB. Lower buffer_size{seeds}."
        )


def _memory_limit() -> float:
    limits = [(jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)]
    if jax.default_backend() == "cpu":
        with contextlib.suppress(AttributeError, ValueError):  # not on Windows
            limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        with contextlib.suppress(OSError, ValueError):  # only in a container with a limit
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)

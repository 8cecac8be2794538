"""A run on several devices: each takes some of the seeds, or else a part of every batch.

No agent knows of this. With the weights on every device and the batch split between them, the
compiler sums the gradients, and any other statistic of the batch, across the devices.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from polyak.core.algorithm import Algorithm
from polyak.core.errors import SettingsError
from polyak.distributed.processes import Mirror
from polyak.training.compiler import Compiler
from polyak.training.placement import Placement, Tree

_AXIS = "devices"


def spread(count: int, members: int, algorithm: Algorithm) -> "Spread":
    """The placement of `members` seeds on `count` devices."""
    devices = _choose(count)
    if members % count == 0 and count > 1:
        return SeedsApart(devices, members)
    name = "batch_size" if algorithm.needs().batch_size else "num_envs"
    if (rows := algorithm.needs().batch_size or algorithm.num_envs) % count:
        seeds = ", unless the number of seeds is" if members > 1 else ""
        raise SettingsError(
            f"Each batch is split between {count} devices, so {name}={rows} must be a multiple of "
            f"{count}{seeds}."
        )
    return BatchesApart(devices, members)


class Spread(Placement):
    """What the two ways have in common."""

    def __init__(self, devices: list[Any], members: int) -> None:
        super().__init__(members)
        self.mirror = Mirror()
        self._mesh = Mesh(np.array(devices), (_AXIS,))
        self._whole = NamedSharding(self._mesh, PartitionSpec())
        self._parted = NamedSharding(self._mesh, PartitionSpec(_AXIS))
        self._state = self._whole

    def program(
        self, compiler: Compiler, name: str, function: Callable, *, donate: bool = False
    ) -> Callable:
        layout = (self._state, self._whole)
        jitted = compiler.jit(
            lambda state, arguments: function(state, *arguments),
            donate=donate,
            in_shardings=layout,
            out_shardings=layout,
        )
        program = compiler.on_first_call(lambda *arguments: jitted.lower(*arguments).compile())
        return lambda state, *arguments: program(state, arguments)

    def put(self, array: np.ndarray) -> Array:
        return jax.make_array_from_callback(array.shape, self._state, array.__getitem__)

    def everywhere(self, name: str, function: Callable) -> Callable:
        return self.mirror.register(name, function)


class BatchesApart(Spread):
    """Every device holds the whole state, replay included, so drawing a batch moves no data."""

    def split(self, batch: Tree) -> Tree:
        # Whole first, or the compiler would carry the split back into the buffer.
        return jax.lax.with_sharding_constraint(self.joined(batch), self._parted)

    def joined(self, rows: Tree) -> Tree:
        return jax.lax.with_sharding_constraint(rows, self._whole)


class SeedsApart(Spread):
    """Each device trains its own seeds, and sends nothing to the others."""

    def __init__(self, devices: list[Any], members: int) -> None:
        super().__init__(devices, members)
        self._state, self.members_per_device = self._parted, members // len(devices)
        self._gathered = jax.jit(lambda state: state, out_shardings=self._whole)

    def each(self, function: Callable) -> Callable:
        own = self._parted.spec
        return jax.shard_map(
            jax.vmap(function), mesh=self._mesh, in_specs=own, out_specs=own, check_vma=False
        )

    def readable(self, state: Tree) -> Tree:
        return self._gathered(state) if jax.process_count() > 1 else state


def _choose(count: int) -> list[Any]:
    """As many devices from each process."""
    processes, kind = jax.process_count(), jax.default_backend().upper()
    if count % processes:
        raise SettingsError(
            f"{processes} processes are joined, so devices must be a multiple of {processes}, not "
            f"{count}."
        )
    each = count // processes
    chosen = [device for index in range(processes) for device in jax.local_devices(index)[:each]]
    if len(chosen) < count:
        raise SettingsError(
            f"devices={count}, but JAX has only {jax.device_count()} {kind} device(s). Lower it "
            "with --devices, which can change on resume."
            + (" JAX_NUM_CPU_DEVICES=N makes N simulated ones." if kind == "CPU" else "")
        )
    return chosen

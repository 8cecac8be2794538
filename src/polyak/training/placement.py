"""Where a loop's state and programs are. `distributed/devices.py` has the form for many devices."""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Array

from polyak.training.compiler import Compiler

Tree = TypeVar("Tree")


class Placement:
    """On the default device of this process, for one seed or for `members` side by side."""

    def __init__(self, members: int = 1) -> None:
        self.members = self.members_per_device = members

    def each(self, function: Callable) -> Callable:
        """A function of one seed's arrays, for those of all."""
        return jax.vmap(function) if self.members > 1 else function

    def split(self, batch: Tree) -> Tree:
        """Inside a program: a batch, laid out for the update."""
        return batch

    def joined(self, rows: Tree) -> Tree:
        """Inside a program: the reverse of `split`."""
        return rows

    def program(
        self, compiler: Compiler, name: str, function: Callable, *, donate: bool = False
    ) -> Callable:
        """Compile `function(state, *arguments) -> (state, result)`. Either state may be None."""
        return compiler.program(name, function, donate=donate)

    def put(self, array: np.ndarray) -> Array:
        """A part of the state, from the host."""
        return jax.device_put(array)

    def readable(self, state: Tree) -> Tree:
        """Parts of the state, in a form that this process can copy to the host."""
        return state

    def everywhere(self, name: str, function: Callable) -> Callable:
        """Mark a function that touches the state: every process that holds some must call it."""
        return function

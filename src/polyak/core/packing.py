"""Fewer arrays across the boundary between Python and a compiled program.

Each argument and result of a jitted call costs about 3 µs, which for a small network is more
than the arithmetic. So the small leaves of a tree cross as one flat array per dtype.
"""

import math
from typing import Any, Generic, TypeVar

import jax
import numpy as np

Tree = TypeVar("Tree")
Packed = list[Any]

_LARGEST_PACKED = 8192  # elements; beyond this, copying costs more than crossing


class Packer(Generic[Tree]):
    """Converts between trees like `template` and short lists of NumPy or JAX arrays."""

    def __init__(self, template: Tree) -> None:
        leaves, self._structure = jax.tree.flatten(template)
        self._shapes = [leaf.shape for leaf in leaves]
        groups: dict[Any, list[int]] = {}
        for index, leaf in enumerate(leaves):
            small = math.prod(leaf.shape) <= _LARGEST_PACKED
            groups.setdefault(str(leaf.dtype) if small else index, []).append(index)
        self._groups = list(groups.values())

    def pack(self, tree: Tree, xp: Any = jax.numpy) -> Packed:
        """Join the leaves, with `xp` as the array library."""
        leaves = jax.tree.leaves(tree)
        return [
            xp.concatenate([leaves[i].ravel() for i in group]) if group[1:] else leaves[group[0]]
            for group in self._groups
        ]

    def unpack(self, packed: Packed) -> Tree:
        """The tree again. For NumPy arrays its leaves are views of `packed`."""
        leaves = {}
        for group, array in zip(self._groups, packed, strict=True):
            start = 0
            for index in group:
                stop = start + math.prod(self._shapes[index])
                piece = array[start:stop] if group[1:] else array
                leaves[index], start = piece.reshape(self._shapes[index]), stop
        return jax.tree.unflatten(self._structure, [leaves[i] for i in sorted(leaves)])

    def to_host(self, packed: Packed) -> Tree:
        """A NumPy copy, which stays valid after `packed` has been donated."""
        return self.unpack([np.array(array) for array in packed])

"""What an actor remembers of its episode: its last action, and the state of recurrent cells."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from polyak.core import tensors
from polyak.core.arrays import select_rows
from polyak.core.history import Previous, Recurrent
from polyak.core.types import Inputs, Spec, Step, Struct, stored

Code = Float[Any, "*batch code"]
"""A previous action as a network takes it, and then a 1. All zeros at an episode's start."""


class Memory(Struct):
    """Each environment's memory before its current observation. An episode starts with zeros."""

    previous: Code = stored("previous")
    cells: dict[str, Float[Any, "envs ..."]] = stored("cell")
    """The state of some of the agent's cells, by where they are in its weights."""

    def after(self, moved: "Memory", step: Step, xp: Any = jnp) -> "Memory":
        """`moved` where `step` was a transition, and zeros where it ended an episode."""
        return select_rows(step.valid, moved, self, xp).cleared(
            step.terminated | step.truncated, xp
        )

    def cleared(self, ended: Any, xp: Any = jnp) -> "Memory":
        """With a new episode begun in some environments."""
        return select_rows(ended, jax.tree.map(xp.zeros_like, self), self, xp)


def code_size(spec: Spec) -> int:
    """The length of a `Code`."""
    return (sum(spec.branches) or spec.action_size) + 1


def encode_previous(spec: Spec, previous: Previous, xp: Any = jnp) -> Code:
    """Continuous actions stay as they are, and each discrete choice becomes a one-hot code."""
    action, exists = previous.action, previous.exists[..., None]
    if spec.action_kind != "continuous":
        choices = action.reshape(*exists.shape[:-1], -1)
        levels = [np.arange(size, dtype=np.int32) for size in spec.branches or [spec.action_size]]
        axes = tuple(range(exists.ndim - 1))
        action = xp.concatenate(
            [choices[..., i : i + 1] == np.expand_dims(x, axes) for i, x in enumerate(levels)], -1
        )
    return xp.where(exists, xp.concatenate([action, exists], -1), 0).astype(np.float32)


def action_change(spec: Spec, before: Code, after: Code) -> Float[Any, "*batch"]:
    """The squared distance between two actions, or the number of discrete choices that differ.

    An episode's first action is no change.
    """
    squares = ((after - before) ** 2).sum(-1) * before[..., -1]
    return squares if spec.action_kind == "continuous" else squares / 2


def cells_in(weights: Any) -> dict[str, Recurrent]:
    """The parts of an agent's state that keep a memory, by name."""
    found = tensors.named(weights, is_leaf=_is_cell)
    return {name: node for name, node in found.items() if _is_cell(node)}


def holding(weights: Any, memory: Memory | None) -> Any:
    """An agent's state whose cells continue from `memory`."""
    if memory is None or not memory.cells:
        return weights
    nodes = [
        node.holding(memory.cells[name]) if name in memory.cells else node
        for name, node in tensors.named(weights, is_leaf=_is_cell).items()
    ]
    return jax.tree.unflatten(jax.tree.structure(weights, is_leaf=_is_cell), nodes)


def advanced(weights: Any, memory: Memory, obs: Inputs) -> dict[str, Array]:
    """The state of the memory's cells after one more step."""
    cells = cells_in(weights)
    return {name: cells[name].advanced(state, obs) for name, state in memory.cells.items()}


def blank_cells(weights: Any, count: int) -> dict[str, np.ndarray]:
    """The first state of every cell."""
    shapes = {name: cell.state_shape or () for name, cell in cells_in(weights).items()}
    return {name: np.zeros((count, *shape), np.float32) for name, shape in shapes.items()}


def cells_read_by(use: Callable, states: dict[str, np.ndarray], weights: Any) -> set[str]:
    """The cells whose state `use(states, weights)` reads.

    An agent has many more, in its targets and its optimisers. Those need no state while it acts.
    """
    if not states:
        return set()
    program = jax.make_jaxpr(use)(states, weights).jaxpr
    read = {id(variable) for equation in program.eqns for variable in equation.invars}
    return {name for name, x in zip(sorted(states), program.invars, strict=False) if id(x) in read}


def _is_cell(node: Any) -> bool:
    return isinstance(node, Recurrent) and node.state_shape is not None

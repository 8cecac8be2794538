"""The body of a C function under construction: loops over arrays of fixed sizes."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

COUNTERS = "ijkl"
_NAME = re.compile(r"\b[vc]\d+\b")


@dataclass(frozen=True)
class View:
    """Some elements of a C array. Reshaping or slicing a view changes only `index`."""

    array: str
    index: np.ndarray
    """For each element, its place in the array."""


class Program:
    """Blocks of code, in order. Those that no result needs are left out."""

    def __init__(self) -> None:
        self._blocks: list[tuple[str, str]] = []
        """Each with the array that it fills, or with "" if it is always needed."""
        self._variables: dict[str, str] = {}
        self._constants: dict[str, np.ndarray] = {}

    def holds(self, value: Any) -> bool:
        """Whether a value is one of this program's, rather than a constant."""
        return isinstance(value, View)

    def new(self, shape: Sequence[int], dtype: Any) -> View:
        """An array on the stack."""
        name, index = f"v{len(self._variables)}", np.arange(np.prod(shape, dtype=int))
        self._variables[name] = f"{c_type(dtype)} {name}[{max(index.size, 1)}];"
        return View(name, index.reshape(shape))

    def element(self, value: Any, shape: Sequence[int]) -> str:
        """The element of a view or a constant at the counters of `loops` over `shape`."""
        if not isinstance(value, View):
            values = np.asarray(value)
            if (values == values.flat[0]).all():
                return literal(values.flat[0])
            value = View(self._constant(values), np.arange(values.size).reshape(values.shape))
        index = np.broadcast_to(value.index, shape)
        first, grid = int(index.flat[0]), np.indices(shape)
        strides = [
            int(np.moveaxis(index, a, -1).flat[min(n - 1, 1)]) - first for a, n in enumerate(shape)
        ]
        if not np.array_equal(index, first + np.tensordot(strides, grid, 1)):
            return f"{value.array}[{self.element(index.astype(np.int32), shape)}]"
        terms = [
            c if n == 1 else f"{n} * {c}" for c, n in zip(COUNTERS, strides, strict=False) if n
        ]
        return f"{value.array}[{' + '.join([*terms, str(first)] if first else terms) or 0}]"

    def loops(self, filled: View | None, shape: Sequence[int], statement: str) -> None:
        """Run a statement for each place in `shape`. It writes to `filled`, or to a result."""
        heads = [
            f"for (int {c} = 0; {c} < {n}; ++{c})"
            for c, n in zip(COUNTERS, shape, strict=False)
            if n > 1
        ]
        lines = [f"{'    ' * depth}{line}" for depth, line in enumerate([*heads, statement])]
        self._blocks.append((filled.array if filled else "", "\n".join(lines)))

    def assign(self, target: View, template: str, *values: Any) -> View:
        """Set each element of `target` to a formula of the values' elements."""
        if size := target.index.size:
            flat = [
                rearranged(x, lambda y: np.broadcast_to(y, target.index.shape).ravel())
                for x in (target, *values)
            ]
            left, *right = (self.element(x, [size]) for x in flat)
            is_result = target.array not in self._variables
            self.loops(
                None if is_result else target, [size], f"{left} = {template.format(*right)};"
            )
        return target

    def text(self) -> tuple[str, str]:
        """The definitions of the constants, and the function's body."""
        needed, blocks = {""}, []
        for filled, block in reversed(self._blocks):
            if filled in needed:
                blocks.append(block)
                needed.update(_NAME.findall(block))
        variables = [line for name, line in self._variables.items() if name in needed]
        constants = [_defined(name, x) for name, x in self._constants.items() if name in needed]
        body = "\n".join(
            [
                *textwrap.wrap(" ".join(x.replace(" ", "\0") for x in variables), 96),
                "",
                *blocks[::-1],
            ]
        )
        return "\n".join(constants), textwrap.indent(body.replace("\0", " "), "    ")

    def _constant(self, values: np.ndarray) -> str:
        name = f"c{len(self._constants)}"
        self._constants[name] = values
        return name


def rearranged(value: Any, change: Any) -> Any:
    """A view or a constant, with its elements moved by a NumPy function."""
    if isinstance(value, View):
        return View(value.array, np.asarray(change(value.index)))
    return change(np.asarray(value))


def c_type(dtype: Any) -> str:
    """Booleans are ints too."""
    return "float" if np.dtype(dtype).kind == "f" else "int"


def literal(number: Any) -> str:
    """A number in C. The largest float stands for infinity, which would need math.h."""
    if np.asarray(number).dtype.kind != "f":
        return str(int(number))
    return f"{np.nan_to_num(np.float32(number))!s}f"


def _defined(name: str, values: np.ndarray) -> str:
    numbers = ", ".join(map(literal, values.flat))
    lines = textwrap.fill(
        numbers, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
    return f"static const {c_type(values.dtype)} {name}[{values.size}] = {{\n{lines}\n}};"

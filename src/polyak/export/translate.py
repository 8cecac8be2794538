"""From a JAX function to ONNX nodes or to C, one primitive at a time.

The function that is translated is the one that acts, so no algorithm has export code of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import export

from polyak.core.errors import SettingsError
from polyak.core.unstable_jax import JaxprLiteral
from polyak.kernels import library

_CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "checkpoint",
    "remat2",
)


Value = Any
"""A constant, or a value that the graph `holds`."""


class Target(NamedTuple):
    """A language to translate into."""

    name: str
    rules: Mapping[str, Callable[..., Any]]
    """For each primitive, a function of the graph, the equation and its inputs."""


class _Untranslated(NamedTuple):
    """Stands for a primitive's result. That is an error only if the output comes to need it."""

    primitive: str


def translate(
    target: Target, graph: Any, function: Callable, inputs: Sequence[Value], like: Sequence[Any]
) -> list[Value]:
    """Add `function(*inputs)` for inputs with these shapes and types. Returns its arrays."""
    with library.using(None):  # a kernel has no counterpart there
        traced = jax.make_jaxpr(function)(*like)
    results = _call(target, graph, traced, inputs)
    for result in (result for result in results if isinstance(result, _Untranslated)):
        raise SettingsError(
            f"This policy uses the JAX operation {result.primitive!r} in a way that Polyak cannot "
            f"write as {target.name}. policy.tensors() has its weights."
        )
    return results


def _call(target: Target, graph: Any, traced: Any, inputs: Sequence[Value]) -> list[Value]:
    jaxpr = getattr(traced, "jaxpr", traced)
    values = dict(zip(jaxpr.constvars, getattr(traced, "consts", ()), strict=True))
    values |= dict(zip(jaxpr.invars, inputs, strict=True))

    def read(variable: Any) -> Value:
        is_literal = isinstance(variable, JaxprLiteral)
        return np.asarray(variable.val, variable.aval.dtype) if is_literal else values[variable]

    for equation in jaxpr.eqns:
        results = _apply(target, graph, equation, [read(variable) for variable in equation.invars])
        values |= dict(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _apply(target: Target, graph: Any, equation: Any, inputs: list[Value]) -> list[Value]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _CALLS:
        return _call(target, graph, params.get("jaxpr") or params["call_jaxpr"], inputs)
    missing = next((x for x in inputs if isinstance(x, _Untranslated)), None)
    if missing or primitive.name not in target.rules.keys() | {"iota"}:
        return [missing or _Untranslated(primitive.name)] * len(equation.outvars)
    sizes = [size for variable in equation.outvars for size in variable.aval.shape]
    try:
        if any(map(graph.holds, inputs)) or any(map(export.is_symbolic_dim, sizes)):
            result = target.rules[primitive.name](graph, equation, *inputs)
        else:  # it depends on the weights alone
            result = primitive.bind(*inputs, **params)
    except NotImplementedError:
        return [_Untranslated(primitive.name)] * len(equation.outvars)
    return list(result) if primitive.multiple_results else [result]

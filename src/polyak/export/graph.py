"""An ONNX graph under construction, in which one dimension, the batch, is free."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from jax import export

from polyak.core.errors import SettingsError
from polyak.core.extras import optional

OPSET, _IR_VERSION = 18, 8
BATCH: Any = export.symbolic_shape("batch")[0]

Value: TypeAlias = Any
"""The name of a tensor in the graph, or a constant that is not in it yet."""


class Graph:
    """Nodes are added in order. Those that no output needs are left out of the model."""

    def __init__(self) -> None:
        self._onnx = optional("onnx", "onnx", SettingsError)
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: dict[str, np.ndarray] = {}

    def holds(self, value: Value) -> bool:
        """Whether a value is in the graph, rather than a constant."""
        return isinstance(value, str)

    def input(self, name: str, shape: Sequence[int], dtype: Any) -> Value:
        """A batch of arrays of this shape."""
        self._inputs.append(self._described(name, shape, dtype))
        return name

    def add(self, operator: str, /, *inputs: Value, **attributes: Any) -> Value:
        """The result of one operator."""
        names, result = [self._named(x) for x in inputs], f"{operator}:{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, x: Value, dtype: Any) -> Value:
        """The same numbers in another type."""
        return self.add("Cast", x, to=self._type(dtype))

    def sizes(self, dimensions: Sequence[Any]) -> Value:
        """A vector of whole numbers, some of which may be multiples of the batch size."""
        free = np.array([export.is_symbolic_dim(size) for size in dimensions], bool)
        factors = [
            size // BATCH if is_free else size
            for size, is_free in zip(dimensions, free, strict=True)
        ]
        if any(export.is_symbolic_dim(factor) for factor in factors):
            raise NotImplementedError
        if not free.any():
            return np.array(factors, np.int64)
        batch = self.add("Shape", self._inputs[0].name, start=0, end=1)
        return self.add(
            "Mul", self.add("Where", free, batch, np.int64(1)), np.array(factors, np.int64)
        )

    def model(self, results: dict[str, tuple[Value, Sequence[int], Any]], about: str) -> bytes:
        """The contents of a file with these outputs: each one's value, shape and type, by name."""
        helper = self._onnx.helper
        last = {name: self.cast(value, dtype) for name, (value, _, dtype) in results.items()}
        nodes = [helper.make_node("Identity", [value], [name]) for name, value in last.items()]
        needed = set(last.values())
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                nodes.append(node)
                needed.update(node.input)
        constants = [
            self._onnx.numpy_helper.from_array(x, n)
            for n, x in self._constants.items()
            if n in needed
        ]
        outputs = [self._described(name, *form) for name, (_, *form) in results.items()]
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "policy", self._inputs, outputs, constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="polyak",
            doc_string=about,
        )
        self._onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()

    def _named(self, x: Value) -> str:
        if isinstance(x, str):
            return x
        name = f"constant:{len(self._constants)}"
        self._constants[name] = np.array(x)
        return name

    def _described(self, name: str, shape: Sequence[int], dtype: Any) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), ["batch", *shape])

    def _type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

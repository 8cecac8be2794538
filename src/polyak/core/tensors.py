"""States as flat dicts of named arrays, which is how checkpoints hold them.

A field declared with `stored` contributes the name it chose, so classes and attributes can be
renamed or regrouped without breaking old runs. Other nodes, such as the user's own modules,
contribute their attribute names, dict keys and indices.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from jax.tree_util import DictKey, GetAttrKey, SequenceKey

from polyak.core.errors import RunFolderError

Tree = TypeVar("Tree")


def named(tree: Any, prefix: str = "", is_leaf: Callable | None = None) -> dict[str, Any]:
    """The leaves of a tree by name, in the tree's own order."""
    leaves = jax.tree.leaves_with_path(tree, is_leaf=is_leaf)
    result = {_name(tree, path, prefix): leaf for path, leaf in leaves}
    assert len(result) == len(leaves), "two tensors share a name"
    return result


def filled(template: Tree, tensors: Mapping[str, np.ndarray], prefix: str = "") -> Tree:
    """A tree like `template` with the tensors of the same names, shapes and types."""
    leaves = []
    for name, like in named(template, prefix).items():
        if name not in tensors:
            raise RunFolderError(f"The checkpoint does not fit these settings: it has no {name}.")
        found = tensors[name]
        if (found.shape, found.dtype) != (like.shape, like.dtype):
            raise RunFolderError(
                f"The checkpoint does not fit these settings: its {name} is "
                f"{found.dtype}{list(found.shape)}, not {like.dtype}{list(like.shape)}."
            )
        leaves.append(found)
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def _name(node: Any, path: tuple[Any, ...], prefix: str) -> str:
    words = [prefix]
    for key in path:
        if isinstance(key, GetAttrKey):
            fields = dataclasses.fields(node) if dataclasses.is_dataclass(node) else ()
            chosen = {field.name: field.metadata.get("stored", field.name) for field in fields}
            words.append(chosen.get(key.name, key.name))
            node = getattr(node, key.name, None)
        else:
            index = key.idx if isinstance(key, SequenceKey) else key.key
            words.append(str(index))
            indexable = isinstance(key, SequenceKey | DictKey) and node is not None
            node = node[index] if indexable else None
    return "/".join(filter(None, words))

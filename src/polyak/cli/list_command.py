"""`polyak list`."""

from collections.abc import Sequence

from polyak.algorithms import REGISTRY
from polyak.algorithms.auto import Auto
from polyak.cli.flags import Parser


def run(arguments: Sequence[str], started: float) -> int:
    """Print each algorithm's name, the actions that it takes and what it is."""
    Parser("list", "", "List the algorithms.").parse(arguments)
    rows = [(name, cls.action_kinds[0], cls.__doc__) for name, cls in REGISTRY.items()]
    for name, kind, doc in [(Auto.name, "any", Auto.__doc__), *rows]:
        print(f"{name:<18}{kind:<12}{(doc or '').splitlines()[0]}")
    return 0

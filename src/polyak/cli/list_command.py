"""`polyak list`."""

from collections.abc import Sequence

from polyak.algorithms import REGISTRY
from polyak.cli.flags import Parser


def run(arguments: Sequence[str], started: float) -> int:
    """Print each algorithm's name, the actions that it takes and what it is."""
    Parser("list", "", "List the algorithms.").parse(arguments)
    for name, cls in REGISTRY.items():
        print(f"{name:<18}{cls.action_kinds[0]:<12}{(cls.__doc__ or '').splitlines()[0]}")
    return 0

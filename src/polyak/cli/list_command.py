"""`polyak list`."""

from collections.abc import Sequence

from polyak.algorithms import REGISTRY
from polyak.algorithms.auto import Auto
from polyak.cli.flags import Parser


def run(arguments: Sequence[str], started: float) -> int:
    """Print each algorithm's name, the actions that it takes and what it is."""
    Parser("list", "", "List the algorithms.").parse(arguments)
    for cls in (Auto, *REGISTRY.values()):
        kind = getattr(cls, "action_kinds", ["any"])[0]
        print(f"{cls.name:<18}{kind:<12}{(cls.__doc__ or '').splitlines()[0]}")
    return 0

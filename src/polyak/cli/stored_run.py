"""What the commands that open a run folder share."""

from collections.abc import Sequence

from polyak.algorithms import REGISTRY
from polyak.api import algorithms
from polyak.api.resuming import runs_in
from polyak.cli.flags import Parser, peek
from polyak.core.settings import Setting, describe


def stored_run_parser(command: str, description: str) -> Parser:
    """A parser with the folder, and the flags that pass the user's code again."""
    parser = Parser(command, "DIR [flags]", description)
    parser.add_argument("folder", metavar="DIR", help="The run folder.")
    parser.add_argument("--env", help="The environment, if it was your own code.")
    parser.add_argument("--algorithm", help="The algorithm, if it was your own: file.py:Name.")
    parser.add_env_kwargs()
    return parser


def algorithm_settings(arguments: Sequence[str]) -> list[Setting]:
    """The settings of the algorithm of the run that the arguments begin with."""
    if own := peek(arguments, "algorithm"):
        return list(algorithms.settings_of(algorithms.find(own)).values())
    if not arguments or arguments[0].startswith("-"):
        return []
    record = runs_in(arguments[0])[0].read_record()
    return (
        list(describe(REGISTRY[record.algorithm]).values()) if record.algorithm in REGISTRY else []
    )

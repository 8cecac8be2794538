"""Tables as CSV in which text stays text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"-?\d+(\.\d*)?(e[+-]?\d+)?")


def as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """A cell that a spreadsheet would run as a formula gets an apostrophe first."""
    text = io.StringIO()
    lines: list[list[Any]] = [list(rows[0]), *([row.get(name) for name in rows[0]] for row in rows)]
    csv.writer(text).writerows(map(_inert, line) for line in lines)
    return text.getvalue().encode(errors="replace")


def _inert(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell

"""A sweep's candidates in order, for the screen and as CSV."""

import statistics
from typing import Any

from polyak.runs import spreadsheet
from polyak.sweeps.space import OF_ENV
from polyak.sweeps.sweep import Candidate

_SHOWN = 10


def ranked(candidates: list[Candidate]) -> dict[str, list[Candidate]]:
    """For each environment, the best first. Returns in different ones cannot be compared."""
    groups: dict[str, list[Candidate]] = {}
    for candidate in sorted(candidates, key=lambda c: (c.mean is None, -(c.mean or 0))):
        values = candidate.trials[0].values
        arguments = [f"{n.removeprefix(OF_ENV)}={x}" for n, x in values.items() if OF_ENV in n]
        groups.setdefault(" ".join([values["env"], *arguments]), []).append(candidate)
    return dict(sorted(groups.items()))


def as_text(candidates: list[Candidate]) -> str:
    """The best candidates of each environment."""
    blocks = []
    for env, group in ranked(candidates).items():
        rows = [_row(candidate, "{:,.4g}", "{:,.1f}") for candidate in group[:_SHOWN]]
        names = [name for name in rows[0] if name != "env" and not name.startswith(OF_ENV)]
        lines = [names, *([row[name] for name in names] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        blocks.append("\n  ".join([env, *table]))
    return "\n\n".join(blocks)


def as_csv(candidates: list[Candidate]) -> bytes:
    """All of them."""
    rows = [_row(c, "{!r}", "{!r}") for group in ranked(candidates).values() for c in group]
    return spreadsheet.as_csv(rows)


def _row(candidate: Candidate, setting: str, score: str) -> dict[str, str]:
    def show(value: Any) -> str:
        if isinstance(value, list):
            return " ".join(map(show, value))
        return setting.format(value) if isinstance(value, float) else str(value)

    mean, scores = candidate.mean, list(candidate.scores.values())
    return {
        "return": "" if mean is None else score.format(mean),
        "std": score.format(statistics.stdev(scores)) if mean is not None and scores[1:] else "",
        "seeds": f"{len(scores)} of {len(candidate.trials)}",
        **{name: show(value) for name, value in candidate.varied.items()},
        "folder": candidate.name,
    }

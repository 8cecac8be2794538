"""Ranking recipes by their normalised returns, and telling which have clearly lost."""

import numpy as np
from tables import figure

from polyak.report.statistics import estimate, iqm

FEWEST_RUNS = 3
"""No recipe is dropped on fewer. One run's interval has no width, so any gap would look clear."""


def ranked(scores):
    """Names, the best first. `scores` has an array [seeds, tasks] for each.

    A recipe that has played more seeds outlasted the others. Among equals, the interquartile mean
    and the worst seeds count alike, so that a recipe that sometimes fails does not win.
    """

    def merit(name):
        return len(scores[name]), iqm(scores[name].ravel()) + worst_seeds(scores[name])

    return sorted(scores, key=merit, reverse=True)


def worst_seeds(scores):
    """The mean over the tasks of each one's worst seed."""
    return scores.min(0).mean()


def survivors(scores):
    """Those that are not behind the leader by a whole 95% interval, run against run."""
    leader = scores[ranked(scores)[0]]
    if leader.size < FEWEST_RUNS:
        return list(scores)
    return [name for name, own in scores.items() if estimate([(own - leader).ravel()]).high >= 0]


def table(scores, tasks):
    """Rows of text: a head, and then each recipe with its median return on each task."""
    yield ["Recipe", "Seeds", "IQM", "Worst seeds", *(task.env for task in tasks)]
    for name in ranked(scores):
        own, found = scores[name], estimate(list(scores[name].T))
        interval = f" ({found.low:.2f} to {found.high:.2f})" if len(own) > 1 else ""
        medians = zip(tasks, np.median(own, 0), strict=True)
        returns = [figure(task.poor + x * (task.good - task.poor)) for task, x in medians]
        yield [
            name,
            str(len(own)),
            f"{found.iqm:.2f}{interval}",
            f"{worst_seeds(own):.2f}",
            *returns,
        ]

"""Optuna's choice of the next candidate.

The study is rebuilt from the results for each choice. So the sweep's folder is its only state, and
an interrupted search needs no database.
"""

from typing import Any

from polyak.core.errors import SettingsError
from polyak.core.extras import optional
from polyak.sweeps.space import Interval, Space, Values

MOST_PENDING = 8
"""Candidates of one cell without a result. Any more would be chosen blindly."""

_RANDOM_CANDIDATES = 5


def propose(space: Space, scored: list[tuple[Values, float]], number: int) -> Values:
    """The values for candidate `number` of a cell, given the scores of those that have one."""
    optuna = optional("optuna", "optuna", SettingsError)
    optuna.logging.set_verbosity(optuna.logging.WARNING)

    def distribution(x: Interval | list[Any]) -> Any:
        kinds = optuna.distributions
        if isinstance(x, list):  # by index, since a choice may itself be a list
            return kinds.CategoricalDistribution(range(len(x)))
        return (kinds.IntDistribution if x.whole else kinds.FloatDistribution)(
            x.low, x.high, log=x.log
        )

    def convert(values: Values, of_choice: Any) -> Values:
        dimensions = space.search.items()
        return {
            n: of_choice(x, values[n]) if isinstance(x, list) else values[n] for n, x in dimensions
        }

    distributions = {name: distribution(x) for name, x in space.search.items()}
    seed = (space.seeds[0] + 1_000_003 * number) % 2**32
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_CANDIDATES, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for values, score in scored:
        params = convert(values, list.index)
        study.add_trial(
            optuna.create_trial(params=params, distributions=distributions, value=score)
        )
    return convert(study.ask(distributions).params, list.__getitem__)

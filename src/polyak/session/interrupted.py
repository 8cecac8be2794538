"""The runs of the last call that ended early, kept so that a notebook can still reach them."""

from polyak.core.errors import SettingsError
from polyak.training.run import Run

_RUNS: list[Run] = []


def keep(runs: list[Run]) -> None:
    """Replace the runs that are kept."""
    _RUNS[:] = runs


def interrupted_run(seed: int | None = None) -> Run:
    """Get the run that the last interrupt or error ended, as it stood then.

    `train` and `resume` still raise `KeyboardInterrupt`, or the error, so they return nothing.
    The run is kept until another one is interrupted.

    Args:
        seed: Which run, if several seeds were training. By default, the last.

    Returns:
        The run. It can be saved, resumed and evaluated like any other.

    Raises:
        SettingsError: No run was interrupted in this process, or none with this seed.

    Example:
        ```python
        run = polyak.interrupted_run()
        run = polyak.resume(run)
        ```
    """
    found = [run for run in _RUNS if seed in (None, run.seed)]
    if not found:
        which = "" if seed is None else f" with seed {seed}"
        raise SettingsError(f"No run{which} was interrupted after its training had begun.")
    return found[-1]

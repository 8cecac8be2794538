"""`polyak resume`."""

from collections.abc import Sequence
from pathlib import Path

from polyak.cli.job import add_job_flags, in_job, without_job_flags
from polyak.cli.stored_run import algorithm_settings, stored_run_parser
from polyak.cli.summary import summarise
from polyak.core.settings import describe
from polyak.session.replanning import Request
from polyak.session.resuming import resume_runs, runs_in
from polyak.training.options import Options

_ARGUMENTS = ("steps", "max_seconds", "env", "eval_env", "algorithm", "env_kwargs")


def run(arguments: Sequence[str], started: float) -> int:
    """Go on with a run, or with every seed below a folder."""
    return in_job(arguments, lambda: _resume(arguments, started))


def _resume(arguments: Sequence[str], started: float) -> int:
    parser = stored_run_parser(
        "resume",
        "Go on with a run, or with all the seeds in a folder. With no flags, finish its budget. "
        "--steps is the new total and --max-seconds the time to add. For the settings that can "
        "change: polyak resume DIR --help.",
    )
    parser.add_argument("--eval-env", help="The evaluation environment, if it was your own code.")
    add_job_flags(parser)
    parser.add_settings("the run", describe(Options).values(), defaults=False)
    parser.add_settings("the algorithm", algorithm_settings(arguments), defaults=False)
    given = without_job_flags(parser.parse(arguments))
    folder = Path(given.pop("folder")).expanduser()
    request = Request(
        **{name: value for name, value in given.items() if name in _ARGUMENTS},
        overrides={name: value for name, value in given.items() if name not in _ARGUMENTS},
        progress=True,
        started=started,
    )
    return summarise(resume_runs(runs_in(folder), request), folder, given)

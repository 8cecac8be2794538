"""The last words of a command that trained: how it went, and what to type next."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from polyak.api import stored_envs
from polyak.api.run import Run
from polyak.api.session import Outcome
from polyak.cli.flags import flag
from polyak.runs.folder import RunFolder


def summarise(outcome: Outcome, folder: Path, code: Mapping[str, Any]) -> int:
    """Print the summary and return the exit status. `code` is what the user typed, by flag."""
    if outcome.stopped_by:
        print(f"Stopped by {outcome.stopped_by.name}.")
    for run in outcome.runs:
        print(_describe(run))
    first = outcome.runs[0]
    assert first.path is not None
    record = RunFolder(first.path).read_record()
    again = {name: code.get(name) for name in record.code}
    for name, stored in (("env", record.env), ("eval_env", record.eval_env)):
        if stored and not stored_envs.can_rebuild(stored):
            again[name] = code.get(name)

    def command(words: list[Any], needed: Mapping[str, Any]) -> str:
        words += [word for name, value in needed.items() for word in (flag(name), value)]
        return f"  {shlex.join(map(str, ['polyak', *words]))}"

    best = ["--checkpoint", "best"] if first.best_policy else []
    for_eval = {name: value for name, value in again.items() if name not in ("env", "eval_env")}
    if (played := "eval_env" if record.eval_env else "env") in again:
        for_eval["env"] = again[played]
    more = [] if outcome.stopped_by else ["--steps", 2 * max(first.steps, 5_000)]
    print("Next:")
    print(command(["eval", first.path, *best], for_eval))
    print(command(["resume", folder, *more], again))
    return 128 + outcome.stopped_by if outcome.stopped_by else 0


def _describe(run: Run) -> str:
    text = f"{run.path}: {run.steps:,} steps and {run.updates:,} updates in {run.seconds:,.0f} s."
    scores = [(line["eval/return"], line["step"]) for line in run.metrics if "eval/return" in line]
    if scores:
        best, step = max(scores)
        text += f" Evaluation return {scores[-1][0]:,.1f}; best {best:,.1f} at step {step:,}."
    return text

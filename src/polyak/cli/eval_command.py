"""`polyak eval`."""

import json
from collections.abc import Sequence

from polyak.api import algorithms, stored_envs
from polyak.api.loading import evaluate, load, stored_setup
from polyak.cli.stored_run import algorithm_settings, stored_run_parser
from polyak.core.convert import takes_code
from polyak.runs.folder import RunFolder
from polyak.training.options import Options


def run(arguments: Sequence[str], started: float) -> int:
    """Evaluate a saved policy."""
    parser = stored_run_parser("eval", "Play episodes with a saved policy's deterministic actions.")
    parser.add_argument("--checkpoint", default="latest", help="latest or best. [latest]")
    count = Options.eval_episodes
    parser.add_argument("--episodes", default=count, metavar="N", help=f"How many. [{count}]")
    parser.add_argument("--seed", default=0, help="Chooses the episodes. [0]")
    parser.add_argument("--json", action="store_true", default=False, help="Print JSON.")
    code = [declared for declared in algorithm_settings(arguments) if takes_code(declared.type)]
    parser.add_settings("your own code, if the run had any", code, defaults=False)
    given = parser.parse(arguments)

    folder = RunFolder(given["folder"])
    record = folder.read_record()
    again = {declared.name: given[declared.name] for declared in code if declared.name in given}
    algorithm = algorithms.from_record(record, given.get("algorithm"), again)
    stored = record.eval_env or record.env
    source = stored_envs.from_record(stored, given.get("env"), given.get("env_kwargs"))
    policy = load(folder.path, given["checkpoint"], algorithm)
    result = evaluate(
        policy,
        source,
        episodes=given["episodes"],
        seed=given["seed"],
        max_steps=stored_setup(folder, record)[0].eval_max_steps,
    )
    if given["json"]:
        print(json.dumps({"mean": result.mean, "std": result.std, **vars(result)}))
    else:
        print(
            f"Mean return {result.mean:,.1f} (standard deviation {result.std:,.1f}) over "
            f"{len(result.returns)} episodes of {source.name}, from the {given['checkpoint']} "
            f"checkpoint at step {policy.steps:,}."
        )
    return 0

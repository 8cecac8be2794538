"""Trains the papers' algorithms with default settings, and puts the curves in results.json.

It can be stopped and started again: the runs are ordinary folders, and resume exactly.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from cases import CHEETAH, PAPERS
from measure import HERE, on_each_core

EVAL_EVERY = 10_000


def polyak(*arguments):
    command = [Path(sys.executable).with_name("polyak"), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def reproduced(name, seed, folder):
    if (folder / "run.json").exists():
        polyak("resume", folder)
    else:
        budget = ("--steps", PAPERS[name].steps, "--eval-every", EVAL_EVERY)
        polyak("train", name, CHEETAH, *budget, "--seed", seed, "--out", folder)
    return outcome(folder)


def outcome(folder):
    """The evaluations on the way, and the final policy on other episodes."""
    lines = [json.loads(x) for x in (folder / "metrics.jsonl").read_text().splitlines()]
    return {
        "return": json.loads(polyak("eval", folder, "--json"))["mean"],
        "steps": lines[-1]["step"],
        "curve": [(x["step"], round(x["eval/return"])) for x in lines if "eval/return" in x],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed, runs = parser.parse_args().seed, HERE.parent / "runs" / "reproduce"
    on_each_core(
        (f"papers/{name}/{seed}", partial(reproduced, name, seed, runs / f"{name}-{seed}"))
        for name in PAPERS
    )

"""Trains the papers' algorithms, and puts the curves in results.json.

It can be stopped and started again: the runs are ordinary folders, and resume exactly.
"""

import argparse
from functools import partial

from cases import CHEETAH, PAPERS
from measure import HERE, on_each_core
from ours import command, outcome

EVAL_EVERY = 10_000


def reproduced(name, seed, folder):
    if (folder / "run.json").exists():
        command("resume", folder)
    else:
        paper = PAPERS[name]
        flags = ["--steps", paper.steps, "--eval-every", EVAL_EVERY, "--seed", seed]
        flags += ["--config", HERE.parent / paper.config] if paper.config else []
        command("train", paper.algorithm, CHEETAH, *flags, "--out", folder)
    return outcome(folder, "step", "eval/return")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed, runs = parser.parse_args().seed, HERE.parent / "runs" / "reproduce"
    on_each_core(
        (f"papers/{name}/{seed}", partial(reproduced, name, seed, runs / f"{name}-{seed}"))
        for name in PAPERS
    )

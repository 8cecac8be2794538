"""Fills benchmarks/results.json, cell by cell. Use a quiet machine.

It can be stopped and started again: a cell that is in the file is not measured anew. A cell of
throughput holds all its libraries, taking turns, because only a ratio from one run counts.
"""

import argparse
import functools
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from cases import CASES, SEEDS, TASKS

HERE = Path(__file__).parent
RESULTS = HERE / "results.json"
REPEATS, CURVE_POINTS = 3, 20


def run(*command):
    """Each measurement has a process of its own, so that none warms up another."""
    started = time.time()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    result = json.loads(done.stdout.splitlines()[-1])
    if "first_update" in result:
        result["startup"] = result.pop("first_update") - started
    return result


def ours(*arguments):
    return run(sys.executable, HERE / "ours.py", *arguments)


def throughput(name, pythons):
    def peer(library):
        if library == "rejax":
            return run(pythons.rejax, HERE / "rejax_peer.py", "throughput", name)
        return run(pythons.peers, HERE / "peers.py", "throughput", library, name)

    ours("throughput", name)  # warms the cache
    cell = {library: [] for library in ("polyak", *CASES[name].peers, "machine")}
    for _ in range(REPEATS):
        cell["polyak"].append(ours("throughput", name))
        for library in CASES[name].peers:
            cell[library].append(peer(library))
    cell["machine"] = ours("matrix_rate")
    return cell


def returns(env, measure):
    """With the curve thinned to the means of equal stretches of time."""
    cell, stretches = measure(), {}
    for seconds, value in cell["curve"]:
        stretch = int(seconds / TASKS[env].seconds * CURVE_POINTS)
        stretches.setdefault(stretch, []).append((seconds, value))
    cell["curve"] = [
        [round(statistics.fmean(column), 1) for column in zip(*points, strict=True)]
        for points in stretches.values()
    ]
    return cell


def cells(pythons):
    """Each cell's name, and the function that measures it; the first seeds of all tasks first."""
    for name in CASES:
        yield f"throughput/{name}", functools.partial(throughput, name, pythons)
    for seed in SEEDS:
        for env, task in TASKS.items():
            jobs = {}
            if seed == SEEDS[0] or task.target is not None:
                jobs["auto"] = functools.partial(ours, "returns", env, seed)
            if seed == SEEDS[0] and task.with_peers:
                command = functools.partial(run, pythons.peers, HERE / "peers.py", "returns")
                for library in ("sb3", "sbx"):
                    for recipe in ("defaults", "auto"):
                        job = functools.partial(command, library, recipe, env, seed)
                        jobs[f"{library}-{recipe}"] = job
            for who, job in jobs.items():
                yield f"returns/{env}/{who}/{seed}", functools.partial(returns, env, job)


def read():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has stable-baselines3 and sbx-rl")
    parser.add_argument("--rejax", help="the Python that has rejax")
    parser.add_argument(
        "--only", nargs="*", default=[], help="cells whose names contain any of these"
    )
    parser.add_argument("--again", action="store_true", help="also those that are in the file")
    arguments = parser.parse_args()
    for name, measure in cells(arguments):
        chosen = any(part in name for part in arguments.only or [""])
        if chosen and (arguments.again or name not in read()):
            print(name, flush=True)
            cell = measure()
            lines = [
                f" {json.dumps(k)}: {json.dumps(x)}"
                for k, x in sorted((read() | {name: cell}).items())
            ]
            partial = RESULTS.with_suffix(".partial")
            partial.write_text("{\n" + ",\n".join(lines) + "\n}\n")
            partial.replace(RESULTS)


if __name__ == "__main__":
    main()

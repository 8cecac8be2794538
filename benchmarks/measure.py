"""Fills benchmarks/results.json, cell by cell. Use a quiet Linux machine.

It can be stopped and started again: a cell that is in the file is not measured anew. A cell of
throughput holds all its libraries, taking turns, because only a ratio from one run counts.
"""

import argparse
import contextlib
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cases import CASES, SEEDS, TASKS

HERE = Path(__file__).parent
RESULTS = HERE / "results.json"
REPEATS, CURVE_POINTS = 3, 20
WRITING = threading.Lock()
BUILDS = {
    "polyak": {"POLYAK_KERNELS": "on"},
    "avx2": {"POLYAK_KERNELS": "avx2", "XLA_FLAGS": "--xla_cpu_max_isa=AVX2"},
    "xla": {"POLYAK_KERNELS": "off"},
    "xla-avx2": {"POLYAK_KERNELS": "off", "XLA_FLAGS": "--xla_cpu_max_isa=AVX2"},
}
"""Polyak with the widest instructions and with AVX2 alone, with its kernels and without."""


def run(*command, **variables):
    """Each measurement has a process of its own, so that none warms up another."""
    started, words = time.time(), [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode:
        raise RuntimeError(done.stderr)
    result = json.loads(done.stdout.splitlines()[-1])
    if "first_update" in result:
        result["startup"] = result.pop("first_update") - started
    return result


def script(name, *arguments, **variables):
    return run(sys.executable, HERE / f"{name}.py", *arguments, **variables)


ours = partial(script, "ours")


def on_its_own(library, pythons, *arguments):
    """A peer that has an environment and a script to itself."""
    python = Path(getattr(pythons, library))
    path = f"{python.parent.absolute()}{os.pathsep}{os.environ['PATH']}"
    return run(python, HERE / f"{library}_peer.py", *arguments, PATH=path)


def in_turns(jobs, warmed=(), repeats=REPEATS):
    """Each job's results. Those that are `warmed` first run once, to fill their caches."""
    for name in warmed:
        jobs[name]()
    cell = {name: [] for name in jobs}
    for _, name in itertools.product(range(repeats), jobs):
        cell[name].append(jobs[name]())
    return cell


def throughput(name, pythons):
    """Polyak's builds, and each peer."""

    def peer(library):
        if library == "earlier":
            return run(pythons.earlier, HERE / "ours.py", "throughput", name)
        if library in ("rejax", "rltools"):
            return on_its_own(library, pythons, "throughput", name)
        return run(pythons.peers, HERE / "peers.py", "throughput", library, name)

    jobs = {b: partial(ours, "throughput", name, **BUILDS[b]) for b in ("polyak", "avx2", "xla")}
    jobs |= {library: partial(peer, library) for library in CASES[name].peers}
    # One shared core changes its speed from second to second, so it needs more turns.
    cores, repeats = (1, 7) if CASES[name].one_core else (2, REPEATS)
    with held_to(cores):
        return in_turns(jobs, jobs.keys() & {*BUILDS, "rltools", "earlier"}, repeats)


def update():
    """A small update's share of one core's arithmetic."""
    return in_turns({b: partial(script, "update", **BUILDS[b]) for b in ("polyak", "avx2")})


def convolutions(size):
    return in_turns({b: partial(script, "convolution", size, **own) for b, own in BUILDS.items()})


def start_up():
    """With a warm cache. Importing gymnax takes long, so Gymnasium is also timed after that."""
    jobs = {
        "jax": partial(script, "start_up", "gymnax:CartPole-v1"),
        "gymnasium": partial(script, "start_up", "CartPole-v1"),
        "gymnasium-after-import": partial(script, "start_up", "CartPole-v1", "gymnax"),
    }
    return in_turns(jobs, ["jax", "gymnasium"])


@contextlib.contextmanager
def held_to(count):
    """Processes that start meanwhile get only so many cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def returns(env, measure, *arguments):
    """With the curve thinned to the means of equal stretches of time."""
    cell, stretches = measure(*arguments), {}
    for seconds, value in cell["curve"]:
        stretch = int(seconds / TASKS[env].seconds * CURVE_POINTS)
        stretches.setdefault(stretch, []).append((seconds, value))
    cell["curve"] = [
        [round(statistics.fmean(column), 2) for column in zip(*points, strict=True)]
        for points in stretches.values()
    ]
    return cell


def cells(pythons):
    """Each cell's name, and the function that measures it; the first seeds of all tasks first."""
    for name in CASES:
        yield f"throughput/{name}", partial(throughput, name, pythons)
    yield "parts/update", update
    for size in ("board", "frames"):
        yield f"parts/{size}", partial(convolutions, size)
    yield "parts/start-up", start_up
    for seed in SEEDS:
        for env, task in TASKS.items():
            if seed in SEEDS[: task.seeds]:
                yield f"returns/{env}/{seed}", partial(returns, env, ours, "returns", env, seed)
        if seed == SEEDS[0]:
            yield from peer_cells(pythons, seed)


def peer_cells(pythons, seed):
    peer = partial(run, pythons.peers, HERE / "peers.py", "returns")
    for env in (env for env, task in TASKS.items() if task.with_peers):
        jobs = {"rltools": partial(on_its_own, "rltools", pythons, "returns")}
        for library, recipe in itertools.product(("sb3", "sbx"), ("defaults", "auto")):
            jobs[f"{library}-{recipe}"] = partial(peer, library, recipe)
        for who, job in jobs.items():
            yield f"returns/{env}/{who}", partial(returns, env, job, env, seed)


def on_each_core(jobs):
    """Two at a time, each held to a core of its own. A process inherits its thread's core."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    with ThreadPoolExecutor(
        len(cores), initializer=lambda: os.sched_setaffinity(0, {cores.pop()})
    ) as pool:
        list(pool.map(lambda job: fill(*job), jobs))


def processor():
    """With its model number, because a virtual machine may give several processors one name."""
    info = dict(re.findall(r"^(.+?)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M))
    return f"{info['model name']}, family {info['cpu family']}, model {info['model']}"


def fill(name, measure):
    print(f"{name}\n", end="", flush=True)  # in one write, since threads share the screen
    cell = {"processor": processor()} | measure()
    with WRITING:
        cells = sorted((read() | {name: cell}).items())
        lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in cells]
        unfinished = RESULTS.with_suffix(".partial")
        unfinished.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        unfinished.replace(RESULTS)


def read():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has stable-baselines3 and sbx-rl")
    parser.add_argument("--rejax", help="the Python that has rejax")
    parser.add_argument("--rltools", help="the Python that has rltools")
    parser.add_argument("--earlier", help="the Python that has Polyak's last release")
    parser.add_argument(
        "--only", nargs="*", default=[], help="cells whose names contain any of these"
    )
    parser.add_argument("--again", action="store_true", help="also those that are in the file")
    arguments = parser.parse_args()
    wanted = [
        (name, measure)
        for name, measure in cells(arguments)
        if any(part in name for part in arguments.only or [""])
        and (arguments.again or name not in read())
    ]
    for shared, jobs in itertools.groupby(wanted, lambda job: job[0].startswith("returns/")):
        if shared:
            on_each_core(jobs)
        else:
            for job in jobs:
                fill(*job)


if __name__ == "__main__":
    main()

"""Polyak, Stable-Baselines3 and SBX at equal work, taking turns in one run. Use a quiet machine.

python benchmarks/throughput.py PEERS_PYTHON
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from cases import CASES

HERE = Path(__file__).parent


def measure(*command):
    """Each measurement has a process of its own, so that none warms up another."""
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers_python", help="the Python that has stable-baselines3 and sbx-rl")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    commands = {
        "Polyak": (sys.executable, HERE / "ours.py"),
        "SB3": (arguments.peers_python, HERE / "peers.py", "sb3"),
        "SBX": (arguments.peers_python, HERE / "peers.py", "sbx"),
    }
    print("Steps per second as median (range), and the median start-up in seconds.\n")
    print("| Case | Polyak | SB3 | SBX | Over the faster peer |\n|---|---|---|---|---|")
    for case in arguments.cases:
        results = {library: [] for library in commands}
        for _ in range(arguments.repeats):
            for library, command in commands.items():
                results[library].append(measure(*command, case))
        medians, cells = {}, []
        for library, own in results.items():
            rates = [result["rate"] for result in own]
            medians[library] = statistics.median(rates)
            startup = statistics.median(result["startup"] for result in own)
            spread = f"{min(rates):,.0f}–{max(rates):,.0f}"
            cells.append(f"{medians[library]:,.0f} ({spread}), {startup:.0f} s")
        ratio = medians.pop("Polyak") / max(medians.values())
        print(f"| {case}, {CASES[case].env} | {' | '.join(cells)} | {ratio:.2f}x |", flush=True)


if __name__ == "__main__":
    main()

"""The time and size of a report of 100 runs: 10 environments, 2 settings and 5 seeds.

Each run has the record and the metrics of a real one, stretched with noise to 1,000,000 steps.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import polyak


def stretched(line, random):
    for step in range(1_000, 1_000_001, 1_000):
        due = {name: x for name, x in line.items() if step % 5_000 == 0 or "eval/" not in name}
        noisy = {name: x * random.lognormal(step / 1e6, 0.2) for name, x in due.items()}
        yield json.dumps(noisy | {"step": step, "seconds": step / 200 + random.random()}) + "\n"


with tempfile.TemporaryDirectory() as temporary:
    root, random = Path(temporary), np.random.default_rng(0)
    real = polyak.train("sac", "Pendulum-v1", steps=1_200, hidden=(8,), out=root / "real")
    record = json.loads((real.path / "run.json").read_text())
    for index in range(100):
        (folder := root / "runs" / str(index)).mkdir(parents=True)
        record["env"]["name"], record["eval_env"] = f"Task-v{index // 10}", None
        record["settings"]["n_step"], record["options"]["seed"] = 1 + index % 2, index
        (folder / "run.json").write_text(json.dumps(record))
        (folder / "metrics.jsonl").write_text("".join(stretched(real.metrics[-1], random)))
    page, began = root / "report.html", time.perf_counter()
    subprocess.check_output(
        [sys.executable, "-m", "polyak", "report", root / "runs", "--out", page]
    )
    print(f"{time.perf_counter() - began:.1f} s, {page.stat().st_size / 1e6:.1f} MB")

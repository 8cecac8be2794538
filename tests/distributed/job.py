"""A job of two real processes. `python -m tests.distributed.job SCENARIO ARGUMENT...` runs one."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

COORDINATOR = "127.0.0.1:7711"  # free, since the namespace is new


def algorithms(folder, *names):
    from tests.distributed.common import short_run

    return {name: short_run(name, devices=2) for name in names}


def seeds(folder):
    import polyak
    from tests.support.jax_envs import JaxDrift
    from tests.support.runs import tiny

    out = Path(folder, "seeds")
    polyak.train_seeds(tiny("dqn"), JaxDrift, seeds=[0, 1], steps=16, devices=2, out=out)
    return polyak.resume_seeds(out, steps=24, env=JaxDrift)


def _one(process, scenario, folder, *arguments):
    from polyak.distributed.processes import join

    join(COORDINATOR, 2, process)
    result = globals()[scenario](folder, *arguments)
    Path(folder, f"result-{process}").write_bytes(pickle.dumps(result))


def _both(scenario, *arguments):
    def words(process):
        if scenario != "command":
            return [__spec__.name, str(process), scenario, *arguments]
        job = ["--coordinator", COORDINATOR, "--processes=2", f"--process={process}"]
        return ["polyak", *arguments, *job]

    env = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    children = [subprocess.Popen([sys.executable, "-m", *words(k)], env=env) for k in (0, 1)]
    print("statuses", *(child.wait() for child in children))


if __name__ == "__main__":
    first, *rest = sys.argv[1:]
    _one(int(first), *rest) if first.isdigit() else _both(first, *rest)

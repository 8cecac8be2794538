"""Measure one case with Polyak, through its public `train`."""

import json
import sys
import time

from cases import CASES, WARM_UP


def measure(case):
    """Steps per second after warm-up and compilation, and the seconds to the first update."""
    started = time.monotonic()
    import polyak

    train = polyak.train
    imported = time.monotonic() - started
    run = train(
        case.algorithm,
        case.env,
        steps=case.last_step,
        hidden=case.hidden,
        batch_size=case.batch_size,
        buffer_size=case.buffer_size,
        learning_rate=3e-4,
        learning_starts=WARM_UP,
        log_every=case.settling,
    )
    assert run.updates == case.last_step - WARM_UP
    times = {line["step"]: line["seconds"] for line in run.metrics}
    return {
        "rate": case.measured / (times[case.last_step] - times[case.last_step - case.measured]),
        "startup": imported + times[WARM_UP],
    }


if __name__ == "__main__":
    print(json.dumps(measure(CASES[sys.argv[1]])))

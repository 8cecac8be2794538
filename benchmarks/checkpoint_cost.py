"""The time of a checkpoint, by the rows that are new and the rows in a full buffer.

Each run fills its buffer with a checkpoint after every stretch of new rows, so the largest has
hundreds of segments.
"""

import statistics
import tempfile
import time

import polyak

MEASURED = 15
VARIANTS = {
    "10,000 rows, 2,000 new": (10_000, 2_000, False),
    "1,000,000 rows, 2,000 new": (1_000_000, 2_000, False),
    "1,000,000 rows, 200,000 new": (1_000_000, 200_000, False),
    "1,000,000 rows with priorities, 2,000 new": (1_000_000, 2_000, True),
}


class Stopwatch(polyak.Callback):
    """A checkpoint follows directly on the evaluation of its step."""

    def __init__(self):
        self.began, self.seconds = 0.0, []

    def on_evaluation(self, run, evaluation):
        self.began = time.perf_counter()

    def on_checkpoint(self, run, path):
        self.seconds.append(time.perf_counter() - self.began)


def milliseconds(rows, new, prioritized):
    watch = Stopwatch()
    algorithm = polyak.DQN(
        hidden=(64, 64),
        buffer_size=rows,
        prioritized=prioritized,
        num_envs=8,
        updates_per_step=0.001,
    )
    periods = dict.fromkeys(["checkpoint_every", "eval_every", "log_every"], new)
    with tempfile.TemporaryDirectory() as out:
        polyak.train(
            algorithm,
            "gymnax:CartPole-v1",
            steps=rows + MEASURED * new,
            out=out,
            eval_episodes=1,
            callbacks=[watch],
            **periods,
        )
    return 1e3 * statistics.median(watch.seconds[-MEASURED:])


if __name__ == "__main__":
    print("| Buffer | ms a checkpoint |\n|---|---|")
    for name, variant in VARIANTS.items():
        print(f"| {name} | {milliseconds(*variant):.1f} |", flush=True)

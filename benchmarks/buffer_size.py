"""The cost of a step with a buffer of 10,000 rows and of 1,000,000. Use a quiet machine.

A buffer that a compiled program copies, rather than updates in place, shows here as a ratio
well above 1. A copy costs the same whether the rows are filled or not.
"""

import statistics

import polyak

SIZES = (10_000, 1_000_000)
VARIANTS = {
    "host loop": ("CartPole-v1", [0], {}),
    "host loop, priorities": ("CartPole-v1", [0], {"prioritized": True}),
    "compiled loop": ("gymnax:CartPole-v1", [0], {}),
    "compiled loop, priorities, 2 seeds": ("gymnax:CartPole-v1", [0, 1], {"prioritized": True}),
}


def microseconds(env, seeds, **settings):
    """For each stretch of 500 steps, once learning has begun."""
    runs = polyak.train_seeds(
        "dqn", env, seeds=seeds, steps=4_000, hidden=(64, 64), log_every=500, **settings
    )
    return [1e6 / line["steps_per_second"] for line in runs[0].metrics[3:]]


if __name__ == "__main__":
    print("| µs a step | 10,000 rows | 1,000,000 rows | Ratio |\n|---|---|---|---|")
    for name, (env, seeds, settings) in VARIANTS.items():
        times = {size: [] for size in SIZES}
        for size in SIZES * 2:
            times[size] += microseconds(env, seeds, buffer_size=size, **settings)
        small, large = map(statistics.median, times.values())
        print(f"| {name} | {small:.0f} | {large:.0f} | {large / small:.2f} |", flush=True)

"""The cost of a step with a buffer of 10,000 rows and of 1,000,000. Use a quiet machine.

A buffer that a compiled program copies, rather than updates in place, shows here as a ratio in
the tens. A copy costs the same whether the rows are filled or not.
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
    """The median over stretches of 500 steps, once learning has begun."""
    runs = polyak.train_seeds(
        "dqn", env, seeds=seeds, steps=5_000, hidden=(64, 64), log_every=500, **settings
    )
    return 1e6 / statistics.median(line["steps_per_second"] for line in runs[0].metrics[3:])


if __name__ == "__main__":
    print("| µs a step | 10,000 rows | 1,000,000 rows | Ratio |\n|---|---|---|---|")
    for name, (env, seeds, settings) in VARIANTS.items():
        small, large = (microseconds(env, seeds, buffer_size=size, **settings) for size in SIZES)
        print(f"| {name} | {small:.0f} | {large:.0f} | {large / small:.2f} |", flush=True)

"""One measurement of Polyak. It prints a line of JSON."""

import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cases import CASES, EPISODES, TASKS, WARM_UP

SHARED = ("hidden", "batch_size", "buffer_size", "learning_rate")


def throughput(name):
    """Steps a second after the warm-up, the time of the first update, and the peak memory."""
    import polyak

    case = CASES[name]
    settings = {key: getattr(case, key) for key in SHARED} | case.settings
    train, called = polyak.train, time.time()
    run = train(
        case.algorithm,
        case.env,
        steps=case.last_step,
        learning_starts=WARM_UP,
        log_every=case.settling,
        **settings,
    )
    assert run.updates == (case.last_step - WARM_UP) * run.algorithm.updates_per_step
    times = {line["step"]: line["seconds"] for line in run.metrics}
    rate = case.measured / (times[case.last_step] - times[case.last_step - case.measured])
    (observed,) = run.policy.observation_space.shape
    (acted,) = run.policy.action_space.shape or (1,)
    replay = run.algorithm.buffer_size * (4 * (2 * observed + acted + 2) + 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return {
        "rate": rate,
        # The program that made the warm-up's steps is the one that learns.
        "first_update": called + times[WARM_UP] + 1 / rate,
        "megabytes_beyond_replay": (peak - replay) / 1e6,
    }


def update_flops(algorithm, observed, acted):
    """The matrix products of one update of the plainer rules, from the sizes of the layers."""
    if algorithm.name not in ("sac", "td3", "crossq", "dqn"):
        return None

    def passes(*sizes):
        """A forward pass, and one with a backward pass, which needs no gradient of the input."""
        layers = [2 * algorithm.batch_size * a * b for a, b in itertools.pairwise(sizes)]
        return sum(layers), 3 * sum(layers) - layers[0]

    if algorithm.name == "dqn":
        return sum(passes(observed, *algorithm.hidden, acted))
    is_sac = algorithm.name != "td3"
    actor, actor_step = passes(
        observed, *algorithm.actor_hidden or algorithm.hidden, acted * (1 + is_sac)
    )
    outputs = algorithm.critic_atoms or 1
    critic, critic_step = passes(observed + acted, *algorithm.hidden, outputs)
    improving = actor_step + (algorithm.num_critics if is_sac else 1) * 2 * critic
    fitting = critic_step + (critic_step if algorithm.name == "crossq" else critic)
    return actor + algorithm.num_critics * fitting + improving / algorithm.actor_delay


def side_by_side(seeds):
    """Steps a second of sac in the compiled loop, summed over the seeds."""
    import polyak

    seeds, first, last = int(seeds), 1_500, 3_000
    runs = polyak.train_seeds(
        "sac", "gymnax:Pendulum-v1", seeds=range(seeds), steps=last, log_every=500
    )
    times = {line["step"]: line["seconds"] for line in runs[0].metrics}
    return {"rate": seeds * (last - first) / (times[last] - times[first])}


def command(*arguments):
    words = [sys.executable, "-m", "polyak", *map(str, arguments)]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout


def outcome(folder, axis, metric, flags=(), episodes=EPISODES):
    """A run's final policy on fresh episodes, and the curve of one metric of its log."""
    lines = [json.loads(x) for x in Path(folder, "metrics.jsonl").read_text().splitlines()]
    scored = json.loads(command("eval", folder, *flags, "--episodes", episodes, "--json"))
    return {
        "return": scored["mean"],
        "steps": lines[-1]["step"],
        "curve": [(line[axis], round(line[metric], 2)) for line in lines if metric in line],
    }


def returns(name, seed):
    """The final policy of `auto`, and the training returns on the way."""
    with tempfile.TemporaryDirectory() as out:
        task = TASKS[name]
        flags = ["--max-seconds", task.seconds, "--seed", seed, "--out", out]
        wrapper = ["--wrapper", task.wrapper] if task.wrapper else []
        env = task.env or name
        command("train", "auto", env, *flags, *wrapper, "--action-repeat", task.action_repeat)
        return outcome(out, "seconds", "return", [*wrapper, "--env", env], task.episodes)


def matrix_rate(clock=time.perf_counter):
    """The most float32 operations a second that XLA gets from this machine."""
    import jax

    from polyak.kernels import library

    x = jax.numpy.ones((2048, 2048))
    product, best = jax.jit(jax.numpy.matmul), float("inf")
    for _ in range(6):
        began = clock()
        product(x, x).block_until_ready()
        best = min(best, clock() - began)
    return {
        "flops": 2 * len(x) ** 3 / best,
        "device": jax.devices()[0].device_kind,
        "kernels": library.name_of(library.default()),
    }


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (throughput, side_by_side, returns, matrix_rate)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))

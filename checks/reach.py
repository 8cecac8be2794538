"""What it means to reach a return.

It is the median over seeds of the best checkpoint, evaluated afresh over episodes that played no
part in choosing it or in stopping the run.
"""

import statistics

import polyak

SEEDS = (0, 1, 2)


class StopOnArrival(polyak.Callback):
    """Stops a seed when a new best checkpoint also meets the target on a second set of episodes."""

    def __init__(self, env, target, episodes, env_kwargs, side_by_side):
        self.env, self.target, self.side_by_side = env, target, side_by_side
        self.arguments = {"episodes": episodes, "env_kwargs": env_kwargs, "seed": 1}
        self.best, self.arrived = {}, set()

    def on_evaluation(self, run, evaluation):
        print(f"  seed {run.seed}, step {run.steps}: {evaluation.mean:.4g}", flush=True)
        if evaluation.mean < self.best.get(run.seed, evaluation.mean):
            return
        self.best[run.seed] = evaluation.mean
        near = evaluation.mean >= self.target - 0.25 * abs(self.target)
        if near and run.seed not in self.arrived and self.confirmed(run.policy):
            self.arrived.add(run.seed)
        if self.arrived.issuperset(self.side_by_side or [run.seed]):
            run.stop()

    def confirmed(self, policy):
        return polyak.evaluate(policy, self.env, **self.arguments).mean >= self.target


def reach(name, env, target, steps, *, seeds=SEEDS, episodes=20, env_kwargs=None, **settings):
    """Train and print the figures. Returns the median return and the runs."""
    compiled = str(env).startswith("gymnax:") or hasattr(env, "default_params")
    stop = StopOnArrival(env, target, episodes, env_kwargs, seeds if compiled else None)
    settings = {"eval_every": 5_000, "eval_episodes": 20} | settings
    runs = polyak.train_seeds(
        name, env, seeds=seeds, steps=steps, env_kwargs=env_kwargs, callbacks=[stop], **settings
    )
    returns = [
        polyak.evaluate(run.best_policy, env, episodes=episodes, env_kwargs=env_kwargs).mean
        for run in runs
    ]
    median = statistics.median(returns)
    report(
        f"{name} on {getattr(env, '__name__', env)} {env_kwargs or ''}: median {median:.4g} of "
        f"{[float(f'{x:.4g}') for x in returns]}, from steps {[r.best_policy.steps for r in runs]}"
    )
    return median, runs


def report(text):
    """A figure for the docs."""
    print(f"\nRESULT {text}", flush=True)

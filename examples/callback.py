"""A callback that logs a metric of its own and stops the run once it is good enough."""

import polyak


class StopAt(polyak.Callback):
    def __init__(self, goal):
        self.goal, self.longest = goal, 0

    def on_episode_end(self, run, episode):
        self.longest = max(self.longest, episode.length)
        run.log("longest_episode", self.longest)

    def on_evaluation(self, run, evaluation):
        print(f"step {run.steps}: {evaluation.mean:.1f}")
        if evaluation.mean >= self.goal:
            run.stop()


def main(goal=475):
    return polyak.train(
        "double-dqn", "CartPole-v1", steps=150_000, eval_every=2_000, callbacks=[StopAt(goal)]
    )


if __name__ == "__main__":
    print(f"Stopped after {main().steps} steps.")

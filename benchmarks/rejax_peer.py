"""One measurement of Rejax, in an environment of its own, since it needs an older gymnax."""

import json
import sys
import time

import jax
from cases import CASES, WARM_UP
from rejax import DQN


def throughput(name):
    """Steps a second, from the times at which one compiled run calls back."""
    case, times = CASES[name], {}

    def note(algorithm, state, key):
        jax.debug.callback(lambda step: times.update({int(step): time.time()}), state.global_step)
        return state.global_step

    algorithm = DQN.create(
        env=case.env.removeprefix("gymnax:"),
        agent_kwargs={"activation": "relu"},  # its layers are always 64-64
        num_envs=1,
        num_epochs=1,
        ddqn=False,
        buffer_size=case.buffer_size,
        fill_buffer=WARM_UP,
        batch_size=case.batch_size,
        learning_rate=3e-4,
        target_update_freq=250,
        total_timesteps=case.last_step,
        eval_freq=case.settling,
    ).replace(eval_callback=note)
    jax.block_until_ready(jax.jit(algorithm.train)(jax.random.PRNGKey(0)))
    jax.effects_barrier()
    rate = case.measured / (times[case.last_step] - times[case.last_step - case.measured])
    return {"rate": rate, "first_update": times[WARM_UP] + 1 / rate}


if __name__ == "__main__":
    print(json.dumps(throughput(sys.argv[2])))

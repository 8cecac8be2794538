"""Each trap of memory fails a test when it is put in."""

import pytest

from tests.support.faults import Fault, assert_caught, assert_current

STATE = "tests/memory/test_state.py::test_"
ACTING = STATE + "acting_goes_on_from_the_warm_ups_own_history_in_each_environment"
LEARNING = STATE + "learning_sees_the_history_that_acting_saw[1]"
SEQUENCES = "tests/replay/test_sequences.py::test_"
HIDDEN = "tests/memory/test_controller.py::test_"
HIDDEN += "the_policy_neither_sees_nor_asks_for_what_is_critic_only[td3]"

FAULTS = [
    Fault(
        "the acting state is carried over an episode's end",
        "policy/memory.py",
        "jax.tree.map(xp.zeros_like, self)",
        "self",
        ACTING,
    ),
    Fault(
        "the learning state is carried over an episode's end",
        "networks/recurrent.py",
        "(~starts).astype(x.dtype)",
        "jnp.ones(starts.shape, x.dtype)",
        LEARNING,
    ),
    Fault(
        "the state is carried between environments",
        "policy/memory.py",
        "cells[name].advanced(state, obs)",
        "cells[name].advanced(jnp.roll(state, 1, 0), obs)",
        ACTING,
    ),
    Fault(
        "the state is not advanced during the warm-up",
        "loops/acting.py",
        "return acting.replace(action=action, carry=carry)",
        "memory = acting.memory.cleared(jnp.full(self.envs, is_warming_up))\n"
        "        return acting.replace(action=action, carry=carry, memory=memory)",
        ACTING,
    ),
    Fault(
        "a time limit bootstraps from a reset state",
        "core/history.py",
        "self.index - (is_cut & (age > 0) & (age < context))",
        "self.index - 1_000 * is_cut",
        LEARNING,
    ),
    Fault(
        "a time limit bootstraps from a history that is never trained on",
        "core/history.py",
        "(age < context)",
        "(age < 0)",
        STATE + "a_time_limit_still_gives_the_known_value[dqn-Latch]",
    ),
    Fault(
        "the action at t is visible at t",
        "replay/windows.py",
        "self._read(env, position - 1).action",
        "self._read(env, position).action",
        LEARNING,
    ),
    Fault(
        "rows that do not exist pad a sequence",
        "replay/sequences.py",
        ", end[:, None] - 1)",
        ", end[:, None] + 99)",
        SEQUENCES + "sequences_match_the_model[needs0]",
    ),
    Fault(
        "the burn-in is learnt from",
        "policy/batches.py",
        "x[:, burn_in:]",
        "x",
        STATE + "a_learner_carries_the_state_and_learns_from_sequences",
    ),
    Fault(
        "the burn-in reads overwritten rows",
        "replay/buffer.py",
        " + self._with_past + needs.context",
        "",
        SEQUENCES + "the_oldest_rows_keep_their_context_in_a_buffer_that_has_wrapped_around",
    ),
    Fault(
        "evaluation acts without the state",
        "policy/rollouts.py",
        "memory = memory and memory.after(moved, step, np)",
        "pass",
        STATE + "evaluation_acts_as_a_controller_does",
    ),
    Fault(
        "compiled evaluation acts without the state",
        "policy/rollouts.py",
        "memory and memory.after(moved, step),",
        "memory,",
        STATE + "evaluation_acts_as_a_controller_does",
    ),
    Fault(
        "collect carries the state into the next episode",
        "datasets/collecting.py",
        "controller.reset()",
        "pass",
        STATE + "collecting_acts_as_a_controller_does",
    ),
    Fault(
        "the export returns the state that it was given",
        "export/function.py",
        "pipeline.remember(self._weights, memory, obs, action)",
        "memory",
        HIDDEN.replace("td3", "sac"),
    ),
    Fault(
        "the actor sees what is critic_only",
        "algorithms/settings/continuous.py",
        "is_policy=True",
        "is_policy=False",
        HIDDEN,
    ),
]


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_the_fault_fits_the_source(fault):
    assert_current(fault)


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_the_fault_is_caught(fault, tmp_path):
    assert_caught(fault, tmp_path)

"""Each trap of replay, of the environments and of the loops fails a test when it is put in."""

import pytest

from tests.support.faults import Fault, assert_caught, assert_current

WINDOWS = "tests/replay/test_windows.py::test_"
PRIORITIES = "tests/replay/test_priorities.py::test_"
TREE = "tests/replay/test_tree.py::test_"
ACTING = "tests/loops/test_acting.py::test_"
ENDS = "tests/loops/test_episode_ends.py::test_"
LATCH = ENDS + "a_time_limit_bootstraps_from_the_true_successor"

FAULTS = [
    Fault(
        "a sum runs across an episode's end",
        "replay/windows.py",
        "exists & (rows.age == rows.age[:, :1] + offsets)",
        "exists",
        WINDOWS + "a_sum_stops_at_a_time_limit_and_still_bootstraps[n-step]",
    ),
    Fault(
        "a sum runs across the write position",
        "replay/windows.py",
        "inside = exists & (",
        "inside = (",
        WINDOWS + "a_sum_stops_at_the_write_position",
    ),
    Fault(
        "a sequence runs across an episode's end",
        "replay/windows.py",
        " & (rows.age[:, 1:] > 0)",
        "",
        WINDOWS + "a_time_limit_cuts_a_sequence_but_not_its_bootstrap",
    ),
    Fault(
        "a sequence runs across the write position",
        "replay/windows.py",
        " & (positions < self.ring.count[env])",
        "",
        WINDOWS + "a_sequence_stops_at_the_write_position",
    ),
    Fault(
        "a time limit cuts the bootstrap as well as the trace",
        "replay/windows.py",
        "jnp.where(rows.terminated, 0.0, self.gamma)",
        "jnp.where(rows.terminated | (jnp.roll(rows.age, -1, 1) == 0), 0.0, self.gamma)",
        WINDOWS + "a_time_limit_cuts_a_sequence_but_not_its_bootstrap",
    ),
    Fault(
        "returns are drawn from an open episode",
        "replay/buffer.py",
        "end -= ring.open_rows +",
        "end -= 0 *",
        "tests/loops/test_cadence.py::test_monte_carlo_waits_for_the_first_finished_episode",
    ),
    Fault(
        "priorities are never written back",
        "loops/engine.py",
        "self.buffer.update_priorities(state.replay, slots, errors)",
        "state.replay",
        "tests/training/test_callbacks.py::test_errors_become_priorities_and_so_unequal_weights[host]",
    ),
    Fault(
        "the tree is adjusted by differences and drifts",
        "replay/tree.py",
        "values = combine(level[index], axis=-1)",
        "values = tree[len(levels) % len(tree)][jnp.divmod(index, WIDTH)] + ("
        "combine(level[index], axis=-1) - combine(tree[len(levels) - 1][index], axis=-1))",
        TREE + "sums_have_not_drifted_after_a_million_updates",
    ),
    Fault(
        "duplicate indices add up",
        "replay/tree.py",
        ".at[nodes].max(values",
        ".at[nodes].add(values",
        PRIORITIES + "a_row_that_is_twice_in_a_batch_counts_once",
    ),
    Fault(
        "the exponent is applied twice to a new row",
        "replay/priorities.py",
        "jnp.where(usable, state.largest,",
        "jnp.where(usable, state.largest**self.settings.exponent,",
        PRIORITIES + "a_new_row_gets_the_largest_priority_so_far_without_a_second_exponent",
    ),
    Fault(
        "the last row is never drawn",
        "replay/tree.py",
        "children = jax.lax.optimization_barrier(level[index])",
        "children = jnp.where(jnp.roll(level[index], -1, -1) > 0, level[index], 0)",
        PRIORITIES + "rows_are_drawn_in_proportion_and_the_last_one_too",
    ),
    Fault(
        "a draw reads every leaf",
        "replay/tree.py",
        "children = jax.lax.optimization_barrier(level[index])",
        "children = level[index] / level.sum()",
        TREE + "work_with_priorities_grows_with_the_logarithm_of_the_size",
    ),
    Fault(
        "truncation is taken as termination",
        "loops/engine.py",
        "terminated=step.terminated,",
        "terminated=step.terminated | step.truncated,",
        LATCH + "[dqn-host]",
    ),
    Fault(
        "a time limit bootstraps from the reset observation",
        "envs/jax_env.py",
        'self._encode(info["final_observation"], count)',
        "self._encode(obs, count)",
        LATCH + "[dqn-compiled]",
    ),
    Fault(
        "a reset is stored as a transition",
        "envs/host/vector.py",
        "buffer.cut(was_reset)",
        "pass",
        "tests/envs/host/test_vector.py::"
        "test_transitions_and_episodes_are_those_of_the_single_environments[plain-NEXT_STEP]",
    ),
    Fault(
        "noise is not scaled to the action range",
        "policy/pipeline.py",
        "return self.agent.explore(state, key, inputs, mask, carry, clock)",
        "noise = 0.1 * jax.random.normal(key, (len(obs), 2)) / self.interface.actions._radius\n"
        "        return self.act(weights, obs, mask) + noise, carry",
        ACTING + "noise_is_scaled_to_the_action_range[host]",
    ),
    Fault(
        "correlated noise is reset on every call",
        "loops/acting.py",
        "key, acting.carry, ended)",
        "key, None, ended)",
        ACTING + "correlated_noise_is_reset_only_where_an_episode_ends",
    ),
    Fault(
        "a head is redrawn when any environment's episode ends",
        "loops/acting.py",
        "ended = step.terminated | step.truncated",
        "ended = step.terminated | step.truncated | step.truncated.any()",
        ACTING + "a_head_is_drawn_for_each_episode_and_held",
    ),
    Fault(
        "the warm-up ignores the mask",
        "loops/warm_up.py",
        "if mask is None:",
        "if True:",
        "tests/loops/test_masks.py::test_every_action_in_training_is_legal[dqn-JaxGates]",
    ),
]


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_the_fault_fits_the_source(fault):
    assert_current(fault)


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_the_fault_is_caught(fault, tmp_path):
    assert_caught(fault, tmp_path)

"""The acting half of a round, which a learner does itself or leaves to remote actors."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from polyak.core.agent import Carry
from polyak.core.arrays import select_rows
from polyak.core.keys import Stream, derive
from polyak.core.types import Actions, Clock, Mask, Step, Struct, stored
from polyak.envs.inbox import blank_step
from polyak.training.pipeline import Pipeline, Weights
from polyak.training.warm_up import held, random_actions


class Acting(Struct):
    """Where each environment stands, and the action chosen there."""

    obs: Any = stored("obs")
    mask: Mask = stored("mask")
    action: Actions = stored("action")
    carry: Carry = stored("carry")


@dataclass(frozen=True)
class Behaviour:
    """How experience is collected in `envs` environments. Every method is pure."""

    pipeline: Pipeline
    envs: int
    warm_up: bool
    """Without it, the policy acts from the first step: it has been trained before."""

    def init(self, key: PRNGKeyArray) -> Acting:
        """Before the environments have been reset."""
        interface = self.pipeline.interface
        blank = jax.tree.map(jnp.asarray, blank_step(interface, self.envs))
        return Acting(
            obs=interface.stacker.filled(blank.reset_obs),
            mask=blank.reset_mask,
            action=jnp.zeros((self.envs, *interface.spec.action_shape), interface.action_dtype),
            carry=self.pipeline.agent.start_episodes(key, self.envs),
        )

    def after(self, acting: Acting, step: Step, key: PRNGKeyArray) -> Acting:
        """Where a step leaves each environment. One that did not move stays as it was."""
        mask, carry = select_rows(
            step.terminated | step.truncated,
            (step.reset_mask, self.pipeline.agent.start_episodes(key, self.envs)),
            (select_rows(step.valid, step.next_mask, acting.mask), acting.carry),
        )
        obs = self.pipeline.interface.stacker.after(acting.obs, step)
        return Acting(obs, mask, acting.action, carry)

    def choose(
        self,
        acting: Acting,
        weights: Weights,
        root: UInt32[Array, "2"],
        rounds: Int[Array, ""],
        clock: Clock,
    ) -> Acting:
        """Pick each environment's next action."""
        algorithm, key = self.pipeline.algorithm, derive(root, Stream.ACT, rounds)

        def at_random() -> tuple[Actions, Carry]:
            fresh = random_actions(self.pipeline.interface.spec, self.envs, key, acting.mask)
            longest = algorithm.warm_up_hold
            action = held(
                acting.action, fresh, acting.mask, longest=longest, root=root, rounds=rounds
            )
            return action, acting.carry

        action, carry = jax.lax.cond(
            clock.steps < (algorithm.learning_starts if self.warm_up else 0),
            at_random,
            lambda: self.pipeline.explore(
                weights, key, acting.obs, acting.mask, acting.carry, clock
            ),
        )
        return acting.replace(action=action, carry=carry)

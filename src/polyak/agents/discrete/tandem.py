"""An active learner that acts, and a passive one that only watches (Ostrovski et al. 2021)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, cast

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray

from polyak import losses
from polyak.agents.discrete.q_agent import QAgent
from polyak.agents.discrete.q_function import QState
from polyak.core.agent import Agent, Carry, TDErrors
from polyak.core.types import Actions, Batch, Clock, Inputs, Mask, Metrics, Struct, stored
from polyak.networks.discrete import QNetwork
from polyak.networks.torsos import MLP


class TandemState(Struct):
    active: QState = stored("")  # named as in a lone agent, whose weights it can start from
    passive: QState = stored("passive")


@dataclass(frozen=True, kw_only=True)
class TandemAgent(Agent[TandemState]):
    """Both learn from the same batches. Nothing flows from the passive learner to the active."""

    active: QAgent
    passive: QAgent
    lesson: Literal["steps", "returns", "distill"]
    """Whether the passive rule sees the batch or its whole returns, or is left for regression."""
    borrows_argmax: bool
    borrows_values: bool
    tied_layers: int
    frozen: bool
    """Whether the active learner is a fixed teacher. The passive one is then the result."""

    def init(self, key: PRNGKeyArray) -> TandemState:
        return self._tied(self.active.init(key), self.passive.init(_passive_key(key)))

    def act(self, state: TandemState, obs: Inputs, mask: Mask) -> Actions:
        return (self._act_passive if self.frozen else self._act_active)(state, obs, mask)

    def companions(self) -> dict[str, Callable[[TandemState, Inputs, Mask], Actions]]:
        return {"teacher": self._act_active} if self.frozen else {"passive": self._act_passive}

    def explore(
        self,
        state: TandemState,
        key: PRNGKeyArray,
        obs: Inputs,
        mask: Mask,
        carry: Carry,
        clock: Clock,
    ) -> tuple[Actions, Carry]:
        return self.active.explore(state.active, key, obs, mask, carry, clock)

    def value(self, state: TandemState, obs: Inputs, action: Actions) -> Float[Array, " batch"]:
        if self.frozen:
            return self.passive.value(state.passive, obs, action)
        return self.active.value(state.active, obs, action)

    def update(
        self, state: TandemState, key: PRNGKeyArray, batch: Batch, clock: Clock
    ) -> tuple[TandemState, TDErrors, Metrics]:
        passive, errors, of_passive = self._teach(state, _passive_key(key), batch, clock)
        metrics = {f"passive_{name}": x for name, x in of_passive.items() if name != "epsilon"}
        active = state.active
        if not self.frozen:
            active, errors, of_active = self.active.update(active, key, batch, clock)
            metrics |= of_active
        choices = [
            losses.greedy(agent.q.online(its, batch.obs), agent.q.legal(batch.mask, (len(errors),)))
            for agent, its in ((self.active, state.active), (self.passive, state.passive))
        ]
        metrics["disagreement"] = (choices[0] != choices[1]).mean()
        return self._tied(active, passive), errors, metrics

    def _teach(
        self, state: TandemState, key: PRNGKeyArray, batch: Batch, clock: Clock
    ) -> tuple[QState, TDErrors, Metrics]:
        if self.lesson == "distill":
            taught = self.active.q.deployed if self.frozen else self.active.q.online
            return self.passive.q.fit(
                state.passive,
                key,
                batch,
                clock,
                predict=lambda q: q,
                target=jax.lax.stop_gradient(taught(state.active, batch.obs)),
                include=self.passive.q.legal(batch.mask, batch.reward.shape),
            )
        if self.lesson == "returns":
            batch = batch.to_end or batch
        own = self.passive.lookahead(state.passive, batch, clock)
        theirs = self.active.lookahead(state.active, batch, clock)
        ahead = theirs._replace(
            online=(theirs if self.borrows_argmax else own).online,
            target=(theirs if self.borrows_values else own).target,
        )
        return self.passive.learn(state.passive, key, batch, clock, ahead)

    def _tied(self, active: QState, passive: QState) -> TandemState:
        """Give every copy of the passive network the lower layers of the active one's."""
        if self.tied_layers:
            copies = {
                name: _with_lower_layers(own, getattr(active.network, name), self.tied_layers)
                for name in ("online", "target", "average")
                if (own := getattr(passive.network, name)) is not None
            }
            passive = passive.replace(network=passive.network.replace(**copies))
        return TandemState(active, passive)

    def _act_active(self, state: TandemState, obs: Inputs, mask: Mask) -> Actions:
        return self.active.act(state.active, obs, mask)

    def _act_passive(self, state: TandemState, obs: Inputs, mask: Mask) -> Actions:
        return self.passive.act(state.passive, obs, mask)


def _with_lower_layers(own: QNetwork, other: QNetwork, count: int) -> QNetwork:
    """`own`, with the encoder and the first `count` hidden layers of `other`."""

    def parts(network: QNetwork) -> tuple:
        torso = cast(MLP, network.torso)
        return network.encoder, torso.layers, torso.norms

    (_, *upper), (encoder, *lower) = parts(own), parts(other)
    joined = [low[:count] + high[count:] for low, high in zip(lower, upper, strict=True)]
    return eqx.tree_at(parts, own, (encoder, *joined))


def _passive_key(key: PRNGKeyArray) -> PRNGKeyArray:
    # The active learner gets the key itself, as it would alone. A small number here would repeat
    # one of the keys that it splits from it.
    return jax.random.fold_in(key, 2**31 - 1)

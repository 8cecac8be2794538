"""Gradient descent on one network, and the slower copies that follow it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from polyak.core.arrays import ramp
from polyak.core.packing import joined, parted
from polyak.core.types import Clock, Metrics, Struct, stored
from polyak.networks import renorm

Net = TypeVar("Net")
Aux = TypeVar("Aux")
Value = TypeVar("Value")

Rule: TypeAlias = Literal["adam", "rmsprop"] | optax.GradientTransformation | Callable
"""A built-in rule, a complete Optax optimiser, or a function from a learning rate to one."""


class Trained(Struct, Generic[Net]):
    """A network with its optimiser's state and the copies of it that are in use."""

    online: Net = stored("online")
    moments: optax.OptState = stored("optimizer")
    target: Net = stored("target", default=None)
    average: Net = stored("average", default=None)

    @property
    def deployed(self) -> Net:
        """The weights to evaluate and export: the average, if one is kept."""
        return self.online if self.average is None else self.average


def blend(slow: Net, fast: Net, step: float) -> Net:
    """slow ← (1 − step)·slow + step·fast."""
    if step == 1:
        return fast
    return parted(slow, jax.tree.map(lambda s, f: s + step * (f - s), joined(slow), joined(fast)))


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """Clips a gradient, steps along it, decays the weights and moves their average."""

    rate: float
    rule: Rule = "adam"
    epsilon: float = 1e-8
    beta1: float = 0.9
    decay_steps: int | None = None
    final_rate_fraction: float = 0.0
    clip: float | None = None
    clip_per_tensor: bool = False
    weight_decay: float = 0.0
    average_step: float | None = None

    def init(self, network: Net, *, target: bool = False) -> Trained[Net]:
        """Start training a network, with or without a target copy."""
        return Trained(network, self._transformation(self.rate).init(network)).replace(
            target=network if target else None,
            average=None if self.average_step is None else network,
        )

    def descend(
        self,
        name: str,
        trained: Trained[Net],
        loss: Callable[[Net], tuple[Float[Array, ""], Aux]],
        clock: Clock,
    ) -> tuple[Trained[Net], Aux, Metrics]:
        """One step down `loss`. The metrics are `<name>_loss` and `<name>_grad_norm`."""
        (value, aux), grads = jax.value_and_grad(loss, has_aux=True)(trained.online)
        grads, statistics = renorm.separate(grads)
        norm = jnp.sqrt(sum(jnp.vdot(x, x) for x in jax.tree.leaves(joined(grads))))
        given = (trained.online, trained.moments, grads)
        if isinstance(self.rule, str) and not self.clip_per_tensor:  # all elements are alike
            online, moments = parted(given[:2], self._stepped(joined(given), norm, clock))
        else:
            online, moments = self._stepped(given, norm, clock)
        trained = trained.replace(
            online=renorm.with_statistics(online, statistics), moments=moments
        )
        if self.average_step is not None:
            average = blend(trained.average, trained.online, self.average_step)
            trained = trained.replace(average=average)
        return trained, aux, {f"{name}_loss": value, f"{name}_grad_norm": norm}

    def _stepped(
        self, given: tuple[Any, optax.OptState, Any], norm: Array, clock: Clock
    ) -> tuple[Any, optax.OptState]:
        (weights, moments, grads), rate = given, self._rate(clock)
        rule = self._transformation(rate)
        changes, moments = rule.update(self._clipped(grads, norm), moments, weights)
        if self.weight_decay:
            changes = optax.tree.add_scale(changes, -rate * self.weight_decay, weights)
        return optax.apply_updates(weights, changes), moments

    def _rate(self, clock: Clock) -> Float[Array, ""] | float:
        if self.decay_steps is None:
            return self.rate
        return ramp(self.rate, self.rate * self.final_rate_fraction, self.decay_steps, clock.steps)

    def _clipped(self, grads: Net, norm: Float[Array, ""]) -> Net:
        if (limit := self.clip) is None:
            return grads

        def shrink(grad: Array) -> Array:
            size = optax.tree.norm(grad) if self.clip_per_tensor else norm
            return grad * (limit / jnp.maximum(size, limit))

        return jax.tree.map(shrink, grads)

    def _transformation(self, rate: Any) -> optax.GradientTransformation:
        if isinstance(self.rule, optax.GradientTransformation):
            return self.rule
        if callable(self.rule):
            return self.rule(rate)
        if self.rule == "adam":
            scaler = optax.scale_by_adam(b1=self.beta1, eps=self.epsilon)
        else:
            scaler = optax.scale_by_rms(decay=0.99, eps=self.epsilon, eps_in_sqrt=False)

        # Not `optax.chain`, whose nesting would become part of the checkpoint's tensor names.
        def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            directions, state = scaler.update(grads, state, params)
            return optax.tree.scale(-rate, directions), state

        return optax.GradientTransformation(scaler.init, update)


def every(
    period: int, clock: Clock, step: Callable[[Value], tuple[Value, Metrics]], value: Value
) -> tuple[Value, Metrics]:
    """Apply `step` on every `period`-th update. On the others nothing is computed."""
    if period == 1:
        return step(value)

    @jax.jit  # traced once, for its metrics' names and for the branch
    def due(packed: Any) -> tuple[Any, Metrics]:
        new, metrics = step(parted(value, packed))
        return joined(new), metrics

    packed, is_due = joined(value), (clock.updates + 1) % period == 0
    unmeasured = dict.fromkeys(jax.eval_shape(due, packed)[1], jnp.float32(jnp.nan))
    packed, metrics = jax.lax.cond(is_due, due, lambda same: (same, unmeasured), packed)
    return parted(value, packed), metrics


@dataclass(frozen=True)
class Tracking:
    """Moves a target network by `tau` every `period` updates. τ = 1 is a hard copy."""

    tau: float
    period: int

    def follow(self, trained: Trained[Net], clock: Clock) -> Trained[Net]:
        """The network after this update's move of its target, if it has one and one is due."""
        if trained.target is None:
            return trained
        online, target = joined((trained.online, trained.target))
        target, _ = every(self.period, clock, lambda t: (blend(t, online, self.tau), {}), target)
        return trained.replace(target=parted(trained.target, target))

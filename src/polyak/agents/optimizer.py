"""Gradient descent on one network, and the slower copies that follow it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from polyak.core.arrays import ramp
from polyak.core.types import Clock, Metrics, Struct, stored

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
    return fast if step == 1 else jax.tree.map(lambda s, f: s + step * (f - s), slow, fast)


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """Clips a gradient, steps along it, decays the weights and moves their average."""

    rate: float
    rule: Rule = "adam"
    epsilon: float = 1e-8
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
        norm = optax.tree.norm(grads)
        rate = self._rate(clock)
        changes, moments = self._transformation(rate).update(
            self._clipped(grads, norm), trained.moments, trained.online
        )
        if self.weight_decay:
            changes = optax.tree.add_scale(changes, -rate * self.weight_decay, trained.online)
        trained = trained.replace(
            online=optax.apply_updates(trained.online, changes), moments=moments
        )
        if self.average_step is not None:
            average = blend(trained.average, trained.online, self.average_step)
            trained = trained.replace(average=average)
        return trained, aux, {f"{name}_loss": value, f"{name}_grad_norm": norm}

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
            scaler = optax.scale_by_adam(eps=self.epsilon)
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
    step = jax.jit(step)  # traced once, for its metrics' names and for the branch
    unmeasured = dict.fromkeys(jax.eval_shape(step, value)[1], jnp.float32(jnp.nan))
    return jax.lax.cond((clock.updates + 1) % period == 0, step, lambda v: (v, unmeasured), value)


@dataclass(frozen=True)
class Tracking:
    """Moves a target network by `tau` every `period` updates. τ = 1 is a hard copy."""

    tau: float
    period: int

    def follow(self, trained: Trained[Net], clock: Clock) -> Trained[Net]:
        """The network after this update's move of its target, if one is due."""
        target, _ = every(
            self.period, clock, lambda t: (blend(t, trained.online, self.tau), {}), trained.target
        )
        return trained.replace(target=target)

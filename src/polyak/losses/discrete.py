"""Choosing among discrete actions. A mask says which are legal; None means all.

A state with no legal action, as a terminal one may be, gives finite results throughout.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Values = Float[Array, "*batch actions"]
Legal = Bool[Array, "*#batch actions"] | None


def _legal_only(q: Values, mask: Legal) -> Values:
    # Finite, unlike −∞, so that a product with a zero probability is zero.
    return q if mask is None else jnp.where(mask, q, jnp.finfo(q.dtype).min / 2)


def take(q: Values, action: Int[Array, "*#batch"]) -> Float[Array, "*batch"]:
    """Q(s, a). A masked sum, because the gradient of a gather is a slow scatter."""
    chosen = jax.nn.one_hot(action, q.shape[-1], dtype=bool)
    return jnp.where(chosen, q, 0.0).sum(-1)


def greedy(q: Values, mask: Legal = None) -> Int[Array, "*batch"]:
    """The best legal action; the first of equals."""
    return jnp.argmax(_legal_only(q, mask), axis=-1).astype(jnp.int32)


def max_value(q: Values, mask: Legal = None) -> Float[Array, "*batch"]:
    """The value of the best legal action."""
    return q.max(-1) if mask is None else take(q, greedy(q, mask))


def double_q_value(
    *, selector: Values, evaluator: Values, mask: Legal = None
) -> Float[Array, "*batch"]:
    """One estimate's value of the other's best legal action (van Hasselt et al. 2016)."""
    return take(evaluator, greedy(selector, mask))


def epsilon_greedy(q: Values, epsilon: Float[Array, ""] | float, mask: Legal = None) -> Values:
    """Action probabilities: ε spread evenly over the legal actions, the rest on the best."""
    legal = jnp.broadcast_to(True if mask is None else mask, q.shape)
    uniform = legal / jnp.maximum(legal.sum(-1, keepdims=True), 1)
    return epsilon * uniform + (1 - epsilon) * jax.nn.one_hot(greedy(q, mask), q.shape[-1])


def softmax_policy(logits: Values, mask: Legal = None) -> tuple[Values, Values]:
    """The softmax π over the legal actions, and log π, which is given as 0 where π is 0."""
    log_p = jax.nn.log_softmax(_legal_only(logits, mask))
    p = jnp.exp(log_p)
    return p, jnp.where(p > 0, log_p, 0.0)


def softmax_entropy(logits: Values, mask: Legal = None) -> Float[Array, "*batch"]:
    """The entropy in nats of the softmax over the legal actions."""
    p, log_p = softmax_policy(logits, mask)
    return -(p * log_p).sum(-1)


def soft_max_value(q: Values, temperature: float, mask: Legal = None) -> Float[Array, "*batch"]:
    """α·log Σ exp(Q/α) over the legal actions. At α = 0 it is their maximum."""
    best = max_value(q, mask)
    if temperature == 0:
        return best
    return best + temperature * jax.nn.logsumexp(
        _legal_only((q - best[..., None]) / temperature, mask), axis=-1
    )


def dueling(*, value: Float[Array, "*#batch"], advantage: Values, exists: Legal = None) -> Values:
    """Q = V + A − mean A, centred over the actions of each state (Wang et al. 2016).

    `exists` leaves out the padding of unequal branches. It is not for legal-action masks, which
    must not change the values.
    """
    return value[..., None] + advantage - advantage.mean(-1, keepdims=True, where=exists)


def votes(
    q: Float[Array, "*batch heads actions"], mask: Bool[Array, "*#batch 1 actions"] | None = None
) -> Values:
    """The share of the heads that choose each action."""
    return jax.nn.one_hot(greedy(q, mask), q.shape[-1]).mean(-2)

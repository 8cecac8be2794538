"""The networks again, naively, in 64-bit NumPy, and gradients by finite differences.

Weights are flat dicts under their checkpoint names. Nothing here uses JAX or Polyak.
"""

import numpy as np


def part(weights, prefix):
    """The tensors under a prefix, without it."""
    start = prefix + "/"
    found = {name.removeprefix(start): x for name, x in weights.items() if name.startswith(start)}
    assert found, f"nothing is named {prefix}"
    return found


def gradient(loss, weights, h=1e-6):
    weights = {name: x.copy() for name, x in weights.items()}
    slopes = {name: np.zeros_like(x) for name, x in weights.items()}
    for name, x in weights.items():
        for index in np.ndindex(x.shape):
            middle = x[index]
            for side in (1, -1):
                x[index] = middle + side * h
                slopes[name][index] += side * loss(weights) / (2 * h)
            x[index] = middle
    return slopes


def relu(x):
    return np.maximum(x, 0)


def linear(w, name, x):
    return x @ w[f"{name}/weight"] + w[f"{name}/bias"]


def torso(w, x, activation=relu):
    layer = 0
    while f"layer/{layer}/weight" in w:
        x = linear(w, f"layer/{layer}", x)
        if f"norm/{layer}/scale" in w:
            x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
            x = x * w[f"norm/{layer}/scale"] + w[f"norm/{layer}/bias"]
        x, layer = activation(x), layer + 1
    return x


def mlp(w, x, activation=relu):
    return linear(w, "head", torso(w, x, activation))


def critics(w, obs, action):
    """Q(s, a), `[critics, batch]`."""
    x = np.concatenate([obs, action], -1)
    members = sorted({name.split("/")[0] for name in w})
    return np.array([mlp(part(w, member), x)[..., 0] for member in members])


def critic_loss(batch, target):
    """Σᵢ mean w·(Qᵢ − y)², as a function of the critics' weights."""

    def loss(w):
        return (batch.weight * (critics(w, batch.obs, batch.action) - target) ** 2).mean(-1).sum()

    return loss


def gaussian(w, obs):
    """μ and σ."""
    mean, log_std = np.split(mlp(w, obs), 2, axis=-1)
    return mean, np.exp(np.clip(log_std, -20, 2))


def log_normal(u, mean, std):
    return (-((u - mean) ** 2) / (2 * std**2) - np.log(std * np.sqrt(2 * np.pi))).sum(-1)


def squashed(w, obs, noise):
    """An action and its log-probability. 1 − tanh² is 1/cosh²."""
    mean, std = gaussian(w, obs)
    u = mean + std * noise
    return np.tanh(u), log_normal(u, mean, std) - np.log(1 / np.cosh(u) ** 2).sum(-1)


def q_values(w, obs):
    """Q(s, ·) of a plain or duelling network."""
    q = mlp(w, obs)
    if "value/weight" in w:
        q = linear(w, "value", torso(w, obs)) + q - q.mean(-1, keepdims=True)
    return q


def at(q, action):
    return np.take_along_axis(q, action[..., None], -1)[..., 0]


def best(q, legal=None):
    return np.argmax(q if legal is None else np.where(legal, q, -np.inf), -1)


def softmax(logits, legal=None):
    odds = np.exp(logits - logits.max(-1, keepdims=True)) * (1 if legal is None else legal)
    return odds / odds.sum(-1, keepdims=True)


def entropy(p):
    return -(p * np.log(np.where(p > 0, p, 1))).sum(-1)


def epsilon_greedy(q, epsilon):
    actions = q.shape[-1]
    return epsilon / actions + (1 - epsilon) * np.eye(actions)[best(q)]


def q_target(batch, selector, evaluator):
    """r + g·Q(s', a'), where one network's weights choose a' and another's value it."""
    chosen = best(q_values(selector, batch.next_obs), batch.next_mask)
    return batch.reward + batch.discount * at(q_values(evaluator, batch.next_obs), chosen)


def q_loss(batch, target, each=lambda error: error**2 / 2):
    """mean w·ℓ(y − Q(s, a)), as a function of the network's weights."""
    return lambda w: (batch.weight * each(target - at(q_values(w, batch.obs), batch.action))).mean()


def head_values(w, obs, heads):
    """Q(s, ·) of every head, `[heads, batch, actions]`: stacked networks, or one shared torso."""
    if w["head/weight"].ndim == 3:
        return np.array([q_values({n: x[k] for n, x in w.items()}, obs) for k in range(heads)])
    q = np.array(np.split(mlp(w, obs), heads, axis=-1))
    if "value/weight" in w:
        q += linear(w, "value", torso(w, obs)).T[..., None] - q.mean(-1, keepdims=True)
    return q


def huber(error):
    return np.where(np.abs(error) <= 1, error**2 / 2, np.abs(error) - 0.5)


def quantile_loss(quantiles, samples):
    """For each row, the mean over all pairs of |τ − 1{δ < 0}|·Huber(δ)."""
    count = quantiles.shape[1]
    errors = [samples - quantiles[:, [i]] for i in range(count)]
    each = [np.abs((i + 0.5) / count - (e < 0)) * huber(e) for i, e in enumerate(errors)]
    return np.mean(each, axis=(0, 2))

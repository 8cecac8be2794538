"""How a step's outcome changes with its situation and action, as far as the logs show it.

This is Bayesian linear regression on random features, which approximates a Gaussian process. Each
member of the ensemble is one draw from the posterior. So the members agree where the logs have
varied something, and disagree about whatever the logs have always done in the same way.
"""

import itertools
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from polyak.estimation.coordinates import Points

Outcomes = Float[np.ndarray, "rows outcomes"]

_FEATURES = 128  # of each kind: waves for what is smooth, and ramps for what has corners
_LEAST_NOISE = 1e-6
_WORTH_EXPLAINING = 0.002  # of an outcome's variance, for the past or an offset to count
_SHORTEST_WITH_OFFSET = 5  # steps, on average
_OFFSET_PRIOR = 0.1  # in steps. It lets what is constant in an episode, such as a goal, explain
_CLEAR_OFFSET = 3.0  # times the variance that noise alone would give the episodes' mean errors
_BETTER_FIT = 1.03  # the noise without offsets, over that with them


class Inputs(NamedTuple):
    """What an outcome may depend on."""

    point: Points
    past: Points
    """Traces of the earlier points. They show a lag that no observation does, as in a heater."""


class _Posterior(NamedTuple):
    """Of the weights along the principal axes of the features, with a standard normal prior."""

    axes: Float[np.ndarray, "features axes"]
    mean: Float[np.ndarray, "axes outcomes"]
    variance: Float[np.ndarray, "axes outcomes"]
    noise: Float[np.ndarray, " outcomes"]

    @classmethod
    def of(cls, gram: np.ndarray, moments: np.ndarray, total: np.ndarray, count: int) -> Self:
        """From XᵀX, XᵀY and the sums of Y², over `count` rows."""
        strengths, axes = np.linalg.eigh(gram)
        strengths, moments = strengths.clip(0)[:, None], axes.T @ moments
        noise = np.ones(len(total))
        for _ in range(8):  # MacKay's updates of each outcome's noise
            mean = moments / (strengths + noise)
            error = total - (mean * (2 * moments - strengths * mean)).sum(0)
            free = count - (strengths / (strengths + noise)).sum(0)
            noise = np.clip(error / np.maximum(free, 1e-3), _LEAST_NOISE, 1)
        return cls(axes, moments / (strengths + noise), noise / (strengths + noise), noise)


class _Sums(NamedTuple):
    """All that a regression needs of the rows. A row has `width` features, and then outcomes."""

    products: Float[np.ndarray, "columns columns"]
    of_episodes: Float[np.ndarray, "episodes columns"]
    lengths: Int[np.ndarray, " episodes"]
    width: int

    def fit(self, past: int) -> _Posterior:
        """With the last `past` features only if they clearly explain something: they add doubt."""
        count = self.lengths.sum()
        plain, whole = (self._posterior(self.products, self.width - x, count) for x in (past, 0))
        by_chance = plain.noise * past * np.log(count) / count  # as in Schwarz's BIC
        matters = plain.noise - whole.noise > np.maximum(by_chance, _WORTH_EXPLAINING)
        return whole if matters.any() else plain

    def offsets(self) -> Float[np.ndarray, "episodes hidden"]:
        """Each episode's mean error, standardised, in the outcomes where episodes clearly differ.

        This is a random-effects regression: its slopes come from the changes within episodes.
        """
        sums, lengths = self.of_episodes, self.lengths[:, None]
        within = self.products - sums.T @ (sums / (lengths + _OFFSET_PRIOR))
        fit = self._posterior(within, self.width, lengths.sum() - len(lengths))
        features, outcomes = np.split(sums / lengths.clip(1), [self.width], -1)
        errors = outcomes - features @ fit.axes @ fit.mean
        spread = (lengths * errors**2).mean(0)
        is_clear = spread > _CLEAR_OFFSET * fit.noise + _WORTH_EXPLAINING * lengths.mean()
        # With a lag, such slopes are biased and make up offsets. Real ones also improve the fit.
        pooled = self._posterior(self.products, self.width, lengths.sum())
        is_clear &= pooled.noise > _BETTER_FIT * fit.noise
        errors = errors[:, is_clear & (errors.std(0) > 0)]
        return (errors - errors.mean(0)) / errors.std(0)

    def _posterior(self, products: np.ndarray, used: int, count: int) -> _Posterior:
        moments, total = products[:used, self.width :], products.diagonal()[self.width :]
        return _Posterior.of(products[:used, :used], moments, total, count)


class Slopes:
    """Before any data, a standard deviation of an input may move an outcome by one of its own."""

    def __init__(
        self,
        inputs: Inputs,
        outcomes: Outcomes,
        episode: Int[np.ndarray, " rows"],
        pairs: tuple[np.ndarray, np.ndarray],
        members: int,
        random: np.random.Generator,
    ) -> None:
        """`pairs` are rows that lie close together, in different episodes."""
        count, size = inputs.point.shape
        self._directions = random.standard_normal((size, 2 * _FEATURES), np.float32) / size**0.5
        self._directions *= random.uniform(0.3, 2, 2 * _FEATURES).astype(np.float32)
        self._offsets = random.uniform(-np.pi, np.pi, (2, _FEATURES)).astype(np.float32)
        # A ramp bends at a logged point, so there are most corners where there are most data.
        corners = inputs.point[random.integers(count, size=_FEATURES)]
        self._offsets[1] = -(corners * self._directions[:, _FEATURES:].T).sum(-1)

        spread = outcomes.std(0)
        scaled = (outcomes - outcomes.mean(0)) / np.where(spread > 0, spread, 1)
        sums = self._sums(inputs, scaled, episode)
        fit = sums.fit(inputs.past.shape[1])
        self.offsets = sums.offsets()
        self._used = len(fit.axes)

        # Noise does not repeat at a neighbour. An error that does is the regression's own.
        weights = fit.axes @ fit.mean
        one, other = (
            scaled[x] - self._features(inputs, x)[:, : self._used] @ weights for x in pairs
        )
        shared = one * other
        misfit = (shared.sum(0) - 2 * np.sqrt((shared**2).sum(0))).clip(0) / max(len(one), 1)
        self.misfit = float(misfit.mean())
        """The share of an outcome's variance that the features clearly cannot follow."""
        self.unexplained = np.sqrt(fit.noise) * spread
        """The standard deviation of what the fit leaves of each outcome."""
        noise = random.standard_normal((members, *fit.mean.shape))
        drawn = fit.mean + np.sqrt(fit.variance + misfit) * noise
        self._weights = (fit.axes @ drawn * spread).astype(np.float32)

    def between(self, logged: Inputs, asked: Inputs, member: np.ndarray) -> Outcomes:
        """How much more each outcome is at `asked`. The rows are in the order of their members."""
        change = (self._features(asked) - self._features(logged))[:, : self._used]
        edges = itertools.pairwise(member.searchsorted(np.arange(len(self._weights) + 1)))
        each = zip(edges, self._weights, strict=True)
        return np.concatenate([change[start:stop] @ weights for (start, stop), weights in each])

    def _sums(self, inputs: Inputs, scaled: Outcomes, episode: np.ndarray) -> _Sums:
        lengths, width = np.bincount(episode), self._features(inputs, slice(1)).shape[1]
        if lengths.mean() < _SHORTEST_WITH_OFFSET:
            episode, lengths = 0 * episode, lengths.sum(keepdims=True)
        size = width + scaled.shape[1]
        products, each = np.zeros((size, size)), np.zeros((len(lengths), size))
        for rows in np.array_split(np.arange(len(scaled)), len(scaled) // 4_096 + 1):
            both = np.hstack([self._features(inputs, rows), scaled[rows]], dtype=float)
            present, firsts = np.unique(episode[rows], return_index=True)
            products += both.T @ both
            each[present] += np.add.reduceat(both, firsts)
        return _Sums(products, each, lengths, width)

    def _features(
        self, inputs: Inputs, rows: np.ndarray | slice = slice(None)
    ) -> Float[np.ndarray, "rows features"]:
        point, past = (x[rows] for x in inputs)
        waves, ramps = np.split(point @ self._directions + self._offsets.ravel(), 2, -1)
        bent = np.concatenate([np.cos(waves), np.maximum(ramps, 0)], -1) / _FEATURES**0.5
        return np.concatenate([np.ones((len(point), 1), np.float32), point, bent, past], -1)

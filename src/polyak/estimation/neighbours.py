"""The logged steps that are most like a given one."""

import numpy as np
from jaxtyping import Float, Int

from polyak.estimation.coordinates import Points

SAME = 1e-4
"""A distance below this is rounding."""

_CANDIDATES, _TRIED, _PROBES = 16, 48, 2_000
_AS_GOOD = 0.15  # steps within this distance are drawn alike, so that no one step's noise counts


class Neighbours:
    """Equal points share a *cell*, so a step that was logged often is searched once."""

    def __init__(self, points: Points, episode: Int[np.ndarray, " rows"]) -> None:
        from scipy.spatial import KDTree  # it takes a third of a second to import

        self._points, self.episode = points, episode
        cells, cell, self.counts = np.unique(
            points, axis=0, return_inverse=True, return_counts=True
        )
        self._tree = KDTree(cells)
        self._rows = np.argsort(cell.ravel(), kind="stable")
        """Those of each cell lie together, with their episodes in order."""
        self._edges = np.concatenate([[0], self.counts.cumsum()])

    def apart(self) -> tuple[np.ndarray, np.ndarray, Float[np.ndarray, " probes"]]:
        """Some logged steps, the nearest step of another episode to each, and its distance."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self._points))[:_PROBES])
        distances, cells = self._nearest(self._points[rows], _TRIED)
        own = self.episode[rows, None]
        first, last = self._rows[self._edges[cells]], self._rows[self._edges[cells + 1] - 1]
        others = np.where(self.episode[first] != own, first, last)
        is_other = self.episode[others] != own
        is_other[:, -1] = True  # it will do, where all those nearer are the episode's own
        found = np.arange(len(rows)), is_other.argmax(-1)
        return rows, others[found], distances[found]

    def weighted(self, weights: Float[np.ndarray, "members episodes"]) -> np.ndarray:
        """For `draw`: the running sum of each row's weight, for one member after another."""
        return np.concatenate([[0], weights[:, self.episode[self._rows]].cumsum()])

    def draw(
        self,
        points: Points,
        member: np.ndarray,
        sums: np.ndarray,
        unseen: float,
        random: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A logged step near each point, the distance of the nearest, and the reliance on that.

        A step's chance is in proportion to its episode's weight, and falls with its distance. If
        the point itself was logged, the others together count as only `unseen` steps. The
        reliance is the nearest point's chance, over the root of how often it was logged.
        """
        distances, cells = self._nearest(points, _CANDIDATES)
        offset = member * len(self._rows)
        before, after = (sums[offset[:, None] + self._edges[cells + end]] for end in (0, 1))
        chances = (after - before) / np.maximum(distances, _AS_GOOD) ** 4
        drawn, counts = random.random((3, len(points))), self.counts[cells[:, 0]]
        is_logged = distances[:, 0] < SAME
        stays = drawn[2] * (counts + unseen) < counts
        chances[is_logged & stays, 1:] = chances[is_logged & ~stays, 0] = 0
        reliance = chances[:, 0] / chances.sum(-1).clip(1e-300) / np.sqrt(counts)
        which = (chances.cumsum(-1) < drawn[0, :, None] * chances.sum(-1, keepdims=True)).sum(-1)
        chosen = np.arange(len(points)), np.minimum(which, cells.shape[1] - 1)
        place = sums.searchsorted(before[chosen] + drawn[1] * (after - before)[chosen], "right") - 1
        place = (place - offset).clip(
            self._edges[cells[chosen]], self._edges[cells[chosen] + 1] - 1
        )
        return self._rows[place], distances[:, 0], reliance

    def _nearest(self, points: Points, count: int) -> tuple[np.ndarray, np.ndarray]:
        """An approximate search, since an exact one in many dimensions reads nearly every point.

        It grows looser with them, as the distances grow more alike. In 18, what it finds is 3%
        further away than the nearest.
        """
        ranks = range(1, min(count, len(self.counts)) + 1)
        return self._tree.query(points, ranks, eps=max(self._tree.m / 6, 1.0))

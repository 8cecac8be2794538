"""Numbers that always make a vector of length 1, such as an angle's sine and cosine.

No logged step lies off their circle, so a regression says anything there. A play that is not put
back onto it drifts further off with each step.
"""

import itertools

import numpy as np
from jaxtyping import Float

Numbers = Float[np.ndarray, "rows numbers"]

_TOLERANCE = 0.02  # of the squared length. A table may have only two decimals
_ROWS, _COLUMNS = 500, 128  # that are looked at


class UnitVectors:
    """Any two columns may be one. Three or four, as in a quaternion, must be neighbours."""

    def __init__(self, logged: Numbers) -> None:
        squares = logged[np.random.default_rng(0).permutation(len(logged))[:_ROWS]] ** 2
        is_inside = (squares.max(0) < 1 + _TOLERANCE) & (squares != squares.round()).any(0)
        columns = np.flatnonzero(is_inside)[:_COLUMNS].tolist()
        groups = [list(pair) for pair in itertools.combinations(columns, 2)]
        groups += [columns[i : i + size] for size in (3, 4) for i in range(len(columns) - size + 1)]
        self.groups: list[list[int]] = []
        for group in groups:
            own = squares[:, group]
            # Columns that hardly move, or hardly count, would pass by chance.
            moves = np.ptp(own, axis=0).min() > 5 * _TOLERANCE
            if moves and np.abs(own.sum(-1) - 1).max() < _TOLERANCE:
                self.groups.append(group)

    def restored(self, numbers: Numbers) -> Numbers:
        """With each of them scaled to length 1."""
        numbers = numbers.copy()
        for group in self.groups:
            numbers[:, group] /= np.linalg.norm(numbers[:, group], axis=-1)[:, None].clip(1e-9)
        return numbers

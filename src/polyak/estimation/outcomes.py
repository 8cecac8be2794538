"""The outcome of a logged step, corrected for a step that is only like it."""

import jax
import numpy as np
from jaxtyping import Bool, Float

from polyak.core.types import Observation
from polyak.datasets.spans import Spans
from polyak.datasets.trajectory import Trajectory
from polyak.envs.gym_api import MASK_KEY
from polyak.envs.interface import Interface
from polyak.estimation.actors import rows_of
from polyak.estimation.coordinates import Coordinates, Points
from polyak.estimation.slopes import Inputs, Slopes
from polyak.estimation.unit_vectors import UnitVectors

_DECAYS = np.array([0, 0.5, 0.8], np.float32)[None, :, None]
_TOLERABLE_MISFIT, _COMPOUNDING = 0.004, 20  # with much more, errors add up over that many steps
_HIDDEN_SLOPE = 2.0  # deviations of a reward's noise, for one of an input

Traces = Float[np.ndarray, "rows decays dimensions"]
"""Moving averages of an episode's earlier points."""


class Corrections:
    """Rewards and plain numbers are corrected. Categories, images and masks stay as logged."""

    def __init__(
        self,
        logs: Trajectory,
        interface: Interface,
        coordinates: Coordinates,
        pairs: tuple[np.ndarray, np.ndarray],
        members: int,
        random: np.random.Generator,
    ) -> None:
        """`pairs` are rows that lie close together, in different episodes."""
        self._logs, self._interface, self._is_action = logs, interface, coordinates.is_action
        episodes, points = Spans.between(logs.stops), coordinates.logged
        self.frame = np.arange(len(points)) + episodes.owners()
        """The place of each row's observation."""
        traces = self.first_traces(points)
        for time in range(1, episodes.lengths.max()):
            before = episodes.start[episodes.lengths > time] + time - 1
            traces[before + 1] = self.next_traces(traces[before], points[before])
        self._logged = self._inputs(points, traces)

        # What a termination pays, and shows, says nothing of the steps that go on.
        self._is_smooth = is_smooth = ~logs.terminated | logs.terminated.all()
        numbers = self._numbers(logs.frames)
        self._is_whole = (numbers == numbers.round()).all(0)
        """A count or a flag stays one, though a table gives it as a float."""
        self._limits, self._unit_vectors = self._limits_of(numbers), UnitVectors(numbers)
        changes = numbers[self.frame + 1] - numbers[self.frame]
        outcomes = np.concatenate([changes, logs.rewards[:, None]], -1)
        pairs = rows_of(pairs, is_smooth[pairs[0]] & is_smooth[pairs[1]])
        places = jax.tree.map((is_smooth.cumsum() - 1).take, pairs)
        fitted = rows_of((self._logged, outcomes, episodes.owners()), is_smooth)
        self._slopes = Slopes(fitted[0], fitted[1], fitted[2], places, members, random)
        self.offsets = np.zeros((len(logs.stops), self._slopes.offsets.shape[1]))
        """What sets each episode apart though no observation shows it, such as a device's bias."""
        self.offsets[: len(self._slopes.offsets)] = self._slopes.offsets
        misfit = self._slopes.misfit * min(episodes.lengths.max() / _COMPOUNDING, 1)
        self.trust = 0.0 if interface.spec.images else 1 / (1 + (misfit / _TOLERABLE_MISFIT) ** 2)
        """From 1, if the corrections can be relied on, down to 0. They are scaled by it."""
        shape = members, 1 + self._is_action.sum(), points.shape[1]
        self._doubts = random.normal(0, _HIDDEN_SLOPE * self._slopes.unexplained[-1], shape)

    def first_traces(self, points: Points) -> Traces:
        """As if each situation had always held, under the usual action."""
        return np.repeat((points * ~self._is_action[None])[:, None], _DECAYS.size, 1)

    def next_traces(self, traces: Traces, points: Points) -> Traces:
        """One step later."""
        return _DECAYS * traces + (1 - _DECAYS) * points[:, None]

    def outcome(
        self,
        asked: tuple[Observation, Points, Traces],
        row: np.ndarray,
        differs: Bool[np.ndarray, " plays"],
        member: np.ndarray,
    ) -> tuple[Observation, np.ndarray]:
        """The next frames and the rewards, for steps that each stand on a logged `row`."""
        logs, fix = self._logs, differs & self._is_smooth[row]
        frame, reward = rows_of(logs.frames, self.frame[row] + 1), logs.rewards[row]
        if not fix.any():
            return frame, reward
        (newest, points, traces), row = rows_of(asked, fix), row[fix]
        inputs = self._inputs(points, traces)
        logged = rows_of(self._logged, row)
        more = self._slopes.between(logged, inputs, member[fix])
        reward[fix] += self.trust * (more[:, -1] + self._doubt(logged.point, points, member[fix]))
        before, after = (self._numbers(rows_of(logs.frames, self.frame[row] + x)) for x in (0, 1))
        offset = self._numbers(newest) - before + more[:, :-1]
        numbers = np.clip(self._unit_vectors.restored(after + self.trust * offset), *self._limits)
        numbers = np.where(self._is_whole, numbers.round(), numbers)
        for array in self._moving(frame):
            own, numbers = np.split(numbers, [array[0].size], -1)
            array[fix] = own.reshape(array[fix].shape)
        return frame, reward

    def _doubt(
        self, logged: Points, asked: Points, member: np.ndarray
    ) -> Float[np.ndarray, " rows"]:
        """What looks like noise in a reward may be a slope that the regression has missed.

        So each member adds one at random, which depends on the action. It cancels where the logged
        steps lie all around the asked ones. Where they lie to one side, the members disagree.
        """
        action = np.insert(asked[:, self._is_action], 0, 1, -1)
        action /= np.linalg.norm(action, axis=-1, keepdims=True)
        return np.einsum("ra,rad,rd->r", action, self._doubts[member], asked - logged)

    def _inputs(self, points: Points, traces: Traces) -> Inputs:
        return Inputs(points, (traces - self.first_traces(points)).reshape(len(points), -1))

    def _moving(self, frame: Observation) -> list[np.ndarray]:
        each = zip(self._interface.frames.parts, jax.tree.leaves(frame), strict=True)
        return [x for part, x in each if part.kind == "numbers" and part.path[:1] != (MASK_KEY,)]

    def _numbers(self, frame: Observation) -> Float[np.ndarray, "rows numbers"]:
        count = len(jax.tree.leaves(frame)[0])
        arrays = [x.reshape(count, -1) for x in self._moving(frame)]
        return np.concatenate([np.zeros((count, 0)), *arrays], -1)

    def _limits_of(self, logged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Three times the logged range, inside the observation space wherever the logs are."""
        frames, space = self._interface.frames, self._interface.observation_space

        def bound(name: str, of_flags: int) -> np.ndarray:
            ends = [getattr(part.find(space), name, of_flags) for part in frames.parts]
            arrays = [
                np.full((1, *x.shape), end) for x, end in zip(frames.parts, ends, strict=True)
            ]
            return self._numbers(frames.tree(arrays))

        low, high = logged.min(0, keepdims=True), logged.max(0, keepdims=True)
        least, most = np.minimum(bound("low", 0), low), np.maximum(bound("high", 1), high)
        least = np.where(self._is_whole & (low == 0), 0, least)
        most = np.where(self._is_whole & (low == 0) & (high == 1), 1, most)
        return np.maximum(2 * low - high, least), np.minimum(2 * high - low, most)

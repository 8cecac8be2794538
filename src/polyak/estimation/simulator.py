"""Episodes that are stitched together from logged steps (Fonteneau et al. 2010).

A step takes the outcome of a logged step with a like situation and action, with all its noise. If
the two are not the same, the numbers in that outcome are corrected for the difference. So a rule
that made the logs replays them, and in a finite space this is the table of the logged frequencies.

Where the outcomes are too rough to be corrected, the errors of a play would compound. All that is
then known is what the logs got, and how much the policy differs from them.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from polyak.datasets.spans import Spans
from polyak.estimation.actors import Actor, Situation, rows_of
from polyak.estimation.coordinates import OTHER_CHOICE, Coordinates
from polyak.estimation.evidence import Evidence
from polyak.estimation.habits import Habits
from polyak.estimation.neighbours import SAME, Neighbours
from polyak.estimation.outcomes import Corrections
from polyak.policy.rollouts import OutOfTimeError

MEMBERS = 16
"""Versions of the simulator. Each weighs the episodes anew, and has its own slopes."""

_NEAR, _FAR = 0.25, 2.0  # standard deviations, unless the logged steps themselves lie further apart
_FARTHEST = OTHER_CHOICE / 4
_NO_TRUST = 0.1  # below this, plays show only whether the logs cover a policy
_UNSEEN = 0.5  # the steps that an outcome which was never logged counts as, where all are random
_PLAYS_A_START, _ENOUGH_PLAYS, _FEWEST_PLAYS = 4, 32, 2  # for each member


class Means(NamedTuple):
    """Of each member's plays."""

    each: Float[np.ndarray, " members"]
    plays: int
    variance: float
    """Of one play."""


class Played(NamedTuple):
    """What the plays of one policy came to. Later steps count for less, by the discount."""

    returns: Means
    gains: Means
    """The same, less the logged returns from the same first states."""
    unfelt: float
    """The share of the policy's difference from the logs that the simulator could not follow."""
    held_back: float
    """How much more the gain may be, if the simulator is only partly trusted."""
    covered: float
    """The share of the steps that were near a logged one."""
    strayed: float
    """The share of the plays that took a step far from any."""
    expected_strays: float
    """That share, had each step been as likely to stray as a logged one is."""
    outlived: float
    """The share that were so, but came later than any logged episode has lasted."""
    reliance: float
    """From 0 to 1: how much the outcome of a step rested on the luck of a single logged one."""


class Simulator:
    """It is made for one actor, and serves any other that has no memory and the same stack."""

    def __init__(self, evidence: Evidence, actor: Actor, seed: int) -> None:
        self.evidence, self._seed, self._interface = evidence, seed, actor.interface
        logs, random = evidence.rows, np.random.default_rng(seed)
        last_step = evidence.longest - 1 if evidence.ends_on_time else None
        self._actor = actor
        self.coordinates = Coordinates(actor, logs, last_step)
        episode = Spans.between(logs.stops).owners()
        self._weights = random.exponential(size=(MEMBERS, len(logs.stops)))  # a Bayesian bootstrap
        self._stitch(episode, random)
        self._offsets = self._corrections.offsets[:, :0]
        if self._corrections.offsets.size and self._corrections.trust > _NO_TRUST:
            self._offsets = self._corrections.offsets
            self.coordinates.add_offsets(self._offsets[episode])
            self._stitch(episode, random)

    def _stitch(self, episode: np.ndarray, random: np.random.Generator) -> None:
        """Find what is near what, and how outcomes change in between."""
        logs, coordinates = self.evidence.rows, self.coordinates
        self._neighbours = Neighbours(coordinates.searched(coordinates.logged), episode)
        self._sums = self._neighbours.weighted(self._weights)

        rows, others, distances = self._neighbours.apart()
        alike = distances[distances < _FARTHEST]
        self._near = np.clip(2 * np.quantile(alike, 0.99) if len(alike) else 0, _NEAR, _FARTHEST)
        self._far = np.clip(2 * self._near, _FAR, _FARTHEST)
        self.own_coverage = float((distances <= self._near).mean())
        """The share of the logged steps that are near one of another episode."""
        self._own_strays = float((distances > self._far).mean())

        is_same = distances == 0
        pairs = rows[~is_same], others[~is_same]
        self._corrections = Corrections(logs, self._interface, coordinates, pairs, MEMBERS, random)
        # Where outcomes are random, a step that was logged once must not repeat itself for ever.
        ahead = (rows_of(logs.frames, self._corrections.frame[x] + 1) for x in (rows, others))
        differs = jax.tree.map(lambda x, y: (x != y).reshape(len(x), -1).any(-1), *ahead)
        self._unseen = _UNSEEN * float((is_same & np.any(jax.tree.leaves(differs), 0)).mean())

    @cached_property
    def habits(self) -> Habits:
        """Those of the logs."""
        return Habits(self.evidence.rows, self._actor, self.coordinates)

    def play(self, actor: Actor, steps: int, must_stop: Callable[[], bool]) -> Played:
        """Play about that many steps. Every actor gets the same first states."""
        logs, starts = self.evidence.rows, len(self.evidence.starts.horizon)
        steps = int(steps * max(self._corrections.trust, _NO_TRUST))
        affordable = steps * len(logs.stops) // (MEMBERS * len(logs.rewards))
        plays = max(min(affordable, max(_PLAYS_A_START * starts, _ENOUGH_PLAYS)), _FEWEST_PLAYS)
        # The policy may last far longer than the logged episodes, and then fewer plays must do.
        while not (played := self._play(actor, plays, 2 * steps, must_stop)):
            plays = max(plays // 6, _FEWEST_PLAYS)
        return played

    def _play(
        self, actor: Actor, plays: int, most_steps: int, must_stop: Callable[[], bool]
    ) -> Played | None:
        evidence, random = self.evidence, np.random.default_rng([self._seed, 1])
        shares = random.dirichlet(np.ones(len(evidence.starts.horizon)), MEMBERS)
        # A play has its own episode's offsets. If only some are evidence, it borrows theirs.
        lender = np.arange(shares.shape[1]) % len(self._offsets)
        if self._offsets.size and len(lender) != len(self._offsets):
            shares *= self._weights[:, lender]
            shares /= shares.sum(-1, keepdims=True)
        marks = (np.arange(plays) + random.random((MEMBERS, 1))) / plays  # an even sample by those
        start = np.concatenate(list(map(np.searchsorted, shares.cumsum(-1)[:, :-1], marks)))
        member = np.repeat(np.arange(MEMBERS), plays)
        frame, mask, horizon, weight, _ = rows_of(evidence.starts, start)
        now, play = actor.begin(frame, mask), np.arange(len(start))
        returns, strayed, usual = np.zeros((3, len(start)))
        totals, logs, corrections = np.zeros(5), evidence.rows, self._corrections
        stacker, traces = self._interface.stacker, None
        for time in range(horizon.max()):
            if must_stop():
                raise OutOfTimeError
            if (most_steps := most_steps - len(play)) < 0 and plays > _FEWEST_PLAYS:
                return None
            action, memory = actor.act(now)
            points = self.coordinates.of(now, action, time, self._offsets[lender[start[play]]])
            searched = self.coordinates.searched(points)
            row, distance, reliance = self._neighbours.draw(
                searched, member[play], self._sums, self._unseen, random
            )
            traces = corrections.first_traces(points) if traces is None else traces
            asked = stacker.newest(now.obs), points, traces
            differs = np.abs(points - self.coordinates.logged[row]).max(-1) > SAME
            frame, reward = corrections.outcome(asked, row, differs, member[play])

            discount, is_late = evidence.gamma**time, time >= evidence.longest
            returns[play] += discount * reward
            strayed[play] = np.maximum(strayed[play], discount * (distance > self._far))
            usual[play] += discount * self._own_strays * (1 - self._own_strays) ** time
            is_covered = distance <= self._near
            flags = (1, is_covered, is_covered & is_late, distance > SAME, reliance)
            totals += [discount * np.broadcast_to(x, len(play)).sum() for x in flags]

            mask = rows_of(logs.masks, corrections.frame[row] + 1)
            now = Situation(stacker.pushed(now.obs, frame, np), mask, memory)
            goes_on = ~logs.terminated[row] & (time + 1 < horizon[play])
            now, traces, play = rows_of(
                (now, corrections.next_traces(traces, points), play), goes_on
            )
            if not len(play) or discount < 1e-6:
                break
        covered, outlived, inexact, reliance = totals[1:] / totals[0]
        returns = (returns * weight).reshape(MEMBERS, -1)
        blind = inexact * (1 - corrections.trust)
        logged = evidence.starts.logged * evidence.starts.weight
        gains = (1 - blind) * (returns - logged[start].reshape(MEMBERS, -1))
        # Where the plays follow the logged episodes, their gains are the less noisy measure.
        direct, usual_return = (1 - blind) * returns, (shares @ logged)[:, None]
        ways = _means(direct + blind * usual_return), _means(gains + usual_return)
        # Distrust shrinks a gain twice: in each step's correction, and in that blend.
        kept = 1 - blind if corrections.trust > _NO_TRUST else 1.0
        return Played(
            returns=min(ways, key=lambda means: means.variance),
            gains=_means(gains),
            unfelt=blind * self.habits.shift(actor) if blind > 1e-3 else 0.0,
            held_back=gains.mean() * (kept**-2 - 1),
            covered=covered,
            strayed=strayed.mean(),
            expected_strays=usual.mean(),
            outlived=(1 - blind) * outlived,
            reliance=reliance,
        )


def _means(plays: Float[np.ndarray, "members plays"]) -> Means:
    return Means(plays.mean(-1), plays.shape[1], plays.var(-1, ddof=1).mean())

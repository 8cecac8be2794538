"""Running a sweep's trials, and going on where an earlier start left off.

A candidate's folder is named after all of its settings. So a file can be edited between starts:
what it still asks for is kept, and what is new gets a folder of its own.
"""

import math
import statistics
from collections import deque
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any

from polyak.runs.folder import RunFolder, folder_name
from polyak.sweeps import search
from polyak.sweeps.pools import Pool
from polyak.sweeps.space import Space, Values, digest
from polyak.sweeps.trial import Trial
from polyak.training.signals import StopSignals

PROPOSALS = "search.json"

_POLL_SECONDS = 0.2


@dataclass
class Candidate:
    """One choice of settings, with a trial for each seed."""

    varied: Values
    name: str
    trials: list[Trial]
    scores: dict[int, float] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)

    @property
    def mean(self) -> float | None:
        """Over the seeds, if all of them have finished."""
        finished = len(self.scores) == len(self.trials)
        return statistics.fmean(self.scores.values()) if finished else None


class Sweep:
    """Candidates are made only as a worker falls free, so that a search sees the most results."""

    def __init__(self, space: Space, folder: RunFolder, report: Callable[[str], None]) -> None:
        self._space, self._folder, self._report = space, folder, report
        self.candidates: list[Candidate] = []
        cells: list[tuple[Values, list[Candidate]]] = [(cell, []) for cell in space.cells]
        self._unmade = deque(cells * space.candidates)
        self._waiting: deque[tuple[Candidate, Trial]] = deque()
        self._total, self._ended = len(self._unmade) * len(space.seeds), 0

    def run(self, pool: Pool, signals: StopSignals) -> None:
        """Until every trial has finished or failed, or a signal comes."""
        running: dict[futures.Future, tuple[Candidate, Trial]] = {}
        while not signals.received:
            while len(running) < pool.size and (job := self._next()):
                running[pool.start(job[1])] = job
            if not running:
                return
            for done in futures.wait(running, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                self._note(*running.pop(done), done.exception() or done.result())

    def _next(self) -> tuple[Candidate, Trial] | None:
        while self._unmade and not self._waiting:
            if not (place := self._next_cell()):
                return None
            cell, siblings = place
            candidate = self._candidate(cell | self._proposal(cell, siblings))
            # A search over few choices may make the same one again.
            known = next((c for c in siblings if c.name == candidate.name), None)
            siblings.append(known or candidate)
            if known:
                self._total -= len(known.trials)
                continue
            self.candidates.append(candidate)
            for trial in candidate.trials:
                if trial.score() is None:
                    self._waiting.append((candidate, trial))
                else:
                    self._note(candidate, trial, None, " from before")
        return self._waiting.popleft() if self._waiting else None

    def _next_cell(self) -> tuple[Values, list[Candidate]] | None:
        """The first cell that may have another candidate now. A search must wait for results."""
        for index, (_, siblings) in enumerate(self._unmade):
            if sum(c.mean is None and not c.failures for c in siblings) < search.MOST_PENDING:
                place = self._unmade[index]
                del self._unmade[index]
                return place
        return None

    def _note(self, candidate: Candidate, trial: Trial, failure: Any, remark: str = "") -> None:
        self._ended += 1
        if (score := trial.score()) is not None:
            candidate.scores[trial.seed], outcome = score, f"{score:,.1f}{remark}"
        else:
            failure = failure or "Its result cannot be seen here. Do all nodes share the folder?"
            candidate.failures[trial.seed], outcome = str(failure), f"failed: {failure}"
        self._report(f"[{self._ended}/{self._total}] {candidate.name}/seed-{trial.seed}: {outcome}")

    def _candidate(self, varied: Values) -> Candidate:
        values = self._space.fixed | varied
        words = "-".join(str(values[name]).rpartition(":")[2] for name in ("algorithm", "env"))
        name = folder_name(words) + f"-{digest(values)}"
        parent = self._folder.files.root / name
        trials = [Trial(str(parent / f"seed-{s}"), values, s) for s in self._space.seeds]
        return Candidate(varied, name, trials)

    def _proposal(self, cell: Values, siblings: list[Candidate]) -> Values:
        """The searched values of a cell's next candidate. They are saved before they are used."""
        space, files = self._space, self._folder.files
        if not space.search:
            return {}
        saved = files.read_json(PROPOSALS) if files.path(PROPOSALS).exists() else {}
        earlier = saved.setdefault(digest((space.fixed, cell, space.search)), [])
        if len(earlier) <= len(siblings):
            # A candidate that failed counts as the worst, so that the search leaves it.
            means = [(c.varied, -math.inf if c.failures else c.mean) for c in siblings]
            scored = [(values, mean) for values, mean in means if mean is not None]
            earlier.append(search.propose(space, scored, len(siblings)))
            files.write_json(PROPOSALS, saved)
        return earlier[len(siblings)]

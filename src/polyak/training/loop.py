"""What the loops share: a run's state on the device, and the programs that advance it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Array

from polyak.core import keys
from polyak.core.arrays import in_blocks, row_bytes
from polyak.core.errors import SettingsError
from polyak.core.types import Batch, Metrics
from polyak.envs.episodes import Episode
from polyak.replay.ring import Row
from polyak.training.engine import Engine, RunState
from polyak.training.memory import require_memory
from polyak.training.residence import Residence, Resident
from polyak.training.schedule import Schedule

_BLOCK_BYTES = 2**20


class Watcher(Protocol):
    """Sees every update, at the price of leaving the compiled program for each."""

    def before_update(self, member: int, batch: Batch) -> None: ...

    def after_update(self, member: int, batch: Batch, errors: Any, metrics: Metrics) -> None: ...


class Loop(ABC):
    """Trains one seed, or several side by side. A seed's index is its `member`."""

    def __init__(self, engine: Engine, seeds: Sequence[int]) -> None:
        self.engine, self.seeds, self.stopwatch = engine, list(seeds), engine.compiler.stopwatch
        self.schedule = Schedule(engine.algorithm)
        self.steps = 0
        self.salvage: list[Episode] | None = None
        """If `advance` raised and left a state fit to save, the episodes that it had finished."""
        self.watcher: Watcher | None = None
        """Set it before the first step, or never."""

        self._init = jax.jit(self._first_state)
        self.template: RunState = jax.eval_shape(self._init, keys.root(0))
        require_memory(self.template, engine.placement.members_per_device)
        self.residence = Residence(self.template, engine.placement, engine.compiler)
        self.allocate = engine.placement.everywhere("allocate", self._allocate)
        """Put the first state on the device. Call it before anything else."""
        self._draw = self._program("draw", lambda s: (s, (engine.ready(s), engine.draw(s))))
        self._update = self._program("update", self._update_on, mapped=2)
        self._choose = self._program("choose", lambda state: with_action(engine.choose(state)))
        self._ingest = self._program("ingest", lambda *x: (engine.ingest(*x), None))
        self._block = int(
            np.clip(_BLOCK_BYTES // row_bytes(self.template.replay.ring.rows), 1, 256)
        )

    @property
    def envs(self) -> list[Any]:
        """The user's environment objects."""
        raise SettingsError("This run has no training environment that a callback could reach.")

    def ingest(self, env: int, rows: Row, ends: np.ndarray) -> None:
        """Add whole episodes, in NumPy arrays, to every seed's replay. `ends` marks their ends."""
        for index, block in enumerate(in_blocks((rows, ends), self._block)):
            count = min(len(ends) - index * self._block, self._block)
            self._ingest(np.int32(env), *block, np.int32(count))

    def begin(self) -> None:  # noqa: B027
        """Get ready for the first step of a new run."""

    @abstractmethod
    def advance(self, stop_at: int, until: float, *, by_episode: bool) -> list[list[Episode]]:
        """Train until `stop_at` steps or about the time `until`; return each seed's episodes.

        With `by_episode`, return as soon as possible after one ends. Where the calls begin and
        end has no effect on what is learnt.
        """

    def outside_state(self) -> dict[str, np.ndarray]:
        """What a checkpoint must hold beyond the state on the device."""
        return {}

    def reenter(self, steps: int, outside: Mapping[str, np.ndarray]) -> bool:
        """Go on from a restored state. False if the open episodes had to be cut short."""
        self.steps = steps
        return True

    @abstractmethod
    def twin(self) -> Callable[[Engine], Any]:
        """What another process needs in order to make the same programs from its own engine."""

    def own_metrics(self) -> dict[str, float]:
        """What the loop itself has measured since it was last asked."""
        return {}

    def _first_state(self, root: Array) -> RunState:
        return self.engine.init(root)

    def _allocate(self) -> None:
        home, placement = self.residence, self.engine.placement
        first = placement.each(lambda root: home.pack(self._init(root)))
        start = placement.program(self.engine.compiler, "start", lambda _, x: (first(x), None))
        roots = np.array([keys.root(seed) for seed in self.seeds])
        home.state, _ = start(None, roots if self.seeds[1:] else roots[0])

    def _respond_watched(self, watcher: Watcher, batches: int) -> Array:
        """`Engine.respond`, one call at a time."""
        action = self._choose() if self.engine.algorithm.overlap else None
        self._learn_watched(watcher, batches)
        return self._choose() if action is None else action

    def _learn_watched(self, watcher: Watcher, batches: int) -> None:
        for _ in range(batches):
            ready, drawn = self._draw()
            if not np.all(ready):
                break
            seen = self._members(drawn[0])
            for _ in range(self.engine.algorithm.updates_per_batch):
                for member, batch in enumerate(seen):
                    watcher.before_update(member, batch)
                for member, (errors, metrics) in enumerate(self._members(self._update(*drawn))):
                    watcher.after_update(member, seen[member], errors, metrics)

    def _update_on(self, state: RunState, batch: Batch, slots: Array) -> tuple[RunState, Any]:
        state, errors, metrics = self.engine.update(state, batch)
        return self.engine.feed_back(state, slots, errors), (errors, metrics)

    def _program(
        self, name: str, step: Callable[..., tuple[RunState, Any]], mapped: int = 0
    ) -> Callable:
        """Apply `step(state, *arguments) -> (state, result)` to the state, and give the result.

        The state is donated, so replay changes in place. The first `mapped` arguments differ by
        seed.
        """
        home, placement = self.residence, self.engine.placement

        def run(packed: Resident, *arguments: Any) -> tuple[Resident, Any]:
            def one(packed: Resident, *own: Any) -> tuple[Resident, Any]:
                state = self.engine.in_lockstep(home.unpack(packed))
                state, result = step(state, *own, *arguments[mapped:])
                return home.pack(state), result

            return placement.each(one)(packed, *arguments[:mapped])

        program = placement.program(self.engine.compiler, name, run, donate=True)

        def apply(*arguments: Any) -> Any:
            home.state, result = program(home.state, *arguments)
            return result

        return placement.everywhere(name, apply)

    def _members(self, result: Any) -> list[Any]:
        """A program's result, in NumPy arrays, for each seed."""
        result = jax.device_get(result)
        if len(self.seeds) == 1:
            return [result]
        return [jax.tree.map(lambda x, i=i: x[i], result) for i in range(len(self.seeds))]


def with_action(state: RunState) -> tuple[RunState, Array]:
    """A program's result when the host needs the next action."""
    return state, state.acting.action

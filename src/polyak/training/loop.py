"""What both loops share: a run's state on the device, and the ways to read and restore it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from polyak.core import keys
from polyak.core.arrays import all_finite
from polyak.core.packing import Packed, Packer
from polyak.core.types import Batch, Metrics
from polyak.envs.episodes import Episode
from polyak.replay.ring import Row
from polyak.training.compiler import compiled, require_memory
from polyak.training.engine import Engine, RunState
from polyak.training.schedule import Schedule


class Watcher(Protocol):
    """Sees every update, at the price of leaving the compiled program for each."""

    def before_update(self, member: int, batch: Batch) -> None: ...

    def after_update(self, member: int, batch: Batch, errors: Any, metrics: Metrics) -> None: ...


class Glance(NamedTuple):
    """One seed's state, without the bulk."""

    weights: Packed
    updates: Any
    totals: Any
    finite: Any


class Loop(ABC):
    """Trains one seed, or several side by side. A seed's index is its `member`.

    The state stays packed between calls and is donated to each, so replay changes in place.
    """

    def __init__(self, engine: Engine, seeds: Sequence[int]) -> None:
        self.engine, self.seeds = engine, list(seeds)
        self.schedule = Schedule(engine.algorithm)
        self.steps = 0
        self.salvage: list[Episode] | None = None
        """If `advance` raised and left a state fit to save, the episodes that it had finished."""
        self.watcher: Watcher | None = None
        """Set it before the first step, or never."""

        roots = np.array([keys.root(seed) for seed in seeds])
        init = jax.jit(self._init)
        self.template: RunState = jax.eval_shape(init, roots[0])
        require_memory(self.template, len(seeds))
        self._packer = packer = Packer(self.template)
        start = compiled(self._each(lambda root: packer.pack(init(root))))
        self._state = start(roots if len(seeds) > 1 else roots[0])

        self._glance = self._reader(self._glance_at)
        self._read_rest = self._reader(lambda state, member: _pick(_without_rows(state), member))
        self._read_rows = self._reader(lambda state, *at: _pick(state.replay.ring.rows, at))
        self._write_rest = self._editor(_put_rest)
        self._write_rows = self._editor(_put_rows)
        self._clear_totals = self._editor(
            lambda state: state.replace(totals=jnp.zeros_like(state.totals))
        )
        self._draw = self._program(lambda state: (state, (engine.ready(state), engine.draw(state))))
        self._update = self._program(self._update_on, mapped=2)
        self._choose = self._program(lambda state: with_action(engine.choose(state)))

    @property
    @abstractmethod
    def envs(self) -> list[Any]:
        """The user's environment objects."""

    @abstractmethod
    def begin(self) -> None:
        """Get ready for the first step of a new run."""

    @abstractmethod
    def advance(self, stop_at: int, until: float, *, by_episode: bool) -> list[list[Episode]]:
        """Train until `stop_at` steps or about the time `until`; return each seed's episodes.

        With `by_episode`, return as soon as possible after one ends. Where the calls begin and
        end has no effect on what is learnt.
        """

    @abstractmethod
    def outside_state(self) -> dict[str, np.ndarray]:
        """What a checkpoint must hold beyond the state on the device."""

    @abstractmethod
    def reenter(self, steps: int, outside: Mapping[str, np.ndarray]) -> bool:
        """Go on from a restored state. False if the open episodes had to be cut short."""

    def glance(self, member: int) -> Glance:
        """The weights and the metrics."""
        return self._glance(self._state, member)

    def clear_totals(self) -> None:
        """Start the metrics' next averages."""
        self._state = self._clear_totals(self._state)

    def read(self, member: int) -> RunState:
        """The state without the rows of replay, in NumPy arrays."""
        return jax.device_get(self._read_rest(self._state, member))

    def write(self, member: int, state: RunState) -> None:
        """The reverse of `read`."""
        self._state = self._write_rest(self._state, member, state)

    def read_rows(self, member: int, slots: np.ndarray) -> Row:
        """Rows of replay. Each new number of slots compiles anew."""
        return jax.device_get(self._read_rows(self._state, member, slots))

    def write_rows(self, member: int, slots: np.ndarray, rows: Row) -> None:
        """The reverse of `read_rows`. Slots past the end are skipped."""
        self._state = jax.block_until_ready(self._write_rows(self._state, member, slots, rows))

    def _init(self, root: Array) -> RunState:
        return self.engine.init(root)

    def _respond(self, state: RunState, batches: Array) -> RunState:
        """The rest of a round once its step is stored. A watched loop does it from Python."""
        return state if self.watcher else self.engine.choose(self.engine.learn(state, batches))

    def _respond_watched(self, watcher: Watcher, batches: int) -> Array:
        for _ in range(batches):
            self._state, (ready, drawn) = self._draw(self._state)
            if not np.all(ready):
                break
            seen = self._members(drawn[0])
            for _ in range(self.engine.algorithm.updates_per_batch):
                for member, batch in enumerate(seen):
                    watcher.before_update(member, batch)
                self._state, results = self._update(self._state, *drawn)
                for member, (errors, metrics) in enumerate(self._members(results)):
                    watcher.after_update(member, seen[member], errors, metrics)
        self._state, action = self._choose(self._state)
        return action

    def _update_on(self, state: RunState, batch: Batch, slots: Array) -> tuple[RunState, Any]:
        state, errors, metrics = self.engine.update(state, batch)
        return self.engine.feed_back(state, slots, errors), (errors, metrics)

    def _glance_at(self, states: RunState, member: Array) -> Glance:
        state = _pick(_without_rows(states), member)
        weights = self.engine.pipeline.packer.pack(state.weights)
        return Glance(weights, state.counters.updates, state.totals, all_finite(weights))

    def _program(self, step: Callable[..., tuple[RunState, Any]], mapped: int = 0) -> Callable:
        """Compile `step(state, *arguments)`, whose first `mapped` arguments differ by seed."""

        def run(packed: Packed, *arguments: Any) -> tuple[Packed, Any]:
            def one(packed: Packed, *own: Any) -> tuple[Packed, Any]:
                state = self.engine.in_lockstep(self._packer.unpack(packed))
                state, result = step(state, *own, *arguments[mapped:])
                return self._packer.pack(state), result

            return self._each(one)(packed, *arguments[:mapped])

        return compiled(run, donate=True)

    def _reader(self, read: Callable[..., Any]) -> Callable:
        return compiled(lambda packed, *arguments: read(self._stacked(packed), *arguments))

    def _editor(self, edit: Callable[..., RunState]) -> Callable:
        def run(packed: Packed, *arguments: Any) -> Packed:
            states = edit(self._stacked(packed), *arguments)
            return self._each(self._packer.pack)(states if self.seeds[1:] else _pick(states, 0))

        return compiled(run, donate=True)

    def _each(self, function: Callable) -> Callable:
        return jax.vmap(function) if self.seeds[1:] else function

    def _stacked(self, packed: Packed) -> RunState:
        """The state with a leading axis of seeds, even if there is one seed."""
        states = self._each(self._packer.unpack)(packed)
        return states if self.seeds[1:] else jax.tree.map(lambda x: x[None], states)

    def _members(self, result: Any) -> list[Any]:
        """A program's result, in NumPy arrays, for each seed."""
        result = jax.device_get(result)
        return [_pick(result, i) for i in range(len(self.seeds))] if self.seeds[1:] else [result]


def with_action(state: RunState) -> tuple[RunState, Array]:
    """A program's result when the host needs the next action."""
    return state, state.acting.action


def with_rows(state: RunState, rows: Any) -> RunState:
    """The state with other rows of replay, or with None."""
    ring = state.replay.ring.replace(rows=rows)
    return state.replace(replay=state.replay.replace(ring=ring))


def _without_rows(state: RunState) -> RunState:
    return with_rows(state, None)


def _pick(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)


def _put(tree: Any, index: Any, values: Any) -> Any:
    return jax.tree.map(lambda x, new: x.at[index].set(new, mode="drop"), tree, values)


def _put_rest(states: RunState, member: Array, rest: RunState) -> RunState:
    return with_rows(_put(_without_rows(states), member, rest), states.replay.ring.rows)


def _put_rows(states: RunState, member: Array, slots: Array, rows: Row) -> RunState:
    return with_rows(states, _put(states.replay.ring.rows, (member, slots), rows))

"""Starting new runs."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from polyak.algorithms.auto import Auto
from polyak.api import algorithms
from polyak.api.algorithms import AlgorithmLike
from polyak.api.jobs import once_for_all
from polyak.api.loading import PathLike
from polyak.api.offline import Offline, fitted_to
from polyak.api.plan import Plan, as_callbacks, split_settings
from polyak.api.run import Run
from polyak.api.session import Outcome, Session
from polyak.api.warm_start import Donor, with_donor
from polyak.core.algorithm import Algorithm
from polyak.core.errors import SettingsError
from polyak.envs.datasets import Dataset, is_dataset
from polyak.envs.interface import Interface
from polyak.envs.source import EnvSource
from polyak.runs.folder import RunFolder
from polyak.training.callbacks import Callback
from polyak.training.options import Options, parse_seed
from polyak.training.signals import StopSignals


def train(
    algorithm: AlgorithmLike,
    env: Any,
    *,
    steps: int | None = None,
    max_seconds: float | None = None,
    seed: int = Options.seed,
    out: PathLike | None = None,
    eval_env: Any = None,
    init_from: PathLike | None = None,
    callbacks: Iterable[Callback] = (),
    env_kwargs: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Run:
    """Train an agent until `steps` or `max_seconds` run out.

    Args:
        algorithm: An algorithm object, or its name.
        env: An id, `file.py:Name`, a Gymnasium or vector environment, a gymnax-style one, or a
            function that makes one. JAX environments train inside one compiled program. With a
            Minari dataset, or `minari:ID`, the run is offline, and a step only moves the clock.
        steps: Transitions over all environments. The last round of `num_envs` is completed.
        max_seconds: Time from this call, compilation included.
        seed: The source of all randomness.
        out: The run folder. Without one nothing is written, and nothing is evaluated unless
            `eval_env` or `eval_every` asks.
        eval_env: The environment for evaluation, if not another copy of `env`.
        init_from: A run folder whose latest weights to start from.
        callbacks: `Callback` objects.
        env_kwargs: Keyword arguments for `env`.
        progress: Whether to show progress. By default, only on a terminal.
        **settings: Any other setting of the run (`eval_every`) or of the algorithm (`gamma`).
    """
    settings |= {"steps": steps, "max_seconds": max_seconds, "seed": seed}
    plan = partial(new_plan, algorithm, env, settings, eval_env, callbacks, env_kwargs, progress)
    return once_for_all(lambda: start(plan(), None, out, init_from)).or_raise()[0]


def train_seeds(
    algorithm: AlgorithmLike,
    env: Any,
    *,
    seeds: Iterable[int],
    out: PathLike | None = None,
    eval_env: Any = None,
    init_from: PathLike | None = None,
    callbacks: Iterable[Callback] = (),
    env_kwargs: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> list[Run]:
    """`train` for each seed, into `out/seed-K`. The settings include `steps` or `max_seconds`.

    With a JAX environment the seeds train side by side under `vmap`. Otherwise they take turns,
    and share `max_seconds` equally.
    """
    if not isinstance(seeds, Iterable) or "seed" in settings:
        raise SettingsError("train_seeds takes a list of seeds, such as seeds=range(10).")
    plan = partial(new_plan, algorithm, env, settings, eval_env, callbacks, env_kwargs, progress)
    parsed = [parse_seed(seed) for seed in seeds]
    return once_for_all(lambda: start(plan(), parsed, out, init_from)).or_raise()


def new_plan(
    algorithm: AlgorithmLike,
    env: Any,
    settings: Mapping[str, Any],
    eval_env: Any,
    callbacks: Iterable[Callback],
    env_kwargs: Mapping[str, Any] | None,
    progress: bool | None,
) -> Plan:
    """Check and resolve the arguments of `train`."""
    started = time.monotonic()
    found = algorithms.find(algorithm)
    own, of_run = split_settings(settings, found)
    chosen = algorithms.algorithm(found, **own)
    source: EnvSource | Offline
    dataset: Dataset | None
    judge = None if eval_env is None else EnvSource(eval_env)
    if is_dataset(env):
        if env_kwargs and judge is None:
            raise SettingsError("env_kwargs cannot apply to a dataset, and there is no eval_env.")
        judge = judge and judge.with_kwargs(env_kwargs)
        options, data = Options(**of_run), Dataset(env)
        source, dataset = Offline(data.name, data.interface(options)), data
        chosen = fitted_to(data, _resolved(chosen, lambda: data.interface(options)))
    else:
        source = live = EnvSource(env).with_kwargs(env_kwargs)
        options = Options(**live.usual_options | of_run)
        dataset = Dataset(options.prefill) if options.prefill else None
        chosen = _resolved(chosen, lambda: live.interface(options, options.subprocess))
    return Plan(
        algorithm=chosen,
        dataset=dataset,
        chosen_by_auto=isinstance(found, Auto),
        options=options,
        env=source,
        eval_env=judge,
        callbacks=as_callbacks(callbacks),
        progress=progress,
        started=started,
    )


def _resolved(chosen: Algorithm | Auto, find_interface: Callable[[], Interface]) -> Algorithm:
    if not isinstance(chosen, Auto):
        return chosen
    interface = find_interface()
    hindsight = bool(chosen.overrides.get("hindsight"))
    return chosen.choose(interface.spec, interface.stored_bytes(hindsight=hindsight))


def start(
    plan: Plan, seeds: list[int] | None, out: PathLike | None, init_from: PathLike | None
) -> Outcome:
    """Train the plan's own seed into `out`, or each of `seeds` into a folder below it."""
    if seeds is not None and (not seeds or len(set(seeds)) < len(seeds)):
        raise SettingsError(f"seeds must hold at least one seed and none twice, not {seeds}.")
    folders = _folders(out, seeds, plan.options.seed)
    if not folders and (plan.options.tensorboard or plan.options.wandb):
        raise SettingsError(
            "tensorboard and wandb keep their files in the run folder, so give out."
        )
    waiting = seeds or [plan.options.seed]
    plan, donor = with_donor(plan, init_from)
    plan.warn_if_idle()

    runs: list[Run] = []
    began = plan.started
    with contextlib.ExitStack() as locks, StopSignals() as signals:
        while waiting and not (runs and signals.received):
            with contextlib.ExitStack() as stack:
                session = Session(stack, plan, waiting, has_folder=bool(folders), warm_up=not donor)
                if donor:
                    donor.require_fit(session.interface)
                    for member in range(len(session.seeds)):
                        session.start_from(member, donor.tensors)
                session.take_in_dataset()
                if not runs:  # all is known to work, so the folders can be made
                    plan = _sharing_time(session.plan, len(waiting) // len(session.seeds))
                    _create(folders, plan, session, donor, locks)
                    session.plan = plan
                own: Any = [folders.get(seed) for seed in session.seeds]
                runs += session.run(
                    own, None, signals, started=began, seconds=plan.options.max_seconds
                )
            waiting, began = waiting[len(session.seeds) :], time.monotonic()
    return Outcome(runs, signals.received)


def _folders(out: PathLike | None, seeds: list[int] | None, seed: int) -> dict[int, RunFolder]:
    if out is None:
        return {}
    parent = RunFolder(out)
    folders = {s: RunFolder(parent.path / f"seed-{s}") for s in seeds} if seeds else {seed: parent}
    for folder in (parent, *folders.values()):
        folder.require_free()
    return folders


def _sharing_time(plan: Plan, turns: int) -> Plan:
    if plan.options.max_seconds is None:
        return plan
    options = dataclasses.replace(plan.options, max_seconds=plan.options.max_seconds / turns)
    return dataclasses.replace(plan, options=options)


def _create(
    folders: dict[int, RunFolder],
    plan: Plan,
    session: Session,
    donor: Donor | None,
    locks: contextlib.ExitStack,
) -> None:
    """Make every seed's folder at once, so that a resume also finds those not yet begun."""
    together = session.seeds if session.seeds[1:] else []
    for seed, folder in folders.items():
        locks.enter_context(folder.locked())
        folder.claim()
        if donor:
            folder.checkpoints.save_weights("initial", donor.tensors, steps=0, updates=0)
        folder.write_record(plan.record(session.interface, seed, together))

"""A Stable-Baselines3 model as an algorithm of Polyak's, with the same weights."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from polyak.core import keys, tensors
from polyak.core.algorithm import Algorithm
from polyak.core.errors import EnvError, SettingsError
from polyak.envs.interface import Interface
from polyak.envs.source import EnvSource
from polyak.policy import preprocessing
from polyak.policy.pipeline import Pipeline, Weights
from polyak.policy.policy import Policy
from polyak.policy.snapshot import PolicyFunctions, Snapshot
from polyak.policy.statistics import CLIP
from polyak.runs.record import Record
from polyak.sb3.archive import Model, Normalisation
from polyak.session import algorithms, stored_envs
from polyak.session.warm_start import load_weights
from polyak.training.options import Options

Layers = list[tuple[np.ndarray, np.ndarray]]

_SAME_NAME = ("gamma", "batch_size", "learning_rate")
_WIDEST_CLIP = 100.0  # standard deviations; a wider one is imported as this
_FIXED_COUNT = 2**30  # rows behind statistics that must not move


def import_model(
    model: Model, scaling: Normalisation | None, env: EnvSource, frame_stack: int
) -> Policy:
    """A policy that acts as the model's `predict` does, with its critics for fine-tuning."""
    options = Options(image_layout="flat", frame_stack=frame_stack)
    interface = env.interface(options)
    _require_same_actions(model, interface)
    inputs = _Inputs(interface, model.keys, scaling)
    unit = scaling.reward_unit if scaling else 1.0
    networks = _networks(model)
    algorithm = _algorithm(model, networks, is_normalized=inputs.is_normalized)
    algorithms.require_fit(algorithm, interface)

    saved: dict[str, Any] = {}
    for name, layers in networks.items():
        layers[0] = (inputs.first_layer(layers[0][0], name), layers[0][1])
        if not name.startswith("actor"):  # values are kept in the environment's own units
            layers[-1] = (unit * layers[-1][0], unit * layers[-1][1])
        places = [*(f"layer/{index}" for index in range(len(layers) - 1)), "head"]
        for place, (weight, bias) in zip(places, layers, strict=True):
            saved |= {f"{name}/{place}/weight": weight, f"{name}/{place}/bias": bias}
    if model.log_alpha is not None:
        saved["log_alpha/online"] = np.array(model.log_alpha + math.log(unit))
    saved = {name: x.astype(np.float32) for name, x in saved.items()}

    pipeline = Pipeline(algorithm, interface)
    fresh: Weights = jax.device_get(pipeline.init(keys.derive(keys.root(0), keys.Stream.INIT)))  # type: ignore[arg-type]
    if inputs.is_normalized:
        saved |= tensors.named(inputs.statistics(fresh.statistics), "observations")
    weights = load_weights(fresh, saved, interface.spec.action_size)
    record = Record(
        **algorithms.to_record(algorithm),
        options=dataclasses.asdict(options),
        interface=interface.to_json(),
        env=stored_envs.to_record(env),
    )
    steps, updates = (
        max(int(model.data.get(name) or 0), 0) for name in ("num_timesteps", "_n_updates")
    )
    packed = jax.device_put(pipeline.packer.pack(weights, np))
    return Policy(Snapshot(PolicyFunctions(pipeline), packed, steps, updates, record))


def _networks(model: Model) -> dict[str, Layers]:
    """The layers of each network, by its name in a checkpoint."""
    if model.algorithm == "dqn":
        return {"q/online": model.layers("q_net.q_net")}
    count = len({name.split(".")[1] for name in model.tensors if name.startswith("critic.qf")})
    critics = {f"critic/online/{i}": model.layers(f"critic.qf{i}") for i in range(count)}
    if model.algorithm in ("td3", "ddpg"):
        return {"actor/online": model.layers("actor.mu")} | critics
    has_torso = any(name.startswith("actor.latent_pi") for name in model.tensors)
    torso, (mean,) = model.layers("actor.latent_pi") if has_torso else [], model.layers("actor.mu")
    if "actor.log_std" not in model.tensors:
        (log_std,) = model.layers("actor.log_std")
        head = (np.concatenate([mean[0], log_std[0]], -1), np.concatenate([mean[1], log_std[1]]))
        return {"actor/online": [*torso, head]} | critics
    # gSDE's noise has no counterpart, so only its mean is kept. That is usually clipped.
    is_clipped = "actor.mu.0.weight" in model.tensors
    return {"actor/online": [*torso, *(_clipped(model, mean) if is_clipped else [mean])]} | critics


def _clipped(model: Model, layer: tuple[np.ndarray, np.ndarray]) -> Layers:
    """Two layers for clip(x, −c, c), which is relu(x + c) − relu(x − c) − c."""
    if model.activation != "relu":
        raise SettingsError("A model with use_sde can be imported only if its activation is ReLU.")
    (weight, bias), bound = layer, float(model.data["policy_kwargs"].get("clip_mean", 2.0))
    both = (np.concatenate([weight, weight], -1), np.concatenate([bias + bound, bias - bound]))
    return [
        both,
        (np.concatenate([np.eye(len(bias)), -np.eye(len(bias))]), np.full(len(bias), -bound)),
    ]


def _algorithm(model: Model, networks: dict[str, Layers], *, is_normalized: bool) -> Algorithm:
    widths = {name: [len(bias) for _, bias in layers] for name, layers in networks.items()}
    *hidden, outputs = widths.get("q/online") or widths["critic/online/0"]
    settings = {
        name: model.data[name]
        for name in _SAME_NAME
        if isinstance(model.data.get(name), int | float)
    }
    settings |= {
        "hidden": hidden,
        "activation": model.activation,
        "normalize_observations": is_normalized,
    }
    if "actor/online" in widths:
        settings |= {"actor_hidden": widths["actor/online"][:-1], "num_critics": len(widths) - 1}
    if model.algorithm == "tqc":
        dropped = min(model.data.get("top_quantiles_to_drop_per_net", 2), outputs - 1)
        settings |= {"quantiles": outputs, "dropped_quantiles": dropped}
    return algorithms.algorithm(model.algorithm, **settings)


def _require_same_actions(model: Model, interface: Interface) -> None:
    space: Any = interface.action_space
    if model.algorithm == "dqn" and interface.spec.action_kind == "discrete":
        count = len(model.layers("q_net.q_net")[-1][1])
        if count != space.n:
            raise EnvError(
                f"The model has {count} discrete actions, and the environment has {space.n}."
            )
    if model.action_bounds and interface.spec.action_kind == "continuous":
        low, high = model.action_bounds
        if low.shape != space.shape or not np.allclose([low, high], [space.low, space.high]):
            raise EnvError(
                f"The model's actions go from {low} to {high}, and the environment has {space}. If "
                "it was trained inside a wrapper, name that with --wrapper."
            )


class _Inputs:
    """How SB3's input vector relates to Polyak's: in its order, and in its normalisation."""

    def __init__(
        self, interface: Interface, names: list[str] | None, scaling: Normalisation | None
    ) -> None:
        self._interface, self._scaling = interface, scaling
        self._parts = preprocessing.input_parts(interface.observations, ())
        self._names = names or [""]
        if sorted(self._names) != sorted(part.name for part in self._parts):
            raise EnvError(
                f"The model's observation has other keys than {interface.observation_space}."
            )
        self.is_normalized = bool(scaling and scaling.moments)
        self._factor = (
            min(scaling.clip, _WIDEST_CLIP) / CLIP if scaling and scaling.moments else 1.0
        )
        """Polyak always clips at `CLIP`. Dividing the inputs by this moves that to the model's."""

    def first_layer(self, weight: np.ndarray, network: str) -> np.ndarray:
        """With its rows in Polyak's order. A critic's last rows are for the action."""
        spec, depth = self._interface.spec, self._interface.stacker.depth
        takes = len(weight) - spec.action_size * network.startswith("critic")
        if takes != spec.features:
            raise EnvError(
                f"The model takes {takes} numbers, and the environment's observation has "
                f"{spec.features}. If it was trained inside a wrapper or VecFrameStack, give "
                "--wrapper or --frame-stack."
            )
        shapes = {part.name: part.shape for part in self._parts}
        sizes = np.cumsum([math.prod(shapes[name]) for name in self._names])
        *blocks, of_action = np.split(weight, sizes)
        rows = dict(zip(self._names, blocks, strict=True))
        if depth > 1 and any(len(shape) != 2 for shape in shapes.values()):
            raise EnvError("--frame-stack can be imported only for observations that are vectors.")
        numbers = {part.name for part in self._interface.observations.parts if part.is_normalized}
        return np.concatenate(
            [rows[p.name] * (self._factor if p.name in numbers else 1) for p in self._parts]
            + [of_action]
        )

    def statistics(self, blank: Any) -> Any:
        """Polyak's running statistics, from `VecNormalize`'s."""
        assert self._scaling is not None
        means, variances = [], []
        for part in (part for part in self._interface.observations.parts if part.is_normalized):
            if part.name not in self._scaling.moments:
                raise SettingsError(f"VecNormalize has no statistics of the {part.label}.")
            mean, variance = self._scaling.moments[part.name]
            if math.prod(part.shape) not in (mean.size, mean.size * self._interface.stacker.depth):
                raise EnvError(
                    f"VecNormalize has {mean.size} means, which do not fit the {part.label}."
                )
            means.append(np.resize(mean, math.prod(part.shape)))
            variances.append(np.resize(variance, math.prod(part.shape)) * self._factor**2)
        count = np.int32(
            min(self._scaling.count, _FIXED_COUNT) if self._factor == 1 else _FIXED_COUNT
        )
        mean, variance = (np.concatenate(x).astype(np.float32) for x in (means, variances))
        return blank.replace(
            count=np.array(count), mean=mean, variance=variance, rows=np.full(len(mean), count)
        )

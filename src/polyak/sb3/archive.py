"""The contents of a saved model, and of its `VecNormalize` statistics."""

import base64
import contextlib
import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from polyak.core.errors import PolyakError, SettingsError
from polyak.sb3 import pickles

_MOST_BYTES = 2**30
_ALGORITHMS = ("sac", "td3", "tqc", "dqn")
_ACTIVATIONS = {"ReLU": "relu", "Tanh": "tanh", "ELU": "elu", "SiLU": "silu"}


@dataclass(frozen=True)
class Model:
    """What a model's .zip file holds."""

    algorithm: str
    activation: str
    tensors: dict[str, np.ndarray]
    data: dict[str, Any]
    """Its attributes, as plain values."""
    log_alpha: float | None
    action_bounds: tuple[np.ndarray, np.ndarray] | None
    keys: list[str] | None
    """Those of a Dict observation, in the order in which the networks take them."""

    def layers(self, prefix: str) -> list[tuple[np.ndarray, np.ndarray]]:
        """The weights `[inputs, outputs]` and the biases of the linear layers under a name."""
        pattern = re.compile(rf"{re.escape(prefix)}(\.\d+)?\.weight")
        names = [name.removesuffix("weight") for name in self.tensors if pattern.fullmatch(name)]
        if not names or any(self.tensors[f"{name}weight"].ndim != 2 for name in names):
            raise SettingsError(
                f"The model's {prefix} is not a plain MLP, so it cannot be imported."
            )
        return [(self.tensors[f"{name}weight"].T, self.tensors[f"{name}bias"]) for name in names]


@dataclass(frozen=True)
class Normalisation:
    """What a `VecNormalize` file holds."""

    moments: dict[str, tuple[np.ndarray, np.ndarray]]
    """The mean and variance, with ε, of each key. A plain observation has the key ""."""
    count: float
    clip: float
    reward_unit: float
    """What rewards were divided by."""


def read_model(path: Path) -> Model:
    """Read what `model.save` wrote."""
    with _reading(path, "a model that Stable-Baselines3 saved"), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise ValueError("it unpacks to more than 1 GB")
        data = json.loads(archive.read("data"))
        tensors = pickles.torch_tensors(archive.read("policy.pth"))
        if not all(np.isfinite(x).all() for x in tensors.values()):
            raise ValueError("its weights are not finite")
        log_alpha = None
        if data.get("ent_coef") is not None and "pytorch_variables.pth" in archive.namelist():
            found = pickles.torch_tensors(archive.read("pytorch_variables.pth"))
            log_alpha = found["log_ent_coef"].item() if "log_ent_coef" in found else None
        actions, observations = (
            pickles.read(base64.b64decode(data[name][":serialized:"])).state
            for name in ("action_space", "observation_space")
        )
        bounds = [pickles.as_array(actions[end]) for end in ("low", "high") if end in actions]
        return Model(
            algorithm=_algorithm(data, tensors),
            activation=_activation(data["policy_kwargs"]),
            tensors=tensors,
            data=data,
            log_alpha=log_alpha,
            action_bounds=(bounds[0], bounds[1]) if bounds else None,
            keys=list(observations["spaces"]) if "spaces" in observations else None,
        )


def read_normalisation(path: Path) -> Normalisation:
    """Read what `VecNormalize.save` wrote."""
    with _reading(path, "the statistics of a VecNormalize"):
        state = pickles.read(path.read_bytes()).state
        epsilon = float(pickles.as_array(state["epsilon"]))
        running: dict[str, Any] = {}
        if state["norm_obs"]:
            is_single = getattr(state["obs_rms"], "name", None) == "RunningMeanStd"
            running = {"": state["obs_rms"]} if is_single else dict(state["obs_rms"])

        def number(moments: Any, name: str) -> np.ndarray:
            return pickles.as_array(moments.state[name]).astype(np.float64)

        return Normalisation(
            moments={
                k: (number(x, "mean"), number(x, "var") + epsilon) for k, x in running.items()
            },
            count=max((float(number(x, "count")) for x in running.values()), default=0.0),
            clip=float(pickles.as_array(state["clip_obs"])),
            reward_unit=float(number(state["ret_rms"], "var") + epsilon) ** 0.5
            if state["norm_reward"]
            else 1.0,
        )


def _algorithm(data: dict[str, Any], tensors: dict[str, np.ndarray]) -> str:
    module = str(data["policy_class"].get("__module__"))
    name = next((name for name in _ALGORITHMS if name in module.split(".")), None)
    if name is None:
        raise SettingsError(
            f"The model's policy is from {module}. Polyak imports SAC, TD3, DDPG, TQC and DQN."
        )
    extractor = data["policy_kwargs"].get("features_extractor_class", "FlattenExtractor")
    if any("features_extractor" in key for key in tensors) or not re.search(
        "FlattenExtractor|CombinedExtractor", str(extractor)
    ):
        raise SettingsError(
            "The model has a CNN or a feature extractor of its own. Only an MLP can be imported."
        )
    return "ddpg" if name == "td3" and "critic.qf1.0.weight" not in tensors else name


def _activation(policy_kwargs: dict[str, Any]) -> str:
    """It is read from the text beside the pickle, such as "<class 'torch.nn.….Tanh'>"."""
    name = re.findall(r"\w+", str(policy_kwargs.get("activation_fn", "ReLU")))[-1]
    if name not in _ACTIVATIONS:
        known = ", ".join(_ACTIVATIONS)
        raise SettingsError(f"The model's activation is {name}. These can be imported: {known}.")
    return _ACTIVATIONS[name]


@contextlib.contextmanager
def _reading(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except PolyakError:
        raise
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Exception as error:  # whatever a damaged or hostile file makes the readers raise
        problem = f"{type(error).__name__}: {error}"
        raise SettingsError(f"{path} is not {what} ({problem:.200}).") from None

"""A hyperparameter file of RL Baselines3 Zoo as a config. No code in it is evaluated."""

import ast
import contextlib
from pathlib import Path
from typing import Any

import yaml

from polyak.core import sb3
from polyak.core.errors import SettingsError, suggest
from polyak.core.settings import describe
from polyak.session import algorithms
from polyak.training.options import Options

_OF_ACTOR_CRITICS = {
    "buffer_size": 1_000_000,
    "learning_starts": 100,
    "batch_size": 256,
    "tau": 0.005,
}
_SAC = _OF_ACTOR_CRITICS | {"learning_rate": 3e-4, "net_arch": [256, 256]}
_TD3 = _OF_ACTOR_CRITICS | {"learning_rate": 1e-3, "net_arch": [400, 300], "noise_std": 0.0}
_DQN = {"buffer_size": 1_000_000, "learning_starts": 100, "batch_size": 32, "learning_rate": 1e-4}
_DQN |= {"tau": 1.0, "train_freq": 4, "target_update_interval": 10_000, "exploration_fraction": 0.1}
_DQN |= {"exploration_final_eps": 0.05, "max_grad_norm": 10, "huber_threshold": 1.0}
DEFAULTS: dict[str, dict[str, Any]] = {"sac": _SAC, "tqc": _SAC, "td3": _TD3, "ddpg": _TD3}
"""SB3's own, which a Zoo file leaves out."""
DEFAULTS["dqn"] = _DQN | {"net_arch": [64, 64]}

_RENAMED = {
    "n_timesteps": "steps",
    "n_envs": "num_envs",
    "n_steps": "n_step",
    "n_critics": "num_critics",
    "n_quantiles": "quantiles",
    "top_quantiles_to_drop_per_net": "dropped_quantiles",
    "policy_delay": "actor_delay",
    "target_policy_noise": "smoothing_std",
    "target_noise_clip": "smoothing_clip",
    "exploration_initial_eps": "epsilon_start",
    "exploration_final_eps": "epsilon_end",
    "n_sampled_goal": "hindsight_goals",
    "goal_selection_strategy": "hindsight",
    "norm_obs": "normalize_observations",
    "norm_reward": "scale_by_return",
}
_NESTED = ("policy_kwargs", "replay_buffer_kwargs", "normalize_kwargs")
_NOT_NEEDED = ("policy", "optimize_memory_usage")


def convert(path: Path, env: str, algorithm: str) -> tuple[dict[str, Any], list[str]]:
    """The settings for one environment, and a line for each that has no counterpart."""
    if algorithm not in DEFAULTS:
        raise SettingsError(
            f"The file's name does not give the algorithm. Add --algorithm, with one of "
            f"{', '.join(DEFAULTS)}."
        )
    given = _entry(path, env)
    try:
        for name in _NESTED:
            given |= _literal(given.pop(name, None) or {})
        settings = _combined(given := DEFAULTS[algorithm] | given, algorithm)
    except (TypeError, ValueError, SyntaxError, LookupError, ArithmeticError) as error:
        raise SettingsError(f"{path} has a value for {env} that cannot be read: {error}") from None
    settings |= {
        _RENAMED.get(name, name): x for name, x in given.items() if name not in _NOT_NEEDED
    }
    known = {**algorithms.settings_of(algorithms.find(algorithm)), **describe(Options)}
    config, left_out = {}, []
    for name, value in settings.items():
        if name in ("wrapper", "env_kwargs"):
            config[name] = value
        elif name not in known:
            left_out.append(f"{name}: {value}.{sb3.setting_hint(name).partition('name.')[2]}")
        else:
            try:
                config[name] = known[name].parse(value, allow_import=False)
            except SettingsError as error:
                left_out.append(str(error))
    return config, left_out


def _entry(path: Path, env: str) -> dict[str, Any]:
    try:
        entries = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise SettingsError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(entries, dict) or not isinstance(entries.get(env), dict):
        names = list(map(str, entries)) if isinstance(entries, dict) else []
        raise SettingsError(f"{path} has no settings for {env}.{suggest(env, names)}")
    return dict(entries[env])


def _combined(given: dict[str, Any], algorithm: str) -> dict[str, Any]:
    """The settings that are more than a new name. What they use is taken out of `given`."""
    steps, envs = int(float(given["n_timesteps"])), int(given.get("n_envs", 1))
    period, updates = given.pop("train_freq", 1), given.pop("gradient_steps", 1)
    count, unit = period if isinstance(period, list) else (period, "step")
    if unit == "episode" and updates != -1:
        given["train_freq"], count = period, updates
    rate = 1.0 if updates == -1 else updates / (count * envs)
    found: dict[str, Any] = {"updates_per_step": rate}

    widths = given.pop("net_arch")
    found |= (
        {"hidden": widths["qf"], "actor_hidden": widths["pi"]}
        if isinstance(widths, dict)
        else {"hidden": widths}
    )
    if activation := given.pop("activation_fn", None):
        found["activation"] = str(activation).rpartition(".")[2]
    if str(given["learning_rate"]).startswith("lin_"):
        given["learning_rate"] = given["learning_rate"].removeprefix("lin_")
        found |= {"decay_steps": steps, "final_rate_fraction": 0.0}
    if interval := given.pop("target_update_interval", None):
        found["target_period"] = max(round(interval * rate), 1) if algorithm == "dqn" else interval
    if fraction := given.pop("exploration_fraction", None):
        found["epsilon_steps"] = max(round(float(fraction) * steps), 1)
    alpha, _, first = str(given.pop("ent_coef", "auto")).partition("_")
    found |= ({} if alpha == "auto" else {"alpha": alpha}) | (
        {"initial_alpha": first} if first else {}
    )
    if given.get("target_entropy") == "auto":
        del given["target_entropy"]
    if noise := given.pop("noise_type", None):
        found["noise"] = "gaussian" if noise == "normal" else noise
    if normalize := _literal(given.pop("normalize", False)):
        chosen = {"norm_obs": True, "norm_reward": True} | (
            normalize if isinstance(normalize, dict) else {}
        )
        given |= chosen | given
    if given.get("replay_buffer_class") == "HerReplayBuffer":
        del given["replay_buffer_class"]
        given.setdefault("goal_selection_strategy", "future")
    if wrappers := given.pop("env_wrapper", None):
        found["wrapper"] = [
            _wrapper(x) for x in (wrappers if isinstance(wrappers, list) else [wrappers])
        ]
    return found


def _wrapper(given: Any) -> Any:
    if isinstance(given, dict):
        return {_wrapper(name): kwargs for name, kwargs in given.items()}
    return ":".join(given.rsplit(".", 1))


def _literal(given: Any) -> Any:
    """The value of text such as `dict(net_arch=[64], activation_fn=nn.ELU)`. Names stay text."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict":
            return {word.arg: value(word.value) for word in node.keywords}
        if isinstance(node, ast.Dict):
            return {value(k): value(x) for k, x in zip(node.keys, node.values, strict=True) if k}
        with contextlib.suppress(ValueError):
            return ast.literal_eval(node)
        return ast.unparse(node)

    return value(ast.parse(given.strip(), mode="eval").body) if isinstance(given, str) else given

"""Environments named by a string: a prefixed or registered id, or a reference to code."""

import dataclasses
import importlib
import re
from types import ModuleType
from typing import Any

import gymnasium

from polyak.core.code import load_module
from polyak.core.errors import EnvError, suggest


def optional(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise EnvError(f"This environment needs {module} ({error}). {_install(extra)}") from None


def _install(extra: str) -> str:
    return f"Install Polyak with its '{extra}' extra: pip install '.[{extra}]' in the checkout."


def is_id(name: str) -> bool:
    """Whether making this environment imports nothing that the name itself chooses."""
    prefix, _, rest = name.partition(":")
    return ":" not in (rest if prefix in _PREFIXES else name)


def make_by_id(name: str, kwargs: dict[str, Any]) -> Any:
    """A new environment, for a name that passes `is_id`."""
    prefix, colon, rest = name.partition(":")
    return _PREFIXES[prefix](rest, kwargs) if colon else _gymnasium(name, kwargs)


def find_code(reference: str) -> Any:
    """What `source:Name` refers to: an attribute of the module, or an id that it registers."""
    source, _, name = reference.rpartition(":")
    module = load_module(source)
    if hasattr(module, name):
        return getattr(module, name)
    if name in gymnasium.registry or not name.isidentifier():
        return lambda **kwargs: _gymnasium(name, kwargs)
    raise EnvError(f"{source} has nothing called {name!r}.{suggest(name, dir(module))}")


def refuse_keyword(error: TypeError, name: str, kwargs: dict[str, Any]) -> None:
    """If `error` is a constructor's complaint about the arguments it got, say so plainly."""
    unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    if (unknown and unknown[1] in kwargs) or (kwargs and "takes no arguments" in str(error)):
        which = unknown[1] if unknown else next(iter(kwargs))
        raise EnvError(f"{name} takes no keyword argument {which!r}.") from None


def _gymnasium(name: str, kwargs: dict[str, Any]) -> gymnasium.Env:
    try:
        return gymnasium.make(name, disable_env_checker=True, **kwargs)
    except gymnasium.error.DependencyNotInstalled as error:
        extra = next((x for x in ("mujoco", "box2d") if x in str(error).lower()), None)
        raise EnvError(f"{name} needs a package. {_install(extra) if extra else error}") from None
    except gymnasium.error.Error:
        if name in gymnasium.registry:
            raise
        hint = suggest(name, gymnasium.registry) or " For your own, write file.py:Name."
        raise EnvError(f"There is no environment {name!r}.{hint}") from None


def _gymnax(name: str, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Keyword arguments go to the environment's parameters, or else to its constructor."""
    gymnax = optional("gymnax", "gymnax")
    if name not in gymnax.registered_envs:
        raise EnvError(f"gymnax has no {name!r}.{suggest(name, gymnax.registered_envs)}")
    env, params = gymnax.make(name)
    fields = {field.name for field in dataclasses.fields(params)}
    if arguments := {key: value for key, value in kwargs.items() if key not in fields}:
        env, params = gymnax.make(name, **arguments)
    return env, dataclasses.replace(params, **{k: v for k, v in kwargs.items() if k in fields})


_PREFIXES = {"gymnax": _gymnax}

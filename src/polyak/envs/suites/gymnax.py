"""gymnax, as `gymnax:CartPole-v1`."""

import dataclasses
from typing import Any

from polyak.core.errors import EnvError, suggest
from polyak.core.extras import optional


def make(name: str, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Keyword arguments go to the environment's parameters, or else to its constructor."""
    gymnax = optional("gymnax", "gymnax")
    if name not in gymnax.registered_envs:
        raise EnvError(f"gymnax has no {name!r}.{suggest(name, gymnax.registered_envs)}")
    env, params = gymnax.make(name)
    fields = {field.name for field in dataclasses.fields(params)}
    if arguments := {key: value for key, value in kwargs.items() if key not in fields}:
        env, params = gymnax.make(name, **arguments)
    return env, dataclasses.replace(params, **{k: v for k, v in kwargs.items() if k in fields})

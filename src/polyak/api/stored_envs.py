"""Environments into a run's record and back, without letting the record choose any code."""

import json
import re
from collections.abc import Mapping
from typing import Any

from polyak.core.errors import EnvError, RunFolderError
from polyak.envs import names
from polyak.envs.source import EnvSource


def to_record(source: EnvSource) -> dict[str, Any]:
    """An id with its arguments, or for the user's code a name and a hash."""
    try:
        kwargs = json.loads(json.dumps(source.kwargs, allow_nan=False))
    except (TypeError, ValueError):
        kwargs = None
    return {
        "name": source.name,
        "is_id": source.is_id,
        "kwargs": kwargs,
        "sha256": source.code_hash,
    }


def can_rebuild(stored: Mapping[str, Any] | None) -> bool:
    """Whether the environment can be made from the record alone, harmlessly.

    An argument that could be a path or a reference to code must come from the user.
    """
    if not stored or stored.get("is_id") is not True or not isinstance(stored.get("kwargs"), dict):
        return False
    return names.is_id(str(stored.get("name"))) and _harmless(stored["kwargs"])


def from_record(
    stored: Mapping[str, Any] | None,
    again: Any,
    kwargs: Mapping[str, Any] | None,
    role: str = "env",
) -> EnvSource:
    """The run's environment, or the one given again. Stored arguments hold unless replaced."""
    stored = stored or {}
    name, kept = stored.get("name"), stored.get("kwargs", {})
    if not isinstance(kept, dict | None):
        raise RunFolderError(f"The run's record of its {role} is damaged.")
    if again is None and not can_rebuild(stored):
        raise EnvError(
            f"This run's {role}{f' ({name})' if name else ''} was your own code or has arguments "
            "that may name files, and a run folder never imports or opens anything. Pass it "
            f"again, as {role}= or --{role.replace('_', '-')}."
        )
    source = EnvSource(name if again is None else again)
    if source.is_instance or _short(source.name) != _short(str(name)):
        kept = {}
    elif kept is None and kwargs is None:
        raise EnvError("This run's env_kwargs could not be stored as JSON. Pass them again.")
    return source.with_kwargs({**(kept or {}), **(kwargs or {})})


def _short(name: str) -> str:
    """A name without its file or module, which may have moved."""
    return name.rpartition(":")[2]


def _harmless(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_harmless, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, str) or re.fullmatch(r"[\w -]*", value) is not None

"""Config files: flat YAML, one key for each setting.

Values are read as text and converted by the declared type of their setting, because YAML's own
guesses make `1e-3` a string and `off` a boolean.
"""

import codecs
from pathlib import Path
from typing import Any

import yaml

from polyak.core.errors import SettingsError
from polyak.session.untyped import plain, typed

LARGEST_BYTES = 2**16
DEEPEST_NESTING = 16

# YAML refuses tabs, and would take the others for part of a name: a no-break space, byte order
# marks, a zero-width space and the end-of-file mark of DOS.
_INVISIBLE = str.maketrans({"\t": "    ", "\xa0": " ", "\ufeff": "", "\u200b": "", "\x1a": ""})


def read_config(path: str) -> dict[str, Any]:
    """The settings in a file, by their names with underscores."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"Cannot read the config file {path}: {error.strerror}.") from None
    if len(data) > LARGEST_BYTES:
        raise SettingsError(f"{path} is larger than a config file may be, {LARGEST_BYTES:,} bytes.")
    text = _decoded(data)
    try:
        _refuse_unfit(text, path)
        root = yaml.compose(text, yaml.BaseLoader)
        if root is None:
            return {}
        if not isinstance(root, yaml.MappingNode):
            raise SettingsError(f"{path} must have one 'setting: value' on each line.")
        settings: dict[str, Any] = {}
        for key, node in root.value:
            name = setting_name(str(key.value))
            if name in settings:
                raise SettingsError(f"{path}, line {key.start_mark.line + 1}: {name} is set twice.")
            value = plain(node, path, is_untyped=name.startswith("env_kwargs") or name == "wrapper")
            settings[name] = typed(value) if name in ("env_kwargs", "wrapper") else value
    except yaml.YAMLError as error:
        problem = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise SettingsError(f"{path} is not valid YAML: {problem}") from None
    return settings


def setting_name(key: str) -> str:
    """The name that a key spells."""
    return key.strip().lower().replace("-", "_")


def _decoded(data: bytes) -> str:
    """The text, whichever editor saved it. What is not Unicode matters only outside comments."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    else:  # without a mark, UTF-16 shows in the zero half of the first character
        encoding = {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(0, 0, 2), "utf-8")
    return data.decode(encoding, "replace").translate(_INVISIBLE)


def _refuse_unfit(text: str, path: str) -> None:
    """Refuse garbled values, and the nesting and aliases that let a small file fill the memory."""
    depth, collections = 0, set()
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.ScalarEvent) and "\ufffd" in event.value:
            raise SettingsError(f"{path}: {event.value!r} cannot be read. Save the file as UTF-8.")
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
            collections.add(event.anchor)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > DEEPEST_NESTING:
            raise SettingsError(f"{path} is nested deeper than {DEEPEST_NESTING} levels.")
        if isinstance(event, yaml.AliasEvent) and event.anchor in collections:
            raise SettingsError(
                f"{path} repeats a list or mapping as *{event.anchor}. Write it out."
            )


def as_env_kwargs(value: Any) -> dict[str, Any]:
    """What a file has under `env_kwargs`, if anything."""
    if not isinstance(value, dict | None):
        raise SettingsError("env_kwargs must have a 'key: value' for each argument, indented.")
    return value or {}

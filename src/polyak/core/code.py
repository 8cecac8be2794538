"""The user's own code, named as `path/to/file.py:Name` or `package.module:Name`."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from polyak.core.errors import SettingsError, suggest

LOADED_FILES: list[ModuleType] = []
"""The modules that were named by their path."""


def load_object(reference: str) -> Any:
    """Import what a reference names. Never call this on text from a run folder."""
    source, _, name = reference.rpartition(":")
    module = load_module(source)
    if not hasattr(module, name):
        raise SettingsError(f"{source} has nothing called {name!r}.{suggest(name, dir(module))}")
    return getattr(module, name)


def load_module(source: str) -> ModuleType:
    """Import a file or a module. Errors inside the user's code keep their traceback."""
    if source.endswith(".py"):
        return _load_file(Path(source).expanduser().resolve())
    if not all(part.isidentifier() for part in source.split(".")):
        raise SettingsError(f"{source!r} is neither a .py file nor the name of a module.")
    _search(Path.cwd())
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if error.name and f"{source}.".startswith(f"{error.name}."):
            raise SettingsError(f"There is no module called {source!r}.") from None
        raise


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise SettingsError(f"There is no file {path}.")
    # Named after its path, so that a file called `random.py` shadows nothing.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        _search(path.parent)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
        LOADED_FILES.append(sys.modules[name])
    return sys.modules[name]


def _search(folder: Path) -> None:
    """Let the user's code import its neighbours, as it could when run as a script."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _definition(code: Any) -> Any:
    return code if inspect.isclass(code) or inspect.isroutine(code) else type(code)


def label(code: Any) -> str:
    """A name for a function, class or instance that is the same in every process."""
    return _definition(code).__name__


def source_hash(code: Any) -> str | None:
    """The SHA-256 of the file that defines `code`, if it has one."""
    try:
        return hashlib.sha256(Path(inspect.getfile(_definition(code))).read_bytes()).hexdigest()
    except (TypeError, OSError):
        return None

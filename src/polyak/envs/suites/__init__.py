"""Collections of environments from optional packages. Each imports its package on first use."""

import importlib
from types import ModuleType

from polyak.core.errors import EnvError


def optional(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise EnvError(f"This environment needs {module} ({error}). {install(extra)}") from None


def install(extra: str) -> str:
    """How to get an extra."""
    return f"Install Polyak with its '{extra}' extra: pip install '.[{extra}]' in the checkout."

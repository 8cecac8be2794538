"""Optional packages. Each is imported on first use, inside the adapter that needs it."""

import importlib
from types import ModuleType

from polyak.core.errors import EnvError, PolyakError


def optional(module: str, extra: str, error: type[PolyakError] = EnvError) -> ModuleType:
    """Import an optional package, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as cause:
        raise error(f"This needs {module} ({cause}). {install(extra)}") from None


def install(extra: str) -> str:
    """How to get an extra."""
    return f"Install Polyak with its '{extra}' extra: pip install '.[{extra}]' in the checkout."

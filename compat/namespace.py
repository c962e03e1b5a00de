"""TFF's nested modules, as namespaces of our own objects."""

from types import ModuleType, SimpleNamespace
from typing import Any


def pick(module: ModuleType, names: str, **more: Any) -> Any:
    """A namespace of the space-separated `names` from `module`, and of `more`."""
    return SimpleNamespace(**{name: getattr(module, name) for name in names.split()}, **more)

"""Federated-learning baseline tasks on TensorFlow and Keras 3.

Subpackages load on first use, and importing changes no process-wide setting: see `configure`.
"""

import importlib
from types import ModuleType

from ._configure import configure

__version__ = "0.1.0"
__all__ = ["configure"]

_SUBPACKAGES = (
    "baselines",
    "compat",
    "datasets",
    "engine",
    "learning",
    "mesh",
    "models",
    "preprocessing",
    "simulation",
    "tasks",
)


def __getattr__(name: str) -> ModuleType:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]

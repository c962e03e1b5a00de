"""Puts off the import of modules that another library imports but seldom uses."""

import contextlib
import importlib
import sys
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any


@contextlib.contextmanager
def postponed(names: Iterable[str]) -> Iterator[None]:
    """Inside, importing one of `names` gives a stand-in, which imports it on first use."""
    sys.modules.update({name: _StandIn(name) for name in names if name not in sys.modules})
    try:
        yield
    finally:
        _withdraw()


class _StandIn(ModuleType):
    """`importlib.util.LazyLoader` will not do: an `import` statement makes it load."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        _withdraw()
        return getattr(importlib.import_module(self.__name__), name)


def _withdraw() -> None:
    for name, module in list(sys.modules.items()):
        if type(module) is _StandIn:
            del sys.modules[name]

"""TFF's nested modules as namespaces of our own objects, and what to say of the names we lack."""

import re
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

_LEFT_OUT = {
    r"federated_\w+|\w*_computation|Computation|CLIENTS|SERVER|templates|types|\w+Type|to_type"
    r"|compose_learning_process|build_\w+_(client_work|finalizer)|\w+_process|\w+Process": (
        "belongs to TFF's computation language, which fedsuite leaves out. Write a "
        "`fedsuite.learning.Algorithm` of plain TensorFlow functions, and run it with "
        "`fedsuite.learning.build_process`"
    ),
    r"backends|framework": (
        "sets up TFF's runtime. fedsuite needs none: pass `devices=` to a builder, and optionally "
        "call `fedsuite.configure()`"
    ),
    r"\w+Factory|\w+_factory|\w+_aggregator": (
        "has no counterpart. Use one of `fedsuite.learning.aggregators`, or make one with its "
        "`wrap` or `stacking`"
    ),
    r"\w*Functional\w*|functional_\w+": "has no counterpart. Use `from_keras_model`",
}


def refusal(name: str) -> AttributeError:
    advice = (text for pattern, text in _LEFT_OUT.items() if re.fullmatch(pattern, name))
    return AttributeError(
        f"TFF's `{name}` {next(advice, 'is not in fedsuite')}. See docs/migration.md."
    )


def refuse(name: str) -> NoReturn:
    """A module's `__getattr__`."""
    raise refusal(name)


class _Namespace(SimpleNamespace):
    __getattr__: Callable[[str], Any] = staticmethod(refuse)


def pick(module: ModuleType, names: str, **more: Any) -> Any:
    """A namespace of the space-separated `names` from `module`, and of `more`."""
    return _Namespace(**{name: getattr(module, name) for name in names.split()}, **more)

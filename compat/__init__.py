"""TensorFlow Federated's paths: `from fedsuite import compat as tff`.

No feature is implemented here: each module lists what TFF keeps under that name. `to_tff` goes the
other way. Modules load on first use, since under real TFF only that one can.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .namespace import refusal

if TYPE_CHECKING:
    from . import aggregators, learning, program, simulation
    from .bridge import to_tff

__all__ = ["aggregators", "learning", "program", "simulation", "to_tff"]


def __getattr__(name: str) -> Any:
    if name == "to_tff":
        return importlib.import_module(f"{__name__}.bridge").to_tff
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise refusal(name)

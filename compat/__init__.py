"""TensorFlow Federated's paths: `from fedsuite import compat as tff`.

Nothing is implemented here. Each module only lists what TFF keeps under that name.
"""

from . import aggregators, learning, program, simulation

__all__ = ["aggregators", "learning", "program", "simulation"]

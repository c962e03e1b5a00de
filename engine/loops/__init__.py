"""Python loops over arrays, compiled by Numba and run as operations of a lane's graph.

They serve kernels where TensorFlow would need many small operations, or several passes over
memory. Nothing in a loop checks an index, so a kernel must give it arrays that fit each other.
"""

from .compiling import helper, inlined, summing
from .functions import exp, sigmoid, tanh
from .operation import available, run
from .products import add_dots, multiply

__all__ = [
    "add_dots",
    "available",
    "exp",
    "helper",
    "inlined",
    "multiply",
    "run",
    "sigmoid",
    "summing",
    "tanh",
]

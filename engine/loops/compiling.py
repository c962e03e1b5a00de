"""Numba's settings, and the machine code that it keeps for later processes."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba import extending
from numba.core.codegen import get_host_cpu_features

_Function = TypeVar("_Function", bound=Callable[..., Any])


def helper(function: _Function) -> _Function:
    """A function that loops call. It is compiled for each set of argument types."""
    return _jit(function)


def inlined(function: _Function) -> _Function:
    """A helper for the inside of a loop that is to be vectorized."""
    return _jit(function, forceinline=True)


def summing(function: _Function) -> _Function:
    """An inlined helper whose sums may be taken in another order, fixed when it is compiled."""
    return _jit(function, "reassoc", forceinline=True)


def _jit(function: Any, *liberties: str, **options: Any) -> Any:
    """A product and a sum may be fused, but infinities and NaNs keep their meaning."""
    options |= {"fastmath": {"contract", *liberties}, "error_model": "numpy"}
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**options)(function)


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """A helper made of LLVM instructions.

    `define(_, *argument types)` gives its signature, and a function that adds the instructions.
    """
    return extending.intrinsic(define)


@functools.cache  # Its code lives as long as the result.
def c_function(function: Any, signature: Any, variant: str = "", **names: Any) -> Any:
    """`function` for calls from C, with the global `names`. `variant` tells those apart on disk."""
    bound = FunctionType(function.__code__, function.__globals__ | names)
    bound.__qualname__ += "_" + hashlib.blake2b(_version() + variant.encode()).hexdigest()[:16]
    compile_it = functools.partial(numba.cfunc, signature, error_model="numpy")
    try:
        return compile_it(cache=True)(bound)
    except (RuntimeError, OSError):  # There is no folder to write to, or no room in it.
        return compile_it()(bound)


@functools.cache
def _version() -> bytes:
    """Numba would miss a change to a helper in another file, and processors would share a file."""
    sources = sorted(Path(__file__).parents[1].glob("*/*.py"))
    return b"".join(path.read_bytes() for path in sources) + get_host_cpu_features().encode()

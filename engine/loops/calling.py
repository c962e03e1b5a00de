"""From TensorFlow's call of the operation to a loop's call with arrays.

The two halves meet in a table with a row for each tensor: its address, then its shape.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiling import c_function, intrinsic

_ROW = 8  # Enough for seven axes.
_POINTER, _INT = types.intp, types.intc
_NUMBERS = types.CPointer(types.int64)
_ENTRY = _INT(_NUMBERS)
_REUSABLE = np.array([1], np.int32)  # The first of the loop's inputs.
_RESOURCE_EXHAUSTED = 8
_NO_MEMORY = np.frombuffer(b"a kernel found no memory for its work\0", np.uint8)
SYMBOLS: list[str] = []


def _from_tensorflow(name: str, result: Any, *arguments: Any) -> Any:
    SYMBOLS.append(name)
    return types.ExternalFunction(name, result(*arguments))


# As in tensorflow/c/kernels.h, tf_tensor.h and tf_status.h.
_num_inputs = _from_tensorflow("TF_NumInputs", _INT, _POINTER)
_num_outputs = _from_tensorflow("TF_NumOutputs", _INT, _POINTER)
_get_input = _from_tensorflow("TF_GetInput", types.void, _POINTER, _INT, _NUMBERS, _POINTER)
_NEW_OUTPUT = _POINTER, _POINTER, _INT, _INT, _POINTER, _INT, _POINTER, _POINTER
_new_output = _from_tensorflow("TF_ForwardInputOrAllocateOutput", _POINTER, *_NEW_OUTPUT)
_fail = _from_tensorflow("TF_OpKernelContext_Failure", types.void, _POINTER, _POINTER)
_address = _from_tensorflow("TF_TensorData", _POINTER, _POINTER)
_rank = _from_tensorflow("TF_NumDims", _INT, _POINTER)
_size = _from_tensorflow("TF_Dim", types.int64, _POINTER, _INT)
_release = _from_tensorflow("TF_DeleteTensor", types.void, _POINTER)
_new_status = _from_tensorflow("TF_NewStatus", _POINTER)
_set_status = _from_tensorflow("TF_SetStatus", types.void, _POINTER, _INT, _POINTER)
_delete_status = _from_tensorflow("TF_DeleteStatus", types.void, _POINTER)


def compute() -> int:
    """The address of the operation's kernel."""
    return c_function(_compute, types.void(_POINTER, _POINTER)).address


def _compute(_: int, context: int) -> None:
    """The inputs are a header (the loop's entry, and `reuse`), the loop's own, and the shapes."""
    count, status = _num_inputs(context), _new_status()
    first_shape, done = count - _num_outputs(context), True
    table, slot = _on_stack(count * _ROW), _on_stack(1)
    entry = reuse = 0
    for index in range(count):
        _get_input(context, index, slot, status)
        tensor = slot[0]
        if index == 0:
            entry, reuse = _read(_address(tensor), 0), _read(_address(tensor), 1)
        elif index >= first_shape:
            output, sizes, rank = index - first_shape, _address(tensor), _size(tensor, 0)
            _release(tensor)
            reusable, how_many = _REUSABLE.ctypes.data, reuse if output == 0 else 0
            tensor = _new_output(context, reusable, how_many, output, sizes, rank, 0, status)
            if not tensor:
                done = False
                break
        table[index * _ROW] = _address(tensor)
        for axis in range(_rank(tensor)):
            table[index * _ROW + 1 + axis] = _size(tensor, axis)
        _release(tensor)  # The context keeps it alive.
    if not (done and _call(entry, table)):
        _set_status(status, _RESOURCE_EXHAUSTED, _NO_MEMORY.ctypes.data)
        _fail(context, status)
    _delete_status(status)


@intrinsic
def _on_stack(_: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.alloca(ir.IntType(64), arguments[0])

    return _NUMBERS(types.intp), generate


@intrinsic
def _read(_: Any, address: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        numbers = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        return builder.load(builder.gep(numbers, [arguments[1]]))

    return types.int64(_POINTER, types.intp), generate


@intrinsic
def _call(_: Any, entry: Any, table: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(_INT), [arguments[1].type])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return _INT(_POINTER, _NUMBERS), generate


@functools.cache
def entry_of(loop: Any, kinds: Sequence[tuple[str, int]]) -> int:
    """The address of a function that calls `loop` on a table of arrays, each a (dtype, rank)."""
    arrays = types.Tuple([types.Array(getattr(types, dtype), rank, "C") for dtype, rank in kinds])

    @intrinsic
    def arrays_in(_: Any, table: Any) -> Any:
        return arrays(_NUMBERS), _generate_arrays

    variant = f"{loop.__module__}.{loop.__name__}{kinds}"
    return c_function(_enter, _ENTRY, variant, _loop=loop, _arrays_in=arrays_in).address


_loop: Any = None  # Each entry has its own.
_arrays_in: Any = None


def _enter(table: Any) -> int:
    """Numba returns 0 instead if the loop raises an error."""
    _loop(*_arrays_in(table))
    return 1


def _generate_arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table, arrays = arguments[0], []
    for index, kind in enumerate(signature.return_type, 1):
        places = range(index * _ROW, index * _ROW + 1 + kind.ndim)
        address, *shape = (builder.load(builder.gep(table, [cgutils.intp_t(at)])) for at in places)
        strides = [cgutils.intp_t(kind.dtype.bitwidth // 8)]
        for size in reversed(shape):
            strides.insert(0, builder.mul(strides[0], size))
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(address, array.data.type)
        context.populate_array(
            array, data=data, shape=shape, strides=strides[1:], itemsize=strides[-1], meminfo=None
        )
        arrays.append(array._getvalue())
    return context.make_tuple(builder, signature.return_type, arrays)

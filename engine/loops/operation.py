"""The TensorFlow operation that runs a loop, added through TensorFlow's C interface for plug-ins.

Unlike `tf.numpy_function` it never takes the interpreter lock, so lanes do not wait for each other.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from llvmlite import binding
from numba.core import config
from tensorflow.python.framework import op_def_library, op_def_registry

from . import calling, products

_NAME = "FedsuiteLoop"
_PARTS = {
    "Attr": ["types: list(type)", "N: int >= 1"],
    "Input": ["header: int64", "inputs: types", "shapes: N * int64"],
    "Output": ["outputs: N * float"],
}
_LIBRARY = max(Path(tf.sysconfig.get_lib()).glob("libtensorflow_framework.*"), default=None)
_registering = threading.Lock()


def available() -> bool:
    """False on Windows, whose TensorFlow has no such library, and with Numba turned off."""
    return _LIBRARY is not None and not vars(config)["DISABLE_JIT"]


def run(
    loop: Callable[..., None], inputs: Sequence[Any], *shapes: Sequence[Any], reuse: bool = False
) -> list[Any]:
    """While tracing: a float32 tensor of each of `shapes`, filled by `loop(*inputs, *outputs)`.

    `loop` is a `helper` that leaves its inputs as they are. With `reuse`, the first output takes
    the memory of the first input if nothing else still needs that.
    """
    with _registering:
        if op_def_registry.get(_NAME) is None:
            _register()
    # Nothing else holds a tensor to the shape it was traced with, and a loop would read past it.
    inputs = [
        tf.ensure_shape(each, each.shape) if tf.is_tensor(each) else tf.constant(each)
        for each in inputs
    ]
    kinds = [(each.dtype.name, each.shape.rank) for each in inputs]
    kinds += [("float32", len(shape)) for shape in shapes]
    *_, outputs = op_def_library._apply_op_helper(
        _NAME,
        name=loop.__name__.strip("_"),
        header=tf.constant([calling.entry_of(loop, tuple(kinds)), reuse], tf.int64),
        inputs=inputs,
        shapes=[_as_tensor(shape) for shape in shapes],
    )
    for output, shape in zip(outputs, shapes, strict=True):
        output.set_shape([None if tf.is_tensor(size) else size for size in shape])
    return list(outputs)


def _as_tensor(shape: Sequence[Any]) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(list(shape)), tf.int64)


def _register() -> None:
    library = ctypes.CDLL(str(_LIBRARY))

    def address(name: str) -> Any:
        return ctypes.cast(library[name], ctypes.c_void_p).value

    def call(name: str, *arguments: Any) -> Any:
        function = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
        return function(address(name))(*arguments)

    products.link()
    for name in calling.SYMBOLS:
        binding.add_symbol(name, address(name))
    status, name = call("TF_NewStatus"), _NAME.encode()
    definition = call("TF_NewOpDefinitionBuilder", name)
    for part, specs in _PARTS.items():
        for spec in specs:
            call(f"TF_OpDefinitionBuilderAdd{part}", definition, spec.encode())
    any_shape = address("TF_ShapeInferenceContextSetUnknownShape")
    call("TF_OpDefinitionBuilderSetShapeInferenceFunction", definition, any_shape)
    call("TF_RegisterOpDefinition", definition, status)
    kernel = call("TF_NewKernelBuilder", name, b"CPU", None, calling.compute(), None)
    call("TF_RegisterKernelBuilder", name, kernel, status)
    call("TF_DeleteStatus", status)

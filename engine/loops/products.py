"""Matrix products of a few rows, for use inside compiled loops.

A library first repacks the large operand, which for a few rows takes as long as the product. These
read it as it lies, in tiles of 4 by 3 that stay in a processor's 16 vector registers.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .strip import MOST_ROWS, multiply_strip
from .compiling import c_function, inlined, summing

_ZERO = np.float32(0)
_MULTIPLY = "fedsuite_multiply"


@intrinsic
def multiply(_: Any, out: Any, a: Any, b: Any, add: Any) -> Any:
    """`out = a @ b`, or `+=` if `add`. The entries of a row of `out` or `b` lie side by side."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        numbers = []
        for kind, value in zip(signature.args[:3], arguments[:3], strict=True):
            array = context.make_array(kind)(context, builder, value)
            numbers.append(builder.ptrtoint(array.data, cgutils.intp_t))
            numbers += [*cgutils.unpack_tuple(builder, array.strides), *cgutils.unpack_tuple(builder, array.shape)]
        if isinstance(add, types.Array):
            addend = builder.ptrtoint(context.make_array(add)(context, builder, arguments[3]).data, cgutils.intp_t)
        else:
            addend = builder.select(arguments[3], numbers[0], cgutils.intp_t(0))
        table = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, [*numbers, addend]))
        pointer = builder.bitcast(table, cgutils.intp_t.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _MULTIPLY), [pointer])

    return types.void(out, a, b, types.unliteral(add)), generate


def _multiply(table: Any) -> None:
    """`table` has the address, strides and shape of `out`, `a` and `b`, and then `add`."""
    out, out_step, rows, columns = table[0], table[1], table[3], table[4]
    a, a_step, a_across, depth = table[5], table[6], table[7], table[9]
    b, b_step, addend = table[10], table[11], table[15]
    height = rows
    if rows > MOST_ROWS:
        height = -(-rows // -(-rows // MOST_ROWS))
    # Rows of `b` read at a time. With a single strip none is in the cache, and few streams are best.
    block = 32 if rows > height else 8
    for k in range(0, max(1, depth), block):
        for row in range(0, rows, max(1, height)):
            multiply_strip(
                (out + row * out_step, out_step),
                (a + row * a_step + k * a_across, a_step, a_across),
                (b + k * b_step, b_step),
                (min(height, rows - row), min(block, depth - k), columns),
                out + row * out_step if k else addend and addend + row * out_step,
            )


def link() -> None:
    """Loops call one copy of the product by name. As a helper it would be compiled into each."""
    binding.add_symbol(_MULTIPLY, c_function(_multiply, types.void(types.CPointer(types.intp))).address)


@summing
def add_dots(out: Any, a: Any, b: Any) -> None:
    """`out += a @ b.T`."""
    for column in range(0, len(b), 3):
        b0, b1, b2 = _row(b, column), _row(b, column + 1), _row(b, column + 2)
        for row in range(0, len(a), 4):
            a0, a1, a2, a3 = _row(a, row), _row(a, row + 1), _row(a, row + 2), _row(a, row + 3)
            s0 = s1 = s2 = s3 = (_ZERO, _ZERO, _ZERO)
            for k in range(a.shape[1]):
                three = b0[k], b1[k], b2[k]
                s0, s1 = _plus_multiple(s0, a0[k], three), _plus_multiple(s1, a1[k], three)
                s2, s3 = _plus_multiple(s2, a2[k], three), _plus_multiple(s3, a3[k], three)
            for i in range(min(4, len(a) - row)):
                for j in range(min(3, len(b) - column)):
                    out[row + i, column + j] += (s0, s1, s2, s3)[i][j]


@summing
def _plus_multiple(sums: Any, factor: Any, three: Any) -> tuple[Any, Any, Any]:
    return sums[0] + factor * three[0], sums[1] + factor * three[1], sums[2] + factor * three[2]


@inlined
def _row(matrix: Any, index: int) -> Any:
    """A tile that overhangs the matrix repeats its last row."""
    return matrix[min(index, len(matrix) - 1)]

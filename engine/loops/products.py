"""Matrix products for use inside loops, where one side has few rows or few terms.

A library first repacks its operands, which then takes as long as the product. These read them as
they lie.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from .compiling import c_function, inlined, intrinsic, summing
from .strip import MOST_ROWS, multiply_strip

_ZERO = np.float32(0)
_SYMBOL = "fedsuite_multiply"


def link() -> None:
    """Loops call one copy of the product by name. As a helper it would be compiled into each."""
    function = c_function(_multiply, types.void(types.CPointer(types.intp)))
    binding.add_symbol(_SYMBOL, function.address)


@intrinsic
def multiply(_: Any, out: Any, a: Any, b: Any, addend: Any) -> Any:
    """`out = addend + a @ b`. An `addend` of True is `out` itself, and one of False is nothing.

    `a` may have more rows and `b` more of both than are needed. The entries of a row must lie
    side by side, except in `a`, and an `addend` that is an array must be laid out like `out`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def described(index: int) -> list[Any]:
            array = context.make_array(signature.args[index])(context, builder, arguments[index])
            strides, shape = (
                cgutils.unpack_tuple(builder, t) for t in (array.strides, array.shape)
            )
            return [builder.ptrtoint(array.data, cgutils.intp_t), *strides, *shape]

        numbers = [*described(0), *described(1), *described(2)]
        if isinstance(addend, types.Array):
            numbers.append(described(3)[0])
        else:
            numbers.append(builder.select(arguments[3], numbers[0], cgutils.intp_t(0)))
        table = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, numbers))
        pointer = builder.bitcast(table, cgutils.intp_t.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _SYMBOL), [pointer])

    return types.void(out, a, b, types.unliteral(addend)), generate


def _multiply(table: Any) -> None:
    """`table` has the address, strides and shape of `out`, `a` and `b`; then the addend's."""
    out, out_step, rows, columns = table[0], table[1], table[3], table[4]
    a, a_step, a_across, depth = table[5], table[6], table[7], table[9]
    b, b_step, addend = table[10], table[11], table[15]
    # With a single strip no row of `b` is in the cache yet, and it is best to read few at a time.
    height, block = MOST_ROWS, 8
    if rows > MOST_ROWS:
        strips = -(-rows // MOST_ROWS)
        height, block = -(-rows // strips), 32
    for k in range(0, max(1, depth), block):
        for row in range(0, rows, height):
            multiply_strip(
                (out + row * out_step, out_step),
                (a + row * a_step + k * a_across, a_step, a_across),
                (b + k * b_step, b_step),
                (min(height, rows - row), min(block, depth - k), columns),
                addend + row * out_step if addend else 0,
            )
        addend = out


@summing
def add_dots(out: Any, a: Any, b: Any) -> None:
    """`out += a @ b.T`, in tiles of 4 by 3 sums, which fit in the registers."""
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

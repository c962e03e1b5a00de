"""The inside of a matrix product, in vectors. Numba alone would not keep the sums in registers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from .compiling import intrinsic

# Twelve vectors of sums, two of `b` and one of `a` fit in a processor's 16 registers.
MOST_ROWS = 6
_WIDTHS = (32 if "+avx512f" in get_host_cpu_features() else 16, 8, 2, 1)
_FLOAT_BYTES = 4
_LINE = 16  # Floats in a cache line.
_number = cgutils.intp_t


class _Matrix(NamedTuple):
    address: Any
    row_bytes: Any
    column_bytes: Any = _number(_FLOAT_BYTES)

    def pointer(self, builder: Any, row: Any, column: Any, kind: Any) -> Any:
        offset = builder.add(
            builder.mul(row, self.row_bytes), builder.mul(column, self.column_bytes)
        )
        start = builder.inttoptr(self.address, cgutils.voidptr_t)
        return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

    def load(self, builder: Any, row: Any, column: Any, kind: Any) -> Any:
        return builder.load(self.pointer(builder, row, column, kind), align=_FLOAT_BYTES)

    def prefetch(self, builder: Any, row: Any, column: Any, width: int) -> None:
        """Asks for entries further along the row: the processor follows only a few rows itself."""
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        ask = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(width // _LINE):
            ahead = builder.add(column, _number((4 + line) * _LINE))
            for_reading = map(cgutils.int32_t, (0, 2, 1))
            builder.call(ask, [self.pointer(builder, row, ahead, cgutils.int8_t), *for_reading])


@intrinsic
def multiply_strip(_: Any, out: Any, a: Any, b: Any, sizes: Any, addend: Any) -> Any:
    """`out = addend + a @ b`, for `sizes` of (1 to `MOST_ROWS` rows, depth, columns).

    A matrix is the tuple of its address and the bytes between rows, and for `a` between columns.
    `addend` is the address of one that is laid out like `out`, or 0.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        *matrices, (rows, depth, columns) = (
            cgutils.unpack_tuple(builder, t) for t in arguments[:4]
        )
        matrices = [_Matrix(*each) for each in matrices]
        for height in range(1, MOST_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", rows, _number(height))):
                start = _number(0)
                for width in _WIDTHS:
                    stop = builder.sub(columns, builder.urem(columns, _number(width)))
                    with cgutils.for_range_slice(builder, start, stop, _number(width)) as (at, _):
                        _tile(builder, matrices, arguments[4], (height, depth, width), at)
                    start = stop

    return types.void(out, a, b, sizes, addend), generate


def _tile(builder: Any, matrices: Sequence[_Matrix], addend: Any, sizes: Any, column: Any) -> None:
    (out, a, b), (height, depth, width) = matrices, sizes
    vector, single = (ir.VectorType(ir.FloatType(), each) for each in (width, 1))
    all_the_first = ir.VectorType(cgutils.int32_t, width)(None)
    sums = [
        (_number(row), cgutils.alloca_once(builder, vector, zfill=True)) for row in range(height)
    ]
    with cgutils.for_range(builder, depth) as loop:
        entries = b.load(builder, loop.index, column, vector)
        b.prefetch(builder, loop.index, column, width)
        for row, total in sums:
            factor = a.load(builder, row, loop.index, single)
            factors = builder.shuffle_vector(factor, factor, all_the_first)
            term = builder.fmul(factors, entries, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
    # Last, so that small terms are not each rounded to the addend's precision.
    with builder.if_then(builder.icmp_signed("!=", addend, _number(0))):
        for row, total in sums:
            old = out._replace(address=addend).load(builder, row, column, vector)
            builder.store(builder.fadd(builder.load(total), old), total)
    for row, total in sums:
        target = out.pointer(builder, row, column, vector)
        builder.store(builder.load(total), target, align=_FLOAT_BYTES)

"""An LSTM's recurrence over packed tokens, forwards and backwards.

Step `t` has the next `sizes[t]` tokens, which continue the first rows of the step before. A row of
`gates` may end in spare columns.
"""

from typing import Any

import numpy as np

from ..loops import add_dots, helper, inlined, multiply, sigmoid, tanh

_ONE = np.float32(1)


@helper
def forward(projected: Any, kernel: Any, bias: Any, sizes: Any, h: Any, c: Any, gates: Any) -> None:
    """Row 0 of `h` and `c` is the first state, and row `token + 1` that after a token."""
    h[0], c[0] = 0, 0
    start = old_start = 0
    for size in sizes:
        for token in range(start, start + size):
            for column in range(len(bias)):
                gates[token, column] = projected[token, column] + bias[column]
        if start:
            multiply(gates[start : start + size], h[old_start : old_start + size], kernel, True)
        for row in range(size):
            old_c = c[old_start + row if start else 0]
            _advance(gates[start + row], old_c, c[start + row + 1], h[start + row + 1])
        start, old_start = start + size, start + 1


@inlined
def _advance(gates: Any, old_c: Any, c: Any, h: Any) -> None:
    """Leaves `gates` activated."""
    i, f, g, o = _quarters(gates, len(c))
    for gate in (i, f, o):
        for unit in range(len(h)):
            gate[unit] = sigmoid(gate[unit])
    for unit in range(len(h)):
        g[unit] = tanh(g[unit])
    for unit in range(len(h)):
        c[unit] = f[unit] * old_c[unit] + i[unit] * g[unit]
        h[unit] = o[unit] * tanh(c[unit])


@helper
def backward(d_outputs: Any, kernel: Any, sizes: Any, c: Any, gates: Any, d_gates: Any) -> None:
    """Fills `d_gates`, the gradient before the activations."""
    dh, dc = np.zeros_like(c[: sizes[0]]), np.zeros_like(c[: sizes[0]])
    start = len(gates)
    for step in range(len(sizes) - 1, -1, -1):
        size = sizes[step]
        start -= size
        for row in range(size):
            token = start + row
            old_c = c[token + 1 - sizes[step - 1] if step else 0]
            for unit in range(len(old_c)):
                dh[row, unit] += d_outputs[token + 1, unit]
            _retreat(gates[token], old_c, c[token + 1], dh[row], dc[row], d_gates[token])
        if step:
            dh[:size] = 0
            add_dots(dh, d_gates[start : start + size], kernel)


@inlined
def _retreat(gates: Any, old_c: Any, c: Any, dh: Any, dc: Any, d_gates: Any) -> None:
    """Leaves `dc` as the gradient of `old_c`."""
    (i, f, g, o), (di, df, dg, do) = _quarters(gates, len(c)), _quarters(d_gates, len(c))
    d_gates[4 * len(c) :] = 0
    for unit in range(len(c)):
        tanh_c, through = tanh(c[unit]), dh[unit] * o[unit]
        do[unit] = through * tanh_c * (_ONE - o[unit])
        dc[unit] += through * (_ONE - tanh_c * tanh_c)
    for unit in range(len(c)):
        through = dc[unit] * i[unit]
        di[unit] = through * g[unit] * (_ONE - i[unit])
        dg[unit] = through * (_ONE - g[unit] * g[unit])
    for unit in range(len(c)):
        dc[unit] *= f[unit]
        df[unit] = dc[unit] * old_c[unit] * (_ONE - f[unit])


@inlined
def _quarters(gates: Any, units: int) -> tuple[Any, Any, Any, Any]:
    """Keras's order: input, forget, candidate, output."""
    return gates, gates[units:], gates[2 * units :], gates[3 * units :]

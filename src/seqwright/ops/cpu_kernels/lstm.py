"""These kernels run the recurrence of one LSTM direction, forwards and backwards, for a range of examples.

Examples are sorted from the longest down, and only real steps have rows: those of one time step are adjacent.
`steps` is (time, 2), in the order of reading: each step's first row, and how many examples have that step.
The hidden size is a whole number of vectors. `peepholes` is (3, hidden), for the gates i, f and o, or has no rows.
"""

from seqwright.ops.cpu_kernels.matmul import add_product
from seqwright.ops.cpu_kernels.simd import (
    FLOAT_LANES,
    Floats,
    Integers,
    Vector,
    expm1,
    floats,
    if_less,
    load,
    maximum,
    minimum,
    sigmoid,
    softplus,
    store,
    tanh,
)
from seqwright.ops.jit import inline, kernel

_TANH, _RELU, _SIGMOID, _SOFTSIGN, _SOFTPLUS, _HARD_SIGMOID, _ELU, _IDENTITY = range(8)
ACTIVATION_CODES = {
    "tanh": _TANH,
    "relu": _RELU,
    "sigmoid": _SIGMOID,
    "softsign": _SOFTSIGN,
    "softplus": _SOFTPLUS,
    "hard_sigmoid": _HARD_SIGMOID,
    "elu": _ELU,
    "identity": _IDENTITY,
}


@inline
def _activate(code: int, x: Vector) -> Vector:
    if code == _TANH:
        return tanh(x)
    if code == _RELU:
        return maximum(x, 0.0)
    if code == _SIGMOID:
        return sigmoid(x)
    if code == _SOFTSIGN:
        return x / (1.0 + abs(x))
    if code == _SOFTPLUS:
        return softplus(x)
    if code == _HARD_SIGMOID:
        return minimum(maximum(0.2 * x + 0.5, 0.0), 1.0)
    if code == _ELU:
        return if_less(0.0, x, x, expm1(minimum(x, 0.0)))
    return x


@inline
def _slope(code: int, y: Vector) -> Vector:
    """Return an activation's derivative, from its value."""
    if code == _TANH:
        return 1.0 - y * y
    if code == _RELU:
        return if_less(0.0, y, 1.0, 0.0)
    if code == _SIGMOID:
        return y * (1.0 - y)
    if code == _SOFTSIGN:
        return (1.0 - abs(y)) * (1.0 - abs(y))
    if code == _SOFTPLUS:
        return -expm1(-y)
    if code == _HARD_SIGMOID:
        return if_less(0.0, y * (1.0 - y), 0.2, 0.0)
    if code == _ELU:
        return if_less(0.0, y, 1.0, y + 1.0)
    return floats(1.0)


@kernel("the LSTM")
def forward(
    steps: Integers,
    cell: tuple[int, int, float],
    panels: Floats,
    peepholes: Floats,
    gates: Floats,
    trace: Floats,
    outputs: Floats,
    h: Floats,
    c: Floats,
    start: int,
    stop: int,
) -> None:
    """Advance `h` and `c` (batch, hidden) from the initial to the final state, and fill `outputs` (rows, hidden).

    `cell` holds the two activations' codes and the clip. `gates` (rows, 4 * hidden) comes with the input's part, and
    leaves with the gates' values. `trace` (3, rows, hidden) gets the old h, the old c and the activated new c.
    """
    cell_code, output_code, clip = cell
    size = h.shape[1]
    peeping = size if len(peepholes) else 0  # units
    for step in range(len(steps)):
        base, end = steps[step, 0], min(stop, steps[step, 1])
        add_product(gates[base + start : base + end], h[start:end], panels)
        for example in range(start, end):
            row = base + example
            for j in range(0, peeping, FLOAT_LANES):
                for gate in range(2):
                    at = (row, gate * size + j)
                    store(gates, at, load(gates, at) + load(peepholes, (gate, j)) * load(c, (example, j)))
            # Short loops, unlike one long chain of dependent operations, let the CPU overlap their iterations.
            for j in range(0, 4 * size - peeping, FLOAT_LANES):
                code = cell_code if 2 * size <= j < 3 * size else _SIGMOID
                store(gates, (row, j), _activate(code, load(gates, (row, j))))
            for j in range(0, size, FLOAT_LANES):
                i, f, g = load(gates, (row, j)), load(gates, (row, size + j)), load(gates, (row, 2 * size + j))
                old_c = load(c, (example, j))
                store(c, (example, j), minimum(maximum(f * old_c + i * g, -clip), clip))
                store(trace, (0, row, j), load(h, (example, j)))
                store(trace, (1, row, j), old_c)
            for j in range(0, peeping, FLOAT_LANES):  # the output gate sees the new cell
                at = (row, 3 * size + j)
                store(gates, at, sigmoid(load(gates, at) + load(peepholes, (2, j)) * load(c, (example, j))))
            for j in range(0, size, FLOAT_LANES):
                activated = _activate(output_code, load(c, (example, j)))
                new_h = load(gates, (row, 3 * size + j)) * activated
                store(trace, (2, row, j), activated)
                store(h, (example, j), new_h)
                store(outputs, (row, j), new_h)


@inline
def _flushed(grad: Vector) -> Vector:
    """Return `grad` with its tiniest values as zeros.

    Gradients fade over long sequences, and subnormal numbers would slow every product they enter.
    """
    return if_less(abs(grad), 1e-30, 0.0, grad)


@kernel("the gradient of the LSTM")
def backward(
    steps: Integers,
    cell: tuple[int, int, float],
    panels: Floats,
    peepholes: Floats,
    gates: Floats,
    trace: Floats,
    grad_outputs: Floats,
    grad_gates: Floats,
    grad_h: Floats,
    grad_c: Floats,
    start: int,
    stop: int,
) -> None:
    """Take `grad_h` and `grad_c` back from the final to the initial state, and fill `grad_gates` on the way."""
    cell_code, output_code, clip = cell
    size = grad_h.shape[1]
    for step in range(len(steps) - 1, -1, -1):
        base, end = steps[step, 0], min(stop, steps[step, 1])
        for example in range(start, end):
            row = base + example
            for j in range(0, size, FLOAT_LANES):
                i, f = load(gates, (row, j)), load(gates, (row, size + j))
                g, o = load(gates, (row, 2 * size + j)), load(gates, (row, 3 * size + j))
                old_c, activated = load(trace, (1, row, j)), load(trace, (2, row, j))
                dh = _flushed(load(grad_h, (example, j)) + load(grad_outputs, (row, j)))
                dc = _flushed(load(grad_c, (example, j)) + dh * o * _slope(output_code, activated))
                do = dh * activated * o * (1.0 - o)
                if len(peepholes):
                    dc = dc + do * load(peepholes, (2, j))
                dc = if_less(clip, abs(f * old_c + i * g), 0.0, dc)
                di, df, d_old_c = dc * g * i * (1.0 - i), dc * old_c * f * (1.0 - f), dc * f
                if len(peepholes):
                    d_old_c = d_old_c + di * load(peepholes, (0, j)) + df * load(peepholes, (1, j))
                store(grad_gates, (row, j), di)
                store(grad_gates, (row, size + j), df)
                store(grad_gates, (row, 2 * size + j), dc * i * _slope(cell_code, g))
                store(grad_gates, (row, 3 * size + j), do)
                store(grad_c, (example, j), d_old_c)
                store(grad_h, (example, j), 0.0)
        add_product(grad_h[start:end], grad_gates[base + start : base + end], panels)

"""Solve a symmetric positive definite system with a 5×5 stencil, on a flattened float32 block.

`bands[b, i]` couples pixel i with the b-th pixel after it in the stencil. The solver sorts the
pixels into nine colors by row and column modulo 3. Pixels of one color are not coupled, so a
Gauss-Seidel sweep vectorizes.
"""

from itertools import product

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.compiled import compile_kernel
from srf_studio.fields.exponential import Single

BAND_COUNT = 13
"""The diagonal, and the 12 later pixels of the stencil."""
_COLOR_COUNT = 9


def _list_couplings(is_upper: bool) -> Array:
    """Return the terms of one triangle of the matrix in sweep order, in groups of four.

    A term is (color, signed band, the neighbor's color, its row step, its column step). Band 0
    pads a color's last group.
    """
    terms = []
    for color in sorted(range(_COLOR_COUNT), reverse=is_upper):
        for row_offset, column_offset in product(range(-2, 3), repeat=2):
            row_step, row = divmod(color // 3 + row_offset, 3)
            column_step, column = divmod(color % 3 + column_offset, 3)
            band, neighbor = 5 * row_offset + column_offset, 3 * row + column
            if band and (neighbor > color) == is_upper:
                terms.append((color, band, neighbor, row_step, column_step))
        while len(terms) % 4:
            terms.append((color, 0, *terms[-1][2:]))
    return np.reshape(terms, (-1, 4, 5))


_LOWER_TERMS, _UPPER_TERMS = _list_couplings(False), _list_couplings(True)


@compile_kernel
def _align_length(length: int) -> int:
    """Round `length` up to whole vectors."""
    return (length + 7) // 8 * 8


@compile_kernel
def solve_banded_system(
    bands: Array, width: int, free: Array, right_hand_side: Array, iterations: int
) -> Array:
    """Return A⁻¹·right_hand_side on the `free` pixels. Overwrites `bands`.

    No pixel within two pixels of the block's edge may be free.
    """
    scale = np.empty(free.size, Single)
    for i in range(free.size):
        scale[i] = Single(1) / np.sqrt(bands[0, i]) if free[i] & (bands[0, i] > 0) else Single(0)
    color_width = (width + 2) // 3
    color_size = _align_length((free.size // width + 2) // 3 * color_width)
    gap = _align_length(color_width + 1)
    # The gaps around each color hold the corner pixel, whose entries are all zero.
    order = np.zeros(_COLOR_COUNT * (color_size + gap) + gap, np.uint32)
    for color in range(_COLOR_COUNT):
        for row in range((free.size // width - color // 3 + 2) // 3):
            indices = order[gap + color * (color_size + gap) + row * color_width :]
            for column in range((width - color % 3 + 2) // 3):
                indices[column] = (3 * row + color // 3) * width + 3 * column + color % 3
    entries, residual = np.empty((BAND_COUNT, order.size), Single), np.empty(order.size, Single)
    for i in range(order.size):
        entries[0, i], residual[i] = 0, right_hand_side[order[i]] * scale[order[i]]
    for band in range(1, BAND_COUNT):
        scaled, other = bands[band], scale[(band + 2) // 5 * width + (band + 2) % 5 - 2 :]
        for i in range(other.size):
            scaled[i] *= scale[i] * other[i]
        for i in range(order.size):
            entries[band, i] = scaled[order[i]]
    solution = _run_conjugate_gradients(entries, residual, color_width, color_size, iterations)
    for i in range(order.size):
        scale[order[i]] *= solution[i]
    return scale


@compile_kernel
def _run_conjugate_gradients(
    entries: Array, residual: Array, color_width: int, color_size: int, iterations: int
) -> Array:
    """Solve with the matrix I + L + Lᵀ. Overwrites `residual`, which is the right-hand side.

    The iteration runs on (I + L)⁻¹ (I + L + Lᵀ) (I + Lᵀ)⁻¹. That is symmetric Gauss-Seidel
    preconditioning, for the cost of one matrix product (Eisenstat 1981).
    """
    size = residual.size
    direction, update = np.empty(size, Single), np.empty(size, Single)
    response, solution = np.empty(size, Single), np.zeros(size, Single)
    _substitute_colors(entries, _LOWER_TERMS, color_width, color_size, residual)
    norm = Single(0)
    for i in range(size):
        direction[i] = update[i] = residual[i]
        norm += residual[i] * residual[i]
    tolerance = norm * Single(1e-12)
    for _ in range(iterations):
        _substitute_colors(entries, _UPPER_TERMS, color_width, color_size, update)
        for i in range(size):
            response[i] = direction[i] - update[i]
        _substitute_colors(entries, _LOWER_TERMS, color_width, color_size, response)
        curvature = Single(0)
        for i in range(size):
            curvature += direction[i] * (response[i] + update[i])
        if not (norm > tolerance and curvature > 0):
            break
        step, previous_norm, norm = norm / curvature, norm, Single(0)
        for i in range(size):
            residual[i] -= step * (response[i] + update[i])
            norm += residual[i] * residual[i]
        beta = norm / previous_norm
        for i in range(size):
            solution[i] += step * update[i]
            direction[i] = update[i] = residual[i] + beta * direction[i]
    return solution


@compile_kernel
def _substitute_colors(
    entries: Array, terms: Array, color_width: int, color_size: int, values: Array
) -> None:
    """Multiply `values` in place by the inverse of the unit triangular matrix of `terms`."""
    gap, offsets = _align_length(color_width + 1), np.empty((4, 3), np.int64)
    for group in terms:
        start = gap + group[0, 0] * (color_size + gap)
        for k in range(4):
            band = group[k, 1]
            source = (
                gap + group[k, 2] * (color_size + gap) + group[k, 3] * color_width + group[k, 4]
            )
            # Of two coupled pixels, the earlier one in the block holds the entry.
            offsets[k, 0], offsets[k, 1] = abs(band), source if band < 0 else start
            offsets[k, 2] = source
        a, b = entries[offsets[0, 0], offsets[0, 1] :], entries[offsets[1, 0], offsets[1, 1] :]
        c, d = entries[offsets[2, 0], offsets[2, 1] :], entries[offsets[3, 0], offsets[3, 1] :]
        s, t = values[offsets[0, 2] :], values[offsets[1, 2] :]
        u, v, target = values[offsets[2, 2] :], values[offsets[3, 2] :], values[start:]
        for i in range(color_size):
            target[i] -= a[i] * s[i] + b[i] * t[i] + c[i] * u[i] + d[i] * v[i]

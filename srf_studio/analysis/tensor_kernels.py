"""Compiled structure tensor kernels, in a separate module so the window starts without Numba."""

import numpy as np

from srf_studio.analysis.tensor import DERIVATIVE_TAPS, SMOOTHING_TAPS
from srf_studio.core.arrays import Array
from srf_studio.core.compiled import compile_kernel


@compile_kernel
def compute_leading_eigenvectors(xx: Array, xy: Array, yy: Array, cos: Array, sin: Array) -> None:
    half, one, tiny = np.float32(0.5), np.float32(1), np.float32(1e-30)
    for i in range(xx.size):
        # Normalize by the trace, so that the squares neither overflow nor underflow.
        scale = one / (xx[i] + yy[i] + tiny)
        difference, cross = (xx[i] - yy[i]) * scale, (xy[i] + xy[i]) * scale
        gap = np.sqrt(difference * difference + cross * cross)
        cos_twice = difference / gap if gap > tiny else one
        cos[i] = np.sqrt(max(half + half * cos_twice, tiny))
        sin[i] = np.copysign(np.sqrt(max(half - half * cos_twice, tiny)), cross)


@compile_kernel
def accumulate_band_products(band: Array, samples: int, lefts: Array, products: Array) -> None:
    """Apply equation 2 vertically to all of `band` (vectorized), then horizontally at `lefts`."""
    far, near, middle = SMOOTHING_TAPS[0], SMOOTHING_TAPS[1], SMOOTHING_TAPS[2]
    far_slope, near_slope = DERIVATIVE_TAPS[4], DERIVATIVE_TAPS[3]
    level, slope = np.empty_like(band[0]), np.empty_like(band[0])
    for i in range(band.shape[1]):
        a, b, c, d, e = band[0, i], band[1, i], band[2, i], band[3, i], band[4, i]
        level[i] = far * (a + e) + near * (b + d) + middle * c
        slope[i] = far_slope * (e - a) + near_slope * (d - b)
    sample_weight = np.float32(1 / samples)
    for cell in range(len(lefts)):
        for first in range(lefts[cell] * samples, (lefts[cell] + 1) * samples):
            across, down = level[first::samples], slope[first::samples]
            dx = far_slope * (across[4] - across[0]) + near_slope * (across[3] - across[1])
            dy = far * (down[0] + down[4]) + near * (down[1] + down[3]) + middle * down[2]
            products[0, cell] += sample_weight * dx * dx
            products[1, cell] += sample_weight * dx * dy
            products[2, cell] += sample_weight * dy * dy

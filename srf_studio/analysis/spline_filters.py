"""FIR equivalents of OrientationJ's recursive filters: its default gradient and its window.

Two differences remain. OrientationJ adds a small constant to the denominator of coherence, which
lowers it in images with tiny values. Its energy threshold is a percentage of the whole stack's
maximum, not a fraction of each plane's. Both mirror the border, whereas the default gradient
repeats the nearest complete value.
"""

import math

import numpy as np

from srf_studio.core.arrays import Array

SPLINE_RADIUS = 8
_SPLINE_POLE = math.sqrt(3) - 2
_CASCADE_LENGTH = 9


def compute_spline_derivative(values: Array) -> Array:
    """Return the derivative along axis 0 of the cubic spline that interpolates 2-D `values`."""
    padded = np.pad(values, ((SPLINE_RADIUS, SPLINE_RADIUS), (0, 0)), "reflect")
    derivative = np.zeros_like(values)
    for offset in range(1, SPLINE_RADIUS + 1):
        after, before = (
            padded[SPLINE_RADIUS + step :][: len(values)] for step in (offset, -offset)
        )
        # Subtracting first gives exactly 0 where `values` is constant.
        derivative += -3 * _SPLINE_POLE**offset * (after - before)
    return derivative


def compute_cascade_radius(sigma: float) -> int:
    """Return the radius beyond which the weights of `compute_cascade_taps` are negligible."""
    return math.ceil(9 * sigma) + 2


def compute_cascade_taps(sigma: float) -> Array:
    """Return the window that OrientationJ uses for `sigma`; its standard deviation is √3 `sigma`.

    It is a cascade of nine symmetric exponential filters, each of variance `sigma`² / 3.
    """
    length = 2 * compute_cascade_radius(sigma) + 1
    laplacian = 2 - 2 * np.cos(2 * np.pi * np.fft.rfftfreq(length))
    response = (1 + sigma**2 / 6 * laplacian) ** -_CASCADE_LENGTH
    return np.fft.fftshift(np.fft.irfft(response, length)).clip(0)

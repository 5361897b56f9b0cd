"""Compare two planes: their translation, and how much structure they share."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.restore.cross_plane.filters import (
    STRUCTURE_NOISE_GAIN,
    extract_finest_band,
    extract_structure_band,
)

_MIN_SIZE = 16  # At half resolution.
# A peak's height in standard deviations of the correlation surface, and of the noise in it.
_MIN_PEAK_SCORE, _MIN_PEAK_NOISE_SCORE = 3.0, 5.5
_MIN_SHIFT_PIXELS = 0.12
# Structure below this fraction of the noise cannot ghost, so such planes count as similar.
_NEGLIGIBLE_STRUCTURE = 0.2


class PlaneFeatures(NamedTuple):
    structure: Array
    spectrum: Array
    """Of `structure`, tapered at the borders."""
    noise_variance: float
    """Of white noise with the same power at the highest frequencies."""
    signal_fraction: float
    """The part of the variance of `structure` that is not noise."""

    @classmethod
    def from_plane(cls, plane: Array) -> Self:
        structure = extract_structure_band(plane)
        rows, columns = (np.minimum(np.hanning(n + 2)[1:-1] * 4, 1) for n in structure.shape)
        tapered = np.zeros([cv2.getOptimalDFTSize(n) for n in structure.shape], np.float32)
        tapered[: len(rows), : len(columns)] = structure * rows[:, None] * columns
        noise_variance = float(np.var(extract_finest_band(plane)))
        noise_fraction = noise_variance * STRUCTURE_NOISE_GAIN / (float(structure.var()) + 1e-30)
        return cls(structure, cv2.dft(tapered), noise_variance, max(1 - noise_fraction, 0))


def estimate_shift(reference: PlaneFeatures, other: PlaneFeatures) -> Array:
    """Return the (row, column) displacement of `other`, or zeros without clear evidence of one."""
    shape = np.array(reference.spectrum.shape)
    if shape.min() < _MIN_SIZE:
        return np.zeros(2)
    product = cv2.mulSpectrums(other.spectrum, reference.spectrum, 0, conjB=True)
    surface = np.fft.fftshift(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT))
    center, radius = shape // 2, shape // 4
    corner = center - radius
    searched = surface[corner[0] : center[0] + radius[0], corner[1] : center[1] + radius[1]]
    row, column = corner + np.unravel_index(searched.argmax(), searched.shape)
    noise_fraction = (1 - reference.signal_fraction * other.signal_fraction) ** 0.5
    min_score = max(_MIN_PEAK_SCORE, _MIN_PEAK_NOISE_SCORE * noise_fraction)
    if surface[row, column] <= min_score * surface.std():
        return np.zeros(2)
    lines = surface[row - 1 : row + 2, column], surface[row, column - 1 : column + 2]
    fractions = [(c - a) / (2 * (2 * b - a - c) + 1e-30) for a, b, c in np.array(lines, float)]
    shift = 2 * (np.array([row, column]) - center + np.clip(fractions, -0.5, 0.5))
    return np.where(np.abs(shift) < _MIN_SHIFT_PIXELS, 0, shift)


def compute_similarity(
    first: PlaneFeatures, second: PlaneFeatures, shift: Array, correlation_gain: float
) -> float:
    """Return the correlation that the planes' structure would have without noise, after `shift`.

    `correlation_gain` is the noise's power at low frequencies over that at the highest.
    """
    offsets = np.rint(shift / 2).astype(int)
    a, b = (
        plane[tuple(slice(max(offset, 0), min(offset, 0) or None) for offset in signed_offsets)]
        for plane, signed_offsets in ((first.structure, -offsets), (second.structure, offsets))
    )
    noise = min(first.noise_variance, second.noise_variance) * STRUCTURE_NOISE_GAIN
    noise *= correlation_gain
    covariance, *energies = (np.mean(x * y, dtype=float) for x, y in ((a, b), (a, a), (b, b)))
    floor = _NEGLIGIBLE_STRUCTURE * noise + 1e-30
    signal = np.sqrt(np.prod(np.maximum(np.subtract(energies, noise), 0) + floor))
    return float((covariance + floor) / signal)

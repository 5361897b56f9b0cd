"""Tests that tell image structure from noise where no block of the image is featureless.

Print and line art differ from noise in their distribution: strokes lie on a much smoother
background. Woven and screened textures differ in their spectrum, which has peaks.
Banding resembles both, but its row or column means are random, so it counts as noise.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.patches import split_into_blocks
from srf_studio.core.arrays import Array, Mask

# A Laplacian does not respond to smooth shading. Its unit norm preserves the σ of white noise.
LAPLACIAN_KERNEL = (np.array([[-1, -2, -1], [-2, 12, -2], [-1, -2, -1]]) / 164**0.5).astype("f4")
# It passes only the corners of the spectrum, where strokes and optical images have least energy.
DIAGONAL_KERNEL = (np.outer([1, -2, 1], [1, -2, 1]) / 6).astype("f4")

_MAX_BACKGROUND_VARIANCE_RATIO = 0.11
_MAX_DIAGONAL_ENERGY_RATIO = 0.75
_MIN_STROKE_BLOCK_FRACTION = 0.4
_MIN_DARK_STROKE_FRACTION = 0.8
_BACKGROUND_VARIANCE_LIMIT = 2.5  # 1.4% of pure noise exceeds this multiple of its variance.
_MIN_BANDING_LINES = 32
_MIN_BANDING_ENERGY_RATIO = 0.15
_MIN_COHERENT_FRACTION = 0.6
# Random offsets have 0.45 and 0.69 for these ratios of the median to the mean.
_MIN_STEP_ENERGY_RATIO, _MIN_SPECTRAL_FLATNESS = 0.25, 0.25
_SPECTRUM_SIZE = 64
_MAX_SPECTRUM_COUNT = 64


class StrokeStatistics(NamedTuple):
    line_variances: Array
    """The variance along each row and column of each block, (lines, blocks, C)."""
    has_stroke: Mask
    """True for a block with one line that is far smoother than noise of its energy could be."""
    energy: Array
    diagonal_energy: Array
    is_dark_on_light: Mask

    def is_dominated_by_strokes(self, selected: Mask) -> bool:
        """Return whether the `selected` blocks are strokes.

        Sparse photons, by contrast, are bright and spectrally white.
        """
        strokes = self.has_stroke & selected
        energy, diagonal = self.energy[strokes], self.diagonal_energy[strokes]
        return bool(strokes[selected].mean() > _MIN_STROKE_BLOCK_FRACTION) and bool(
            diagonal.sum() < _MAX_DIAGONAL_ENERGY_RATIO * energy.sum()
            or self.is_dark_on_light[strokes].mean() > _MIN_DARK_STROKE_FRACTION
        )

    def estimate_background_sigmas(self) -> Array:
        """Return each channel's σ along the lines that cross no stroke."""
        variances = self.line_variances.reshape(-1, self.line_variances.shape[2])
        level = np.quantile(variances[:, 0], 0.05)
        for _ in range(8):
            is_background = variances[:, 0] <= _BACKGROUND_VARIANCE_LIMIT * level
            level = variances[is_background, 0].mean()
        sigmas: Array = np.sqrt(variances[is_background].mean(axis=0))
        return sigmas


def measure_strokes(blocks: Array, min_energy: float) -> StrokeStatistics:
    """Measure `blocks` (N, h, w, C). Those with energy below `min_energy` have no stroke."""
    # With the block axis inside, NumPy vectorizes the reductions over rows and columns.
    transposed = np.ascontiguousarray(np.moveaxis(blocks, 0, 2))
    line_variances = np.concatenate([transposed.var(axis, ddof=1) for axis in (0, 1)])
    luminance = np.ascontiguousarray(blocks[..., 0]).reshape(-1, blocks.shape[2])
    energy, diagonal_energy = (
        np.square(cv2.filter2D(luminance, -1, kernel).reshape(blocks.shape[:3])[:, 1:-1, 1:-1])
        .reshape(len(blocks), -1)
        .mean(axis=1)
        for kernel in (LAPLACIAN_KERNEL, DIAGONAL_KERNEL)
    )
    has_stroke = line_variances[..., 0].min(axis=0) < _MAX_BACKGROUND_VARIANCE_RATIO * energy
    values = transposed[..., 0].reshape(-1, len(blocks))
    is_dark_on_light = values.mean(axis=0) > (values.min(axis=0) + values.max(axis=0)) / 2
    return StrokeStatistics(
        line_variances,
        has_stroke & (energy > min_energy),
        energy,
        diagonal_energy,
        is_dark_on_light,
    )


def detect_banding(luminance: Array, noise_level: float) -> bool:
    """Return whether random row or column offsets are a large part of `noise_level`.

    `luminance` is (N, h, w). The means of rows of print or of a weave are sparse or periodic, and
    those of columns of print differ between the two halves of a column.
    """
    for axis in (1, 2):
        if min(luminance.shape[1:]) < _MIN_BANDING_LINES:
            continue
        halves = np.diff([half.mean(axis) for half in np.array_split(luminance, 2, axis)], 2)
        first_steps, second_steps = halves[:, np.isfinite(halves).all(axis=(0, 2))]
        if len(first_steps) == 0:
            continue
        steps = (first_steps + second_steps) / 2
        covariance = (first_steps * second_steps).mean(axis=1) / 6
        energy = np.square(steps) / 6
        is_coherent = (energy.mean(axis=1) > _MIN_BANDING_ENERGY_RATIO * noise_level**2) & (
            covariance > _MIN_COHERENT_FRACTION * energy.mean(axis=1)
        )
        if is_coherent.mean() <= 0.5:
            continue
        frequencies = np.fft.rfftfreq(steps.shape[1])
        is_fine = frequencies > 0.1
        # Undo the difference filter's gain, so that independent offsets have a flat spectrum.
        power = np.square(
            np.abs(np.fft.rfft(steps * np.hanning(steps.shape[1])))[:, is_fine]
            / np.sin(np.pi * frequencies[is_fine]) ** 2
        )
        is_banded = (
            is_coherent
            & (np.median(energy, axis=1) > _MIN_STEP_ENERGY_RATIO * energy.mean(axis=1))
            & (np.median(power, axis=1) > _MIN_SPECTRAL_FLATNESS * power.mean(axis=1))
        )
        if is_banded.mean() > 0.5:
            return True
    return False


def measure_spectra(luminance: Array, scales: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the levels (tiles, scales) of `luminance` (N, h, w), with and without spectral peaks.

    The median power on each ring of a tile's spectrum ignores periodic and oriented structure.
    """
    blocks = split_into_blocks(luminance, _SPECTRUM_SIZE)
    corners = np.argwhere(np.ones(blocks.shape[:3]))
    tiles = blocks[*corners[:: len(corners) // _MAX_SPECTRUM_COUNT + 1].T]
    with np.errstate(invalid="ignore", over="ignore"):
        tile_means = tiles.mean(axis=(1, 2), keepdims=True)
    # Clipped and constant regions have no noise, and would lower a tile's floor.
    equal_fractions = np.mean(tiles[:, 1:] == tiles[:, :-1], axis=(1, 2), dtype=np.float32)
    is_usable = np.isfinite(tile_means.ravel()) & (equal_fractions < 0.5)
    if not is_usable.any():
        return np.zeros((0, len(scales))), np.zeros((0, len(scales)))
    window, rings, weights = _build_spectrum_tables(scales)
    spectra = np.fft.rfft2((tiles[is_usable] - tile_means[is_usable]) * window)
    power = np.square(np.abs(spectra)).reshape(len(spectra), -1)
    ring_powers = [np.sort(power.take(ring, axis=1)) for ring in rings]
    means = np.array([ring.sum(axis=1) / ring.shape[1] for ring in ring_powers]).T
    medians = np.array([ring[:, ring.shape[1] // 2] for ring in ring_powers]).T
    # The power of noise is exponentially distributed, so its median is ln 2 times its mean.
    return np.sqrt(means @ weights), np.sqrt(medians @ weights / np.log(2))


@cache
def _build_spectrum_tables(scales: tuple[int, ...]) -> tuple[Array, list[Array], Array]:
    """Return the taper, each ring's frequency indices, and its weight (rings, scales)."""
    size = _SPECTRUM_SIZE
    taper = np.hanning(size + 2)[1:-1]
    window = np.outer(taper, taper) / np.square(taper).sum()
    radii = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)).ravel() * size
    rings = [np.flatnonzero(np.rint(radii) == radius) for radius in range(1, round(radii.max()))]
    responses = [
        np.abs(np.fft.rfft2(np.kron(LAPLACIAN_KERNEL, np.ones((scale, scale))), (size, size))) ** 2
        for scale in scales
    ]
    weights = np.array([[response.ravel()[ring].sum() for response in responses] for ring in rings])
    return window.astype(np.float32), rings, weights / weights.sum(axis=0)

"""Noise estimation from the smoothest blocks of an image.

Camera noise is spatially correlated, so each octave is measured separately.

A Laplacian is taken at scales of 1, 2, 4 and 8 pixels in each opponent channel. Its energy in the
quietest blocks gives that scale's level, as the σ of white noise with the same energy; the finest
scale also gives the level by luminance. The network receives a quiet and a typical quantile, and
has learned that a wide gap between them means texture. Where even the quietest blocks contain
signal, see `structure`.
"""

from statistics import NormalDist
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.color import TO_OPPONENT
from srf_studio.analysis.noise_profile import SCALES, convert_to_table
from srf_studio.analysis.noise_profile import NoiseProfile as NoiseProfile
from srf_studio.analysis.noise_profile import PlaneNoise as PlaneNoise
from srf_studio.analysis.patches import (
    group_planes_by_channel,
    sample_patches,
    select_finite,
    split_into_blocks,
)
from srf_studio.analysis.quantiles import compute_quantiles
from srf_studio.analysis.structure import (
    DIAGONAL_KERNEL,
    LAPLACIAN_KERNEL,
    detect_banding,
    measure_spectra,
    measure_strokes,
)
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import ImageLike, Picture

_CORRELATED_SAMPLES = 1.3  # Sum of the squared autocorrelation of the Laplacian's output.
_BLOCK_SIZES = (8, 8, 4, 4)
_MIN_BLOCK_COUNT, _SMALL_BLOCK_SIZE = 4, 4
_QUIET_QUANTILE, _TYPICAL_QUANTILE, _BAND_QUANTILE = 0.06, 0.3, 0.12
_MAX_KNOTS = 6
_FLAT_THRESHOLD = 1e-6  # Responses below this fraction of the value are rounding errors.
_MAX_FLAT_FRACTION = 0.06
_STRONG_DETAIL_THRESHOLD = 0.08  # A fraction of the value range.
_MIN_REGION_PIXELS = 16
_MIN_STROKE_LEVEL = 0.015  # A fraction of the value range.
_MIN_STROKE_STEPS = 2.5  # Quantization and JPEG compression flatten noise that is weaker than this.
_MAX_BLOCKS_PER_BAND = 200
# The largest plausible level at each scale, as a multiple of the σ between strokes.
_MAX_BACKGROUND_RATIOS = (1.3, 2.5, 3, 3)
_PERIODIC_SCALES = SCALES[:3]
_MIN_PEAK_RATIO, _MIN_EXCESS_RATIO, _MAX_UNIFORM_GAP = 1.15, 1.1, 1.6
# Detector noise grows less than this from one scale to the next.
_MAX_DETECTOR_GROWTH = (2.8, 2.0)
_MIN_SHOT_NOISE_RISE = 1.4


def estimate_noise(image: ImageLike, *, area: Rect | None = None) -> NoiseProfile:
    """Estimate the noise of an image by luminance, channel and scale.

    Parameters
    ----------
    image : Picture or numpy.ndarray
        The image. An array has shape (H, W) or (H, W, C). Non-finite values are skipped.
    area : tuple of int, optional
        The region (top, left, bottom, right) to measure, preferably a featureless one.
        By default the whole image is sampled.

    Returns
    -------
    NoiseProfile
        The noise in the image's units; `sigma` is its overall standard deviation.

    Raises
    ------
    InvalidInputError
        If `area`, clipped to the image, is less than 16 pixels high or wide.
    """
    picture = Picture.from_image(image)
    if area is not None:
        area = Rect(*area).intersect_with(Rect.from_shape(picture.size))
        if min(area.shape) < _MIN_REGION_PIXELS:
            raise InvalidInputError(
                f"The region must be at least {_MIN_REGION_PIXELS} pixels on each side; "
                f"got {area.shape[1]} × {area.shape[0]}."
            )
    samples = (sample_patches(picture, planes, area) for planes in group_planes_by_channel(picture))
    return NoiseProfile(
        channels=tuple(map(measure_noise, samples)), dtype=picture.pixels.dtype.name
    )


def measure_noise(patches: Array) -> PlaneNoise:
    """Measure the noise of gray or RGB `patches` (N, h, w, C), skipping non-finite values."""
    channels = patches.shape[3]
    finite = select_finite(patches[:, ::3, ::3])
    samples = finite[:: 1 + finite.size // 20_000]
    low, high = compute_quantiles(samples, [0.001, 0.999]) if finite.size else (0, 0)
    zero_noise = PlaneNoise.create_gaussian(0, channels)
    if high == low:
        return zero_noise
    with np.errstate(over="ignore"):
        # Python floats keep the precision of `patches`, where NumPy's would double it.
        level: Array = patches - float(low)
        level /= float(high - low)
        level = level.astype(np.float32, copy=False)
    if channels == 3:
        level = cv2.transform(level.reshape(-1, *level.shape[2:]), TO_OPPONENT).reshape(level.shape)

    blocks = _measure_blocks(level, _BLOCK_SIZES[0])
    if blocks.finite_count < _MIN_BLOCK_COUNT:  # A small or narrow region.
        blocks = _measure_blocks(level, _SMALL_BLOCK_SIZE)
    if len(blocks.energy) == 0:
        return zero_noise
    quiet, typical = _measure_scales(level, blocks)
    # Strong coarse detail between exactly constant regions indicates text or line art.
    has_flat_regions = blocks.flatness.mean() > _MAX_FLAT_FRACTION
    # Sparse photons have them too, but are bright on a dark background and spectrally white.
    min_growth = 0 if np.mean(samples >= high) > 0.5 else 1.35
    if has_flat_regions and quiet[1, 0] > max(min_growth * quiet[0, 0], _STRONG_DETAIL_THRESHOLD):
        return zero_noise
    steps = np.diff(np.unique(samples)) / (high - low)
    min_stroke_level = max(_MIN_STROKE_LEVEL, _MIN_STROKE_STEPS * steps.min() * (len(steps) > 3))
    noise = _exclude_structure(level, blocks, quiet, typical, min_stroke_level**2)
    return noise.rescale_intensity(float(high - low), black=float(-low / (high - low)))


class _BlockStatistics(NamedTuple):
    energy: Array
    """The mean squared Laplacian response, (blocks, C)."""
    luminance: Array
    flatness: Array
    """The fraction of samples with zero response."""
    size: int
    indices: Array
    """The patch, block row and block column of each block, (blocks, 3)."""
    finite_count: int = 0
    """The number of blocks without missing pixels, including the flat ones."""

    def estimate_levels(self) -> Array:
        """Return the quiet and the typical σ of each channel, (2, C)."""
        return _estimate_sigmas(self.energy, (_QUIET_QUANTILE, _TYPICAL_QUANTILE), self.size**2)

    def split_by_luminance(self) -> list[Array]:
        """Return the block indices of equally large luminance bands, darkest first."""
        band_count = min(_MAX_KNOTS, max(len(self.energy) // 24, 1))
        return np.array_split(np.argsort(self.luminance), band_count)

    def read_pixels(self, patches: Array, selected: Array) -> Array:
        """Return the pixels (N, size, size, C) of the blocks with indices `selected`."""
        pixels: Array = split_into_blocks(patches[:, 1:, 1:], self.size)[*self.indices[selected].T]
        return pixels


def _measure_scales(level: Array, blocks: _BlockStatistics) -> tuple[Array, Array]:
    """Return the quiet and typical levels (scales, C), given the `blocks` of the finest scale."""
    quiet, typical = np.zeros((2, len(SCALES), level.shape[3]))
    for row, (scale, block_size) in enumerate(zip(SCALES, _BLOCK_SIZES, strict=True)):
        if row > 0:
            level = _compute_block_means(level, 2)
            blocks = _measure_blocks(level, block_size)
        if len(blocks.energy) < _MIN_BLOCK_COUNT and row > 0:
            quiet[row:], typical[row:] = quiet[row - 1], typical[row - 1]
            break
        quiet[row], typical[row] = scale * blocks.estimate_levels()
    return quiet, typical


def _exclude_structure(
    level: Array, blocks: _BlockStatistics, quiet: Array, typical: Array, min_stroke_energy: float
) -> PlaneNoise:
    """Return the noise with these levels, lowered where the smoothest blocks contain structure."""
    knots, factors = _fit_luminance_curve(blocks)
    luminance = _extract_luminance(level)
    if detect_banding(luminance[..., 0], typical[0, 0]):  # It resembles both strokes and a weave.
        return _create_noise(quiet, typical, knots, factors)
    is_stroke_band = _find_stroke_bands(luminance, blocks, min_stroke_energy)
    if is_stroke_band.mean() >= 0.5:
        quiet = _limit_to_background(level, blocks, quiet)
        if quiet.max() <= _MAX_BACKGROUND_RATIOS[0] * quiet.min():
            return PlaneNoise.create_gaussian(float(np.linalg.norm(quiet[0])), level.shape[3])
        return _create_noise(quiet, quiet, knots, np.ones_like(factors))
    factors = np.minimum(
        factors, np.interp(knots, knots[~is_stroke_band], factors[~is_stroke_band])
    )
    growth = quiet[1:3, 0] / np.maximum(quiet[:2, 0], _FLAT_THRESHOLD)
    has_shot_noise = level.shape[3] == 1 and compute_noise_rise(factors) > _MIN_SHOT_NOISE_RISE
    if has_shot_noise and np.all(growth > _MAX_DETECTOR_GROWTH):
        # A specimen fills the frame. Its optical band limit leaves the highest frequencies free.
        blocks = _measure_blocks(level, blocks.size, DIAGONAL_KERNEL)
        if len(blocks.energy):
            quiet[:], typical[:] = blocks.estimate_levels()
            return _create_noise(quiet, typical, *_fit_luminance_curve(blocks))
    _remove_spectral_peaks(luminance[..., 0], quiet[:, 0], typical[:, 0])
    return _create_noise(quiet, typical, knots, factors)


def _remove_spectral_peaks(luminance: Array, quiet: Array, typical: Array) -> None:
    """Lower the levels `quiet` and `typical` in place, if the smoothest tiles are periodic."""
    if typical[1] > _MAX_UNIFORM_GAP * quiet[1]:
        return  # The gap between the levels already tells the network that there is texture.
    totals, floors = measure_spectra(luminance, _PERIODIC_SCALES)
    if len(totals) == 0:
        return
    smoother = np.argsort(totals[:, 1])[: len(totals) // 2 + 1]
    quiet_floor, typical_floor = compute_quantiles(floors, [_QUIET_QUANTILE, _TYPICAL_QUANTILE])
    is_periodic = np.median(totals[smoother] - _MIN_PEAK_RATIO * floors[smoother], axis=0) > 0
    is_excessive = quiet[: len(quiet_floor)] > _MIN_EXCESS_RATIO * quiet_floor
    # The coarsest spectral scale has too few frequencies per ring to decide alone.
    if (is_periodic & is_excessive)[:-1].any():
        rows = np.flatnonzero(is_excessive)
        quiet[rows], typical[rows] = quiet_floor[rows], typical_floor[rows]
        # The texture aliases into the last scale, which has no spectrum: continue the growth.
        max_level = quiet[-2] * max(quiet[-2] / (quiet[-3] + _FLAT_THRESHOLD), 1)
        if quiet[-1] > max_level:
            quiet[-1], typical[-1] = max_level, typical[-1] * max_level / quiet[-1]


def _create_noise(quiet: Array, typical: Array, knots: Array, factors: Array) -> PlaneNoise:
    return PlaneNoise(
        quiet=convert_to_table(quiet),
        typical=convert_to_table(typical),
        knots=tuple(knots.tolist()),
        factors=tuple(factors.tolist()),
    )


def compute_noise_rise(factors: Array) -> float:
    """Return the ratio of the brightest knot's factor to the darkest's; 0 if they fall between."""
    return float(factors[-1] / factors[0]) if np.all(factors[1:] > 0.9 * factors[:-1]) else 0.0


def _find_stroke_bands(luminance: Array, blocks: _BlockStatistics, min_energy: float) -> Mask:
    """Return, for each luminance band, whether even its smoothest blocks are strokes."""
    bands = blocks.split_by_luminance()
    if blocks.size != _BLOCK_SIZES[0]:
        return np.zeros(len(bands), bool)
    smoothest = [band[np.argsort(blocks.energy[band, 0])[: len(band) // 4 + 1]] for band in bands]
    selected = [band[:: len(band) // _MAX_BLOCKS_PER_BAND + 1] for band in smoothest]
    strokes = measure_strokes(blocks.read_pixels(luminance, np.concatenate(selected)), min_energy)
    band_indices = np.repeat(range(len(bands)), [len(band) for band in selected])
    return np.array(
        [strokes.is_dominated_by_strokes(band_indices == index) for index in range(len(bands))]
    )


def _limit_to_background(level: Array, blocks: _BlockStatistics, measured: Array) -> Array:
    """Replace each `measured` level that the noise between strokes does not explain."""
    pixels = blocks.read_pixels(level, np.arange(len(blocks.energy)))
    sigmas = measure_strokes(pixels, 0).estimate_background_sigmas()
    levels = [sigmas]
    for row, max_ratio in zip(measured, _MAX_BACKGROUND_RATIOS, strict=True):
        levels.append(np.where(row <= max_ratio * sigmas, row, levels[-1]))
    return np.array(levels[1:])


def _measure_blocks(
    patches: Array, block_size: int, kernel: Array = LAPLACIAN_KERNEL
) -> _BlockStatistics:
    """Return the statistics of the blocks that are usable for noise estimation."""
    block_size = min(block_size, patches.shape[1] - 2, patches.shape[2] - 2)
    if block_size < 2:
        return _BlockStatistics(
            np.zeros((0, patches.shape[3])), np.zeros(0), np.zeros(0), 0, np.zeros(0)
        )
    stacked = patches.reshape(-1, *patches.shape[2:])
    detail = cv2.filter2D(stacked, -1, kernel).reshape(patches.shape)
    luminance, inner = _extract_luminance(patches), np.s_[:, 1:-1, 1:-1]
    # Clipped highlights, borders and synthetic graphics are not representative of the noise.
    precision = np.abs(luminance).clip(1e-3, np.inf) * _FLAT_THRESHOLD
    is_flat = np.abs(_extract_luminance(detail)) < precision
    flat = _compute_block_means(is_flat.astype(np.float32)[inner], block_size).ravel()
    mean_luminance = _compute_block_means(luminance[inner], block_size).ravel()
    with np.errstate(over="ignore"):
        energy_grid = _compute_block_means(np.square(detail, out=detail)[inner], block_size)
    energy = energy_grid.reshape(-1, patches.shape[3])
    finite = np.isfinite(energy).all(axis=1)
    usable = finite & (flat < 0.4)
    if usable.sum() < 0.02 * finite.sum():
        usable[:] = False
    indices = np.argwhere(usable.reshape(energy_grid.shape[:3]))
    return _BlockStatistics(
        energy[usable], mean_luminance[usable], flat[usable], block_size, indices, int(finite.sum())
    )


def _extract_luminance(patches: Array) -> Array:
    """Return the first channel of `patches` as a contiguous array (N, h, w, 1)."""
    if patches.shape[3] == 1:
        return patches
    stacked = patches.reshape(-1, *patches.shape[2:])
    return cv2.extractChannel(stacked, 0).reshape(*patches.shape[:3], 1)


def _compute_block_means(patches: Array, block_size: int) -> Array:
    count, height, width, channels = patches.shape
    rows, columns = height // block_size, width // block_size
    if rows * columns == 0:
        return np.zeros((count, rows, columns, channels), np.float32)
    cropped = patches[:, : rows * block_size, : columns * block_size]
    # Adding whole rows is vectorized, which OpenCV's area filter is not.
    row_sums = np.einsum("nrbx->nrx", cropped.reshape(count, rows, block_size, -1))
    stacked = row_sums.reshape(count * rows, -1, channels)
    means: Array = cv2.resize(stacked, (columns, count * rows), interpolation=cv2.INTER_AREA)
    means /= block_size
    return means.reshape(count, rows, columns, channels)


def _estimate_sigmas(energy: Array, quantiles: tuple[float, ...], samples: int) -> Array:
    """Return the σ of pure noise with these `quantiles` of block `energy` (χ², Wilson–Hilferty)."""
    fractions = np.maximum(quantiles, 0.5 / len(energy))
    spread = 2 / (9 * samples / _CORRELATED_SAMPLES)
    scores = np.array([NormalDist().inv_cdf(fraction) for fraction in fractions])
    expected = (1 - spread + scores * spread**0.5) ** 3
    sigmas: Array = np.sqrt(compute_quantiles(energy, fractions).T / expected).T
    return sigmas


def _fit_luminance_curve(blocks: _BlockStatistics) -> tuple[Array, Array]:
    bands, energy, samples = blocks.split_by_luminance(), blocks.energy.sum(axis=1), blocks.size**2
    knots = np.array([blocks.luminance[band[len(band) // 2]] for band in bands])
    levels = np.hstack([_estimate_sigmas(energy[i], (_BAND_QUANTILE,), samples) for i in bands])
    return knots, np.clip(levels / _estimate_sigmas(energy, (_QUIET_QUANTILE,), samples), 0.1, 30)

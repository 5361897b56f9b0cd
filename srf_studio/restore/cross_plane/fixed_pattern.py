"""Estimate the sensor's fixed pattern: what stays in place while the specimen changes.

Under a static specimen the two cannot be told apart, so nothing is removed.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Frame
from srf_studio.restore.cross_plane.filters import (
    STRUCTURE_NOISE_GAIN,
    blur_plane,
    compute_noise_gain,
    extract_finest_band,
    extract_structure_band,
)

_MIN_FRAME_COUNT, _MAX_FRAME_COUNT = 6, 64
_BLOCK_SIZE = 16
_MIN_SIZE = 3 * _BLOCK_SIZE
_MAX_SPECIMEN_CORRELATION = 0.85
_MIN_CHANGE_RATIO = 2.0  # Relative to the change that noise alone causes.
_MIN_PATTERN_RATIO = 0.5  # The pattern's variance over that of the noise in the mean.
_MAX_SPECTRAL_RISE = 2.5  # A pattern is white; a specimen has more power at lower frequencies.
_MAD_TO_SIGMA = 1.4826


def estimate_fixed_pattern(
    read_plane: Callable[[Frame, Rect], Array], frames: Sequence[Frame], sample: Rect, bounds: Rect
) -> Array | None:
    """Return the offsets of pixels, rows and columns in `bounds`; None if `sample` shows none."""
    if len(frames) < _MIN_FRAME_COUNT or min(sample.shape) < _MIN_SIZE:
        return None
    frames = frames[:: -(-len(frames) // _MAX_FRAME_COUNT)]

    def compute_half_means(region: Rect) -> list[Array]:
        halves = frames[: len(frames) // 2], frames[len(frames) // 2 :]
        return [np.divide(sum(read_plane(f, region) for f in half), len(half)) for half in halves]

    early, late = compute_half_means(sample)
    if not _has_specimen_changed(early, late):
        return None
    pattern = _extract_pattern(early, late)
    if pattern.any() and sample != bounds:
        pattern = _extract_pattern(*compute_half_means(bounds))
    return pattern if pattern.any() else None


def _has_specimen_changed(early: Array, late: Array) -> bool:
    """Compare the structure of two means, regardless of their contrast and of any stripes."""
    first, second = (extract_structure_band(_remove_line_means(mean)) for mean in (early, late))
    noise = np.var(extract_finest_band(early - late)) / 2 * STRUCTURE_NOISE_GAIN
    energy, covariance = first.std() * second.std(), np.mean(first * second)
    return bool(
        energy - covariance > _MIN_CHANGE_RATIO * noise
        and covariance < _MAX_SPECIMEN_CORRELATION * (energy - noise)
    )


def _remove_line_means(plane: Array) -> Array:
    centered: Array = plane - plane.mean(0) - plane.mean(1, keepdims=True)
    return centered


def _extract_pattern(early: Array, late: Array) -> Array:
    stripes = _estimate_column_offsets(early, late) + _estimate_column_offsets(early.T, late.T).T
    pattern: Array = stripes + _estimate_pixel_offsets(early - stripes, late - stripes)
    return pattern


def _estimate_column_offsets(early: Array, late: Array) -> Array:
    """Return the (1, W) offsets on which the early top half and the late bottom half agree."""

    def compute_profile(rows: Array) -> Array:
        # The median ignores a specimen that covers only part of a column.
        profile: Array = np.median(rows - cv2.GaussianBlur(rows, (25, 1), 4), 0, keepdims=True)
        return profile

    middle = len(early) // 2
    top, bottom = compute_profile(early[:middle]), compute_profile(late[middle:])
    total, error = (
        (_MAD_TO_SIGMA * np.median(np.abs(values)) / 2) ** 2
        for values in (top + bottom, top - bottom)
    )
    if total <= 4 * error:
        return np.zeros_like(top)
    limit = 4 * total**0.5
    offsets: Array = compute_profile((early + late) / 2).clip(-limit, limit) * (1 - error / total)
    return offsets


def _estimate_pixel_offsets(early: Array, late: Array) -> Array:
    """Return the Wiener estimate of a white pattern that both means share."""

    def compute_typical_product(first: Array, second: Array) -> float:
        block_counts = [length // _BLOCK_SIZE for length in first.shape[::-1]]
        means = cv2.resize(first * second, block_counts, interpolation=cv2.INTER_AREA)
        return float(np.median(means))

    def extract_middle_band(plane: Array) -> Array:
        band: Array = blur_plane(plane, 0.7) - blur_plane(plane, 1.2)
        return band

    error = extract_finest_band(early - late) / 2
    noise = compute_typical_product(error, error)
    variance = compute_typical_product(*map(extract_finest_band, (early, late)))
    middle_variance = compute_typical_product(*map(extract_middle_band, (early, late)))
    is_white = middle_variance < (
        _MAX_SPECTRAL_RISE * variance * compute_noise_gain(extract_middle_band)
    )
    if variance <= _MIN_PATTERN_RATIO * noise or not is_white:
        return np.zeros_like(early)

    def extract_detail(plane: Array) -> Array:
        detail: Array = plane - blur_plane(plane, 1.2)
        return detail

    detail = extract_detail((early + late) / 2)
    # Where the mean has more detail than pattern and noise explain, that is the specimen.
    energy = blur_plane(detail * detail, 2.5) / compute_noise_gain(extract_detail)
    offsets: Array = detail * (variance / np.maximum(energy, variance + noise))
    return offsets

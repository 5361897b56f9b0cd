"""Measurement of a PSF as the average of isolated point sources, such as beads or stars."""

from functools import reduce

import cv2
import numpy as np

from srf_studio.analysis.psf import normalize_psf, remove_psf_noise
from srf_studio.core.arrays import Array, map_planes
from srf_studio.core.errors import InvalidInputError

_MAX_SEARCHED_VALUES = 32_000_000
_MAX_CANDIDATE_COUNT = 300
_MIN_PEAK_SIGMAS = 8
_MIN_PEAK_FRACTION = 0.1  # Of the fifth brightest peak, so that a few aggregates do not count.
_WIDTH_SEARCH_RADIUS = 24
_WINDOW_RADIUS_IN_WIDTHS = 2.0
_WIDTH_TOLERANCE = 1.3
_MAX_BORDER_FRACTION = 0.1


def measure_bead_psf(volume: Array) -> Array:
    """Return the PSF of the beads in a (Y, X) or (Z, Y, X) `volume`; of its center, if large.

    Hot pixels, clipped beads, aggregates and beads with close neighbors are excluded.
    """
    side = int((_MAX_SEARCHED_VALUES / np.prod(volume.shape[:-2])) ** 0.5)
    top, left = (max(size - side, 0) // 2 for size in volume.shape[-2:])
    values = volume[..., top : top + side, left : left + side].astype(np.float32)
    is_finite = np.isfinite(values)
    values -= np.median(values[is_finite]) if is_finite.any() else 0
    values[~is_finite] = 0
    peaks = _find_peaks(values)
    widths = np.array([_measure_widths(values, peak) for peak in peaks]).reshape(-1, values.ndim)
    is_resolved = widths[:, -2:].max(1) > 1.2
    beads = []
    if is_resolved.any():
        typical_widths = np.median(widths[is_resolved], axis=0)
        radii = np.ceil(_WINDOW_RADIUS_IN_WIDTHS * typical_widths).astype(int) + 1
        radii[:-2] = np.minimum(radii[:-2], np.array(values.shape[:-2]) // 3)
        is_typical = (np.abs(np.log(widths / typical_widths)) < np.log(_WIDTH_TOLERANCE)).all(1)
        neighbor_counts = (np.abs(peaks[:, None] - peaks[is_resolved]) <= 1.3 * radii).all(2).sum(1)
        is_inside = ((peaks >= radii) & (peaks + radii < values.shape)).all(1)
        beads = [
            values[tuple(map(slice, peak - radii, peak + radii + 1))]
            for peak in peaks[is_resolved & is_typical & is_inside & (neighbor_counts == 1)]
        ]
    maximum = values.max()
    beads = [
        _center_bead(bead - np.median(border))
        for bead in beads
        if np.count_nonzero(bead == maximum) < 3
        and np.ptp(np.quantile(border := _get_corners(bead), [0.25, 0.75]))
        < _MAX_BORDER_FRACTION * np.ptp(bead)
    ]
    if not beads:
        raise InvalidInputError(
            "beads is set, but the image has no isolated, unclipped beads away from its border."
        )
    psf = np.sum(beads, axis=0)
    return normalize_psf(remove_psf_noise(psf, float(_get_corners(psf).std())))


def _find_peaks(values: Array) -> Array:
    """Return the indices, (N, ndim), of the significant local maxima, brightest first."""
    smooth = map_planes(values, lambda plane: cv2.GaussianBlur(plane, (0, 0), 1))
    if values.ndim == 3:
        smooth[1:-1] = (smooth[:-2] + 2 * smooth[1:-1] + smooth[2:]) / 4
    maxima = map_planes(smooth, lambda plane: cv2.dilate(plane, np.ones((5, 5), np.uint8)))
    if values.ndim == 3:
        padded = np.pad(maxima, [(2, 2), (0, 0), (0, 0)], "edge")
        maxima = reduce(np.maximum, (padded[start:][: len(values)] for start in range(5)))
    noise = 1.48 * np.median(np.abs(smooth.ravel()[::7]))
    peaks = np.argwhere((smooth == maxima) & (smooth > _MIN_PEAK_SIGMAS * noise))
    heights = smooth[tuple(peaks.T)]
    order = np.argsort(-heights)[:_MAX_CANDIDATE_COUNT]
    threshold = _MIN_PEAK_FRACTION * np.median(heights[order[:9]]) if len(order) else 0
    peaks = peaks[order[heights[order] >= threshold]]
    # A bead centered between pixels has several equal maxima.
    is_duplicate = np.tril((np.abs(peaks[:, None] - peaks) <= 2).all(2), -1).any(1)
    unique_peaks: Array = peaks[~is_duplicate]
    return unique_peaks


def _measure_widths(values: Array, peak: Array) -> list[float]:
    """Return the full width at half maximum through `peak`, along each axis."""
    widths, half = [], max(values[tuple(peak)] / 2, 1e-30)
    for axis, center in enumerate(peak):
        line = values[(*peak[:axis], slice(None), *peak[axis + 1 :])]
        width = 0.0
        for side in (line[center:], line[center::-1]):
            profile = np.minimum.accumulate(np.append(side[:_WIDTH_SEARCH_RADIUS], 0))
            width += np.interp(-half, -profile, np.arange(len(profile)))
        widths.append(max(width, 0.5))
    return widths


def _get_corners(bead: Array) -> Array:
    indices = [0, 1, -2, -1]
    return bead[..., indices, :][..., indices]


def _center_bead(bead: Array) -> Array:
    """Shift `bead` by a fraction of a pixel, so that the centroid of its core is at the center."""
    core = (bead - 0.2 * bead.max()).clip(0)
    grid: tuple[Array, ...] = np.indices(bead.shape, sparse=True)
    phase = sum(
        np.fft.fftfreq(size)[indices] * ((core * indices).sum() / core.sum() - size // 2)
        for size, indices in zip(bead.shape, grid, strict=True)
    )
    return np.fft.ifftn(np.fft.fftn(bead) * np.exp(2j * np.pi * phase)).real

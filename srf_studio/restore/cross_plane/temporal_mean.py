"""Average the registered planes of a block, and find where they differ by more than noise."""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect, map_planes
from srf_studio.restore.cross_plane.filters import blur_plane, compute_ramp, extract_finest_band
from srf_studio.restore.cross_plane.series import Member, PlaneSeries
from srf_studio.restore.hot_pixels import NEIGHBOR_KERNEL

# The variance that 1, 2 and 3 applications of `cv2.pyrDown` leave of white noise.
_LEVEL_NOISE_GAINS = (0.07477, 0.01523, 0.003631)
GRID_SIZE = 2 ** len(_LEVEL_NOISE_GAINS)
"""Regions that are aligned to this grid share their pyramids."""
# Each pooling σ, with the number of independent values that it averages.
_POOLINGS = ((0.5, 1.5), (1.0, 7.0), (2.5, 40.0))
# The evidence of change is 0 at the first value of each range, and 1 at the second.
_SCORE_RANGE = (3.0, 5.0)
_EXCESS_RANGE = (0.05, 0.4)
_PEAK_RANGE = (4.4, 5.4)
_PIXEL_SCORE_RANGE = (5.0, 8.0)
_COVERAGE_RANGE = (0.55, 0.3)
_PEAK_GAIN = 2.0
_MAX_EXCESS_SCORE = 6.0
_FILL_WEIGHT = 1e-4
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)
_CONFIRMATION_WINDOW, _CONFIRMATION_RANGE = np.ones((25, 25), np.uint8), (0.5, 0.7)
_TINY = 1e-20


class TemporalMean(NamedTuple):
    values: Array
    """(C, H, W)."""
    change: Array
    """(H, W): 0 where `values` describe every plane, and 1 where they don't."""


def compute_temporal_mean(
    series: PlaneSeries, members: Sequence[Member], region: Rect
) -> Generator[None, None, TemporalMean]:
    """Read one plane at a time, and yield at each cancellation point."""
    weight = np.zeros(region.shape, np.float32)
    total: Array = np.zeros_like(weight)
    for member in members:
        channels, is_valid = series.read_member(member, region)
        channels[0] -= member.offset
        # Filled pixels count only where no plane is valid.
        validity = np.maximum(is_valid, _FILL_WEIGHT, dtype=np.float32)
        total = total + channels * (validity * member.gain)
        weight += validity * member.gain**2
        yield
    coverage = weight / sum(member.gain**2 for member in members)
    mean = total / weight
    statistics = [_DeviationStatistics(region) for _ in mean]
    for member in members:
        channels, is_valid = series.read_member(member, region)
        channels[0] -= member.offset
        deviations = (channels - member.gain * shift_planes(mean, member.subpixel_shift)) * is_valid
        for channel_statistics, deviation in zip(statistics, deviations, strict=True):
            channel_statistics.add_deviation(deviation)
        yield
    changes = [s.detect_change(len(members), series.correlation_gain) for s in statistics]
    is_sparse = compute_ramp(coverage, *_COVERAGE_RANGE) * (coverage > 2 * _FILL_WEIGHT)
    change = np.max([*changes, is_sparse], axis=0)
    # Weak evidence alone is mostly chance, and not worth a run of the network.
    change *= compute_ramp(cv2.dilate(change, _CONFIRMATION_WINDOW), *_CONFIRMATION_RANGE)
    return TemporalMean(mean, change)


class _DeviationStatistics:
    """Sums and maxima of squared deviations from the mean, at each level of a pyramid.

    The noise is measured locally in the finest band, so it may vary with brightness and position.
    """

    def __init__(self, region: Rect) -> None:
        shapes = [np.array(region.shape) >> level for level in range(len(_LEVEL_NOISE_GAINS) + 1)]
        self._noise: Array = np.zeros(region.shape, np.float32)
        self._sums, self._peaks = ([np.zeros(s, np.float32) for s in shapes] for _ in range(2))

    def add_deviation(self, deviation: Array) -> None:
        cv2.accumulateSquare(extract_finest_band(deviation), self._noise)
        cv2.accumulateSquare(deviation, self._sums[0])
        for total, peak in zip(self._sums[1:], self._peaks[1:], strict=True):
            deviation = cv2.pyrDown(deviation)
            energy = deviation * deviation
            total += energy
            np.maximum(peak, energy, out=peak)

    def detect_change(self, plane_count: int, correlation_gain: float) -> Array:
        degrees, noise, changes = plane_count - 1, self._noise, []
        for noise_gain, total, peak in zip(
            _LEVEL_NOISE_GAINS, self._sums[1:], self._peaks[1:], strict=True
        ):
            noise = cv2.pyrDown(noise)
            expected = noise * (noise_gain * correlation_gain) + _TINY
            # At a bright spot, the pyramid flattens the peak of the noise variance.
            smooth = blur_plane(expected, 1.0)
            reference = smooth + _PEAK_GAIN * np.maximum(expected - smooth, 0)
            change = compute_ramp(np.sqrt(peak * degrees / reference), *_PEAK_RANGE)
            deviation = math.sqrt(2 / degrees)
            # Clipping keeps a strong change from spreading over the pooling filters' tails.
            excess = np.minimum(total / reference - 1, _MAX_EXCESS_SCORE * deviation)
            for sigma, sample_count in _POOLINGS:
                pooled = blur_plane(excess, sigma)
                score = pooled * (math.sqrt(sample_count) / deviation)
                evidence = compute_ramp(score, *_SCORE_RANGE) * compute_ramp(pooled, *_EXCESS_RANGE)
                change = np.maximum(change, evidence)
            changes.append(change)
        # A single pixel that changes has a white spectrum, but stands out from its neighbors.
        excess = self._sums[0] / (cv2.dilate(self._sums[0], NEIGHBOR_KERNEL) + _TINY) - 1
        changes.insert(0, compute_ramp(excess * math.sqrt(degrees / 2), *_PIXEL_SCORE_RANGE))
        combined = changes[-1]
        for change in reversed(changes[:-1]):
            combined = cv2.dilate(np.maximum(cv2.pyrUp(combined), change), _NEIGHBORHOOD)
        return combined


def shift_planes(planes: Array, shift: Array) -> Array:
    """Move (..., H, W) `planes` by a (row, column) `shift` of less than one pixel."""
    if not shift.any():
        return planes
    distances = np.arange(-3, 4) + shift[:, None]
    taps = np.sinc(distances) * np.sinc(distances / 4)
    rows, columns = taps / taps.sum(axis=1, keepdims=True)
    return map_planes(planes, lambda plane: cv2.sepFilter2D(plane, -1, columns, rows))

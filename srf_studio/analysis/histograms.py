"""Histograms and moments that skip non-finite values and are defined for constant images."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from srf_studio.analysis.charts import Span, compute_bin_centers
from srf_studio.core.arrays import Array

_CONTOUR_ZOOM = 4


class Bins(NamedTuple):
    span: Span
    bin_count: int

    @classmethod
    def create_symmetric(
        cls, values: Sequence[Array], bins_per_side: int, *, is_integer: bool
    ) -> Self:
        """Create bins centered on 0 that cover the 0.9995 quantile of the magnitudes of `values`.

        If `is_integer`, the width is an odd integer, so that every bin spans equally many integers.
        """
        limit = max(compute_robust_limit(part, 0.9995) for part in values)
        width = 2 * (limit / bins_per_side // 2) + 1 if is_integer else limit / bins_per_side
        count = max(math.ceil(limit / width), 3)
        return cls((-(count + 0.5) * width, (count + 0.5) * width), 2 * count + 1)

    @classmethod
    def create_covering(cls, values: Array, bin_count: int, *, is_integer: bool) -> Self:
        """Create about `bin_count` bins from the minimum to the maximum of `values`."""
        finite_values = values[np.isfinite(values)]
        low, high = (
            (float(finite_values.min()), float(finite_values.max()))
            if finite_values.size
            else (0.0, 0.0)
        )
        width = (high - low) / bin_count or abs(high) / bin_count or 1.0
        if is_integer:
            low, width = math.floor(low) - 0.5, math.ceil(width)
        count = math.floor((high - low) / width) + 3
        return cls((low - width, low + (count - 1) * width), count)

    @property
    def width(self) -> float:
        return (self.span[1] - self.span[0]) / self.bin_count

    @property
    def centers(self) -> Array:
        return compute_bin_centers(self.span, self.bin_count)

    def compute_density(self, *axes: Array) -> Array:
        """Return the density of one 1-D array, or the joint density of two.

        Values outside `span` fall in no bin but count toward the normalization.
        """
        # In units of bins, since OpenCV's ranges are single precision.
        scaled = [((values - self.span[0]) / self.width).astype(np.float32) for values in axes]
        total = int(np.count_nonzero(np.isfinite(scaled).all(axis=0))) or 1
        images = [cv2.patchNaNs(values[None], -1) for values in scaled]
        sizes, spans = [self.bin_count] * len(axes), [0, self.bin_count] * len(axes)
        counts = cv2.calcHist(images, list(range(len(axes))), None, sizes, spans)
        density: Array = counts.reshape(sizes).astype(float) / (total * self.width ** len(axes))
        return density

    def compute_contours(self, density: Array, log_levels: Sequence[float]) -> tuple[Array, Array]:
        """Return x and y of the closed contours of a joint `density`, separated by NaN."""
        logarithm = np.log10(np.maximum(cv2.GaussianBlur(density, (5, 5), 0.8), 1e-300))
        fine = cv2.resize(logarithm, None, fx=_CONTOUR_ZOOM, fy=_CONTOUR_ZOOM)
        points = [np.zeros((0, 2))]
        for level in log_levels:
            inside = (fine > level).astype(np.uint8)
            for line in cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
                if len(line) > 4 * _CONTOUR_ZOOM:
                    ring = line[:, 0].astype(float)
                    ring = np.mean([np.roll(ring, shift, 0) for shift in range(-2, 3)], 0)[::3]
                    points += [ring, ring[:1], np.full((1, 2), np.nan)]
        x, y = (self.span[0] + (np.concatenate(points) + 0.5) * self.width / _CONTOUR_ZOOM).T
        return x, y


def compute_log_density(density: Array) -> Array:
    """Return log10 of `density`, with NaN for empty bins."""
    logarithm: Array = np.log10(np.where(density > 0, density, np.nan))
    return logarithm


def compute_robust_limit(values: Array, quantile: float) -> float:
    """Return the `quantile` of the magnitudes of the finite `values`; always positive."""
    # An odd stride avoids aliasing with the tile width.
    magnitudes = np.abs(values.ravel()[:: values.size // 50_000 | 1])
    magnitudes = magnitudes[np.isfinite(magnitudes)]
    return (
        float(np.quantile(magnitudes, quantile) or magnitudes.max()) if magnitudes.size else 0
    ) or 1.0


def round_up_limit(size: float) -> float:
    """Round `size` up to 1, 1.5, 2, 3, 5, 7, 10…, so that a scale is stable as its data change."""
    decade = 10.0 ** math.floor(math.log10(size))
    return next(step * decade for step in (1, 1.5, 2, 3, 5, 7, 10, 15) if step * decade >= size)


class Moments(NamedTuple):
    """Moments of the finite values; NaN where undefined."""

    mean: float
    variance: float
    kurtosis: float
    """3 for a Gaussian."""

    @classmethod
    def from_values(cls, values: Array) -> Self:
        finite_values = values[np.isfinite(values)].astype(float)
        if not finite_values.size:
            return cls(math.nan, math.nan, math.nan)
        mean = float(finite_values.mean())
        squares = np.square(finite_values - mean)
        variance = float(squares.mean())
        kurtosis = float(np.square(squares / variance).mean()) if variance else math.nan
        return cls(mean, variance, kurtosis)

    def compute_log_gaussian(self, values: Array) -> Array:
        """Return the natural log density at `values` of a Gaussian with this mean and variance."""
        squares = (values - self.mean) ** 2 / self.variance
        logarithm: Array = -0.5 * (squares + math.log(2 * math.pi * self.variance))
        return logarithm


def format_number(value: float) -> str:
    """Format `value` with three or four significant digits, or as a dash if it is not finite."""
    return f"{value:.{4 if 999 < abs(value) < 9999 else 3}g}" if math.isfinite(value) else "–"

"""Intensity statistics, computed once per series of planes so that tiles and previews agree.

The working range: 8-bit data, except photon counts, is used as it is. Other data that fills much of
a standard range is scaled by that range, so a crop is treated like its source. Anything else is
stretched between two quantiles. Highlights far beyond the bulk are excluded, and for denoising the
range is narrowed until the noise is as strong as in an 8-bit image. A solver's change is scaled
back and subtracted from the original values, so large offsets lose no precision.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from srf_studio.analysis.color import convert_from_opponent, convert_to_opponent
from srf_studio.analysis.patches import sample_patches, select_finite
from srf_studio.analysis.quantiles import compute_quantiles
from srf_studio.analysis.shot_noise import has_low_counts
from srf_studio.analysis.smooth_fill import fill_smoothly
from srf_studio.core.arrays import Array, Mask, get_float_dtype
from srf_studio.core.picture import Picture, Plane

WORKING_WHITE = 255.0
_STANDARD_WHITE_LEVELS = {"f": (1, 255, 4095, 65535), "i": (255, 1023, 4095, 16383, 65535)}
_SAMPLE_COUNT = 60_000
_EXTREME_SPREADS = 8
_MIN_BULK_STEPS = 5  # The bulk of pure noise spans 2.7 median steps between neighbors.
_MAX_SCENE_PIXELS = 300_000
MAX_WORKING_MAGNITUDE = 1e9  # Squares of larger values would overflow in the solvers.


@dataclass(frozen=True, eq=False)
class PlaneStatistics:
    black: float
    white: float
    """`black` and `white` are the image values that map to 0 and 255 in working units."""
    floor: float
    ceiling: float
    """`floor` and `ceiling` are the clipping levels; infinite if no clipping was detected."""
    pixels: Array
    """One plane of the series, (H, W, C)."""
    hole: Mask | None = None
    minimum: float = -math.inf
    """The lowest sampled value."""
    is_neutral: bool = False
    """Whether the sampled pixels are RGB with three equal values."""
    is_measurement: bool = False
    """Whether the intensities are quantities; set only for denoising."""
    has_measurement_content: bool = False
    """The same, ignoring depth and planes, so that 16-bit photos and scans get the photo model."""

    @classmethod
    def from_pixels(
        cls,
        pixels: Array,
        *,
        patches: Array | None = None,
        hole: Mask | None = None,
        is_counts: bool | None = None,
    ) -> Self:
        """Measure an (H, W, C) plane excluding `hole`, or the series that `patches` sample.

        `is_counts` is the result of `has_low_counts` for 8-bit pixels, if the caller has it.
        """
        if patches is None:
            picture = Picture.from_image(pixels)
            patches = sample_patches(picture, picture.list_planes(), hole=hole)
        values = select_finite(patches.ravel()[:: patches.size // _SAMPLE_COUNT // 6 * 6 + 1])
        if values.size == 0:
            values = np.zeros(1)
        levels, counts = np.unique(values, return_counts=True)
        floor = float(levels[0]) if _is_clipped(counts) else -math.inf
        ceiling = float(levels[-1]) if _is_clipped(counts[::-1]) else math.inf
        rows = patches[:, ::7]
        if is_counts is None:
            is_counts = pixels.dtype == np.uint8 and hole is None and has_low_counts(patches)
        if pixels.dtype == np.uint8 and not is_counts:  # Counts have no nominal range.
            black, white = 0.0, WORKING_WHITE
        else:
            black, white = _estimate_intensity_range(_exclude_extremes(values, rows), pixels.dtype)
        is_neutral = rows.shape[3] == 3 and not any(
            np.any((sample != rows[..., 0]) & np.isfinite(sample))
            for sample in np.moveaxis(rows[..., 1:], 3, 0)
        )
        return cls(black, white, floor, ceiling, pixels, hole, float(levels[0]), is_neutral)

    @classmethod
    def from_plane(cls, picture: Picture, plane: Plane, hole: Mask | None = None) -> Self:
        """Measure a single plane, excluding `hole` and transparent pixels."""
        patches = sample_patches(picture, [plane], hole=hole)
        return cls.from_pixels(picture.get_plane(plane), patches=patches, hole=hole)

    @property
    def gain(self) -> float:
        """Working units per image unit."""
        return WORKING_WHITE / (self.white - self.black)

    @property
    def zero_level(self) -> float:
        """The image value of no signal. Counts start at zero; other data has no known limit."""
        return 0.0 if self.minimum >= 0 else -math.inf

    def to_working(self, pixels: Array) -> Array:
        """Convert (H, W, C) `pixels` to float32 opponent channels, (C, H, W).

        Non-finite values and those beyond `MAX_WORKING_MAGNITUDE` become NaN.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = pixels.astype(get_float_dtype(pixels), order="C")
            if self.black:
                scaled -= self.black
            if self.gain != 1:
                scaled *= self.gain
            if pixels.dtype.kind == "f" and not _is_within(scaled, MAX_WORKING_MAGNITUDE):
                scaled[~(np.abs(scaled) < MAX_WORKING_MAGNITUDE)] = np.nan
            return convert_to_opponent(scaled)

    def from_working(self, channels: Array) -> Array:
        """Convert opponent `channels` to (H, W, C) floats in image units."""
        pixels: Array = np.divide(
            convert_from_opponent(channels), self.gain, dtype=get_float_dtype(self.pixels)
        )
        pixels += self.black
        return pixels

    @cached_property
    def scene(self) -> Array:
        """The plane's luminance in working units, downsampled to about `_MAX_SCENE_PIXELS`."""
        height, width = self.pixels.shape[:2]
        reduction = math.ceil(math.sqrt(height * width / _MAX_SCENE_PIXELS))
        # Four samples per axis average out most of the noise without reading every pixel.
        stride = max(reduction // 4, 1)
        luminance = self.to_working(self.pixels[::stride, ::stride])[:1]
        missing = np.isnan(luminance[0])
        if self.hole is not None:
            missing |= self.hole[::stride, ::stride]
        if missing.any():
            luminance = fill_smoothly(luminance, missing)
        size = max(width // reduction, 1), max(height // reduction, 1)
        scene: Array = cv2.resize(luminance[0], size, interpolation=cv2.INTER_AREA)
        return scene


def cast_to_dtype(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """Cast `values` to `dtype`. Integers are rounded and clipped; floats are not clipped."""
    if dtype.kind != "f":
        limits = np.iinfo(dtype.name)
        # The maximum of a 64-bit integer type rounds up as a float, and would overflow the cast.
        maximum = limits.max if limits.bits < 64 else np.nextafter(float(limits.max), 0)
        values = np.rint(values)
        values.clip(limits.min, maximum, out=values)
    return values.astype(dtype, copy=False)


def _is_within(values: Array, magnitude: float) -> bool:
    """Return whether all `values` are below `magnitude`; False if one is NaN."""
    return bool(-magnitude < values.min(initial=0) and values.max(initial=0) < magnitude)


def _is_clipped(counts: Array) -> bool:
    """Return whether the first bin of `counts` is a spike caused by clipping a smooth slope.

    Photon counts also peak at zero, without any bias, but their next bins fall steeply.
    """
    if len(counts) < 3:
        return False
    first, second, third, fourth = [*counts[:4].tolist(), 0][:4]
    # The toe of a tone curve can crowd the second bin, so the fourth may show the slope instead.
    is_smooth = max(2 * third, 4 * fourth) + 6 >= second
    return bool(first >= max(3, counts.sum() / 5000, 2 * second) and is_smooth)


def _exclude_extremes(values: Array, rows: Array) -> Array:
    """Drop the `values` far outside the bulk, unless the bulk is only the noise along `rows`."""
    lowest, low, high, highest = compute_quantiles(values, [0.005, 0.1, 0.9, 0.995])
    spread = high - low
    if max(highest - high, low - lowest) <= _EXTREME_SPREADS * spread:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(np.diff(rows, axis=2))
    steps = steps[np.isfinite(steps)]
    if steps.size == 0 or not 0 < _MIN_BULK_STEPS * np.median(steps) < spread:
        return values
    bulk: Array = values[(values > low - 2 * spread) & (values < high + 2 * spread)]
    return bulk


def _estimate_intensity_range(values: Array, dtype: np.dtype[np.generic]) -> tuple[float, float]:
    """Return (black, white): a standard range if `values` span one, else their own range.

    A standard range is preferred because crops of the image then share it.
    """
    low, high = map(float, compute_quantiles(values, [0.005, 0.995]))
    for white in _STANDARD_WHITE_LEVELS["f" if dtype.kind == "f" else "i"]:
        if low >= -0.75 * white and high <= 1.75 * white and high - low >= 0.35 * white:
            overflows = dtype.kind != "f" and high > 1.2 * white
            if not overflows:
                return 0.0, float(white)
    if low == high:
        low, high = float(values.min()), float(values.max())
    return (low, high) if low < high else (low, low + (abs(low) or 1.0))

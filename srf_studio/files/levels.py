"""Black and white levels, and rescaling between bit depths."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from srf_studio.core.arrays import Array
from srf_studio.core.picture import Frame, Picture

_TARGET_SAMPLE_COUNT = 200_000
_VALUES_PER_BAND = 1 << 18


class Levels(NamedTuple):
    black: float
    white: float


def get_full_scale(dtype: DTypeLike) -> float:
    """Return the nominal white and opaque alpha value: 1 for floats, else the dtype's maximum."""
    resolved_dtype = np.dtype(dtype)
    return 1.0 if resolved_dtype.kind == "f" else float(np.iinfo(resolved_dtype.str).max)


def compute_auto_levels(picture: Picture, frame: Frame | None = None, channel: int = 0) -> Levels:
    """Return levels at the 0.1 and 99.9 percentiles, for automatic contrast stretching.

    If `frame` is given, only frames of the same channel are sampled, and `channel` selects one of
    several independent samples.
    """
    values = _sample_finite_values(picture, frame, channel)
    if values.size:
        for outlier_fraction in (0.001, 0):
            black, white = np.quantile(values, [outlier_fraction, 1 - outlier_fraction])
            if black < white:
                return Levels(float(black), float(white))
    return _get_constant_image_levels(
        float(values[0]) if values.size else 0, get_full_scale(picture.pixels.dtype)
    )


def compute_default_levels(
    picture: Picture, frame: Frame | None = None, channel: int = 0
) -> Levels:
    """Return the dtype's nominal range, or the data range if the nominal range is unsuitable.

    It is unsuitable for 12-bit data in a 16-bit file, a large offset, or floats far outside 0 to 1.
    """
    dtype = picture.pixels.dtype
    nominal = Levels(0.0, get_full_scale(dtype))
    is_photo = picture.metadata.icc or picture.metadata.format in ("RAW", "HEIC", "AVIF")
    if dtype == np.uint8 or "ink" in picture.samples or (is_photo and dtype.kind == "u"):
        return nominal
    values = _sample_finite_values(picture, frame, channel)
    if not values.size:
        return nominal
    low, low_percentile, high_percentile, high = (
        np.quantile(values, [0, 0.01, 0.99, 1]) / nominal.white
    )
    is_in_range = (
        low_percentile >= -0.25 and high_percentile <= 1.25
    )  # Noise may exceed the nominal range.
    has_contrast = high > 1 / 4 and high - low > 1 / 16 and dtype.kind != "i"
    if is_in_range and has_contrast:
        return nominal
    is_wide = dtype.kind == "f" or dtype.itemsize > 2
    if is_wide and -25 < values.min() < 128 < values.max() < 280:  # 8-bit range, wider dtype.
        return Levels(0.0, 255.0)
    if low == high:
        return _get_constant_image_levels(float(values[0]), nominal.white)
    return Levels(float(values.min()), float(values.max()))


def compute_export_levels(picture: Picture, bits: int) -> Levels:
    """Return the levels for saving with `bits` bits.

    They depend on the values only where the dtype implies no range, so the frames of a series are
    all scaled alike, however dark each one is.
    """
    dtype, declared_bits = picture.pixels.dtype, picture.metadata.significant_bits
    if dtype.kind == "u" and dtype.itemsize <= 2:
        is_valid = declared_bits and int(picture.pixels.max()).bit_length() <= declared_bits < 16
        return Levels(0.0, 2.0 ** (declared_bits or 0) - 1 if is_valid else get_full_scale(dtype))
    levels = compute_default_levels(picture)
    if dtype.kind == "f":
        is_dark_frame = levels.black >= -0.25 and 1 / 255 < levels.white <= 1.25
        return Levels(0.0, 1.0) if is_dark_frame and -levels.black < levels.white / 2 else levels
    fits_16_bits = 0 <= picture.pixels.min() <= picture.pixels.max() < 2**16
    return Levels(0.0, 65535.0) if fits_16_bits and (bits, levels) != (8, (0, 255)) else levels


def rescale_to_dtype(pixels: Array, levels: Levels, dtype: DTypeLike) -> Array:
    """Map `levels` to the range of an unsigned type, rounding and clipping. NaN becomes black."""
    max_value = get_full_scale(dtype)
    if pixels.dtype == dtype and levels == (0, max_value):
        return pixels
    result = np.empty(pixels.shape, dtype)
    gain = max_value / ((levels.white - levels.black) or 1e-30)
    precision = np.result_type(pixels.dtype, np.float32)
    rows_per_band = max(1, _VALUES_PER_BAND * len(pixels) // max(pixels.size, 1))
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(pixels), rows_per_band):
            band = np.subtract(pixels[start : start + rows_per_band], levels.black, dtype=precision)
            band *= gain
            band += 0.5
            np.fmax(band, 0, out=band)
            result[start : start + rows_per_band] = np.fmin(band, max_value, out=band)
    return result


def _get_constant_image_levels(value: float, white: float) -> Levels:
    """Return levels for a constant image of the given `value`."""
    return Levels(0.0, white) if 0 <= value <= white else Levels(*sorted((0.0, 2 * value)))


def _sample_finite_values(picture: Picture, frame: Frame | None, channel: int) -> Array:
    """Return finite values sampled on a regular grid over the planes."""
    frames = picture.list_frames()
    if frame is not None and "C" in picture.axes:
        axis = picture.axes.index("C")
        frames = [
            candidate_frame for candidate_frame in frames if candidate_frame[axis] == frame[axis]
        ]
    frames = frames[:: math.ceil(len(frames) / 31)]
    planes = [
        picture.get_plane(plane)
        for candidate_frame in frames
        for index, plane in enumerate(picture.list_planes(candidate_frame))
        if frame is None or index == channel
    ]
    step = math.ceil(math.sqrt(sum(plane.size for plane in planes) / _TARGET_SAMPLE_COUNT))
    values = np.concatenate([plane[::step, ::step].ravel() for plane in planes]).astype(float)
    finite: Array = values[np.isfinite(values) & (values != picture.metadata.nodata)]
    return finite

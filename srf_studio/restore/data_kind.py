"""Tell measurement data, whose intensities are quantities, from photos and documents."""

from collections.abc import Callable

import numpy as np

from srf_studio.analysis.noise import PlaneNoise, compute_noise_rise
from srf_studio.analysis.patches import select_finite
from srf_studio.analysis.quantiles import compute_quantiles
from srf_studio.core.arrays import Array
from srf_studio.core.picture import Picture
from srf_studio.fields.model_file import Content

_MAX_SAMPLE_COUNT = 60_000
_MAX_8_BIT_COUNT = 20
_MAX_DARK_MEDIAN = 0.3  # A fraction of the value range.
_MAX_BACKGROUND_SPREAD = 2.0  # The interquartile range over σ; pure noise has 1.35.
_MIN_STAR_SIGMAS = 7.5
_LIKELY_NOISE_RISE, _CERTAIN_NOISE_RISE = 1.12, 1.6


def has_measurement_layout(
    picture: Picture, sample_count: int, *, has_explicit_sigma: bool
) -> bool:
    """Return whether `picture` is a stack, or its planes are gray with more than 8 bits.

    Floats with a given sigma do not count, since they may be a photo with simulated noise.
    """
    if len(picture.list_frames()) > 1 and not picture.metadata.durations:
        return True
    dtype = picture.pixels.dtype
    is_simulated = dtype.kind == "f" and has_explicit_sigma
    return _is_gray(picture, sample_count) and dtype.itemsize > 1 and not is_simulated


def has_measurement_content(
    picture: Picture,
    patches: Array,
    get_noise: Callable[[], PlaneNoise],
    has_low_counts: Callable[[], bool],
    *,
    has_explicit_sigma: bool = False,
) -> bool:
    """Return whether `patches` (N, h, w, C) sample counts, a micrograph or a star field.

    `get_noise` and `has_low_counts` measure `patches`, and are called only if needed.
    """
    dtype, is_gray = picture.pixels.dtype, _is_gray(picture, patches.shape[3])
    pixels = patches.reshape(-1, patches.shape[3])
    values = select_finite(pixels[:: len(pixels) // _MAX_SAMPLE_COUNT + 1])
    if values.size == 0:
        return False
    low, lower, median, upper, high = compute_quantiles(values, [0.0002, 0.25, 0.5, 0.75, 0.9998])
    max_count = 255 if dtype.kind != "f" and dtype.itemsize > 1 else _MAX_8_BIT_COUNT
    is_integral = low >= 0 and np.array_equal(values, np.rint(values))
    if is_integral and (high <= max_count or (not has_explicit_sigma and has_low_counts())):
        return True
    if median - low >= _MAX_DARK_MEDIAN * (high - low):
        return False
    noise = get_noise()
    min_noise_rise = _CERTAIN_NOISE_RISE if has_explicit_sigma else _LIKELY_NOISE_RISE
    # Noise in a gray photo, after its tone curve, is strongest in the shadows.
    is_micrograph = is_gray and compute_noise_rise(noise.knot_factors) > min_noise_rise
    has_flat_background = upper - lower < _MAX_BACKGROUND_SPREAD * noise.sigma
    has_stars = high - median > _MIN_STAR_SIGMAS * noise.sigma
    return bool(is_micrograph or (has_flat_background and has_stars))


def classify_content(noise: PlaneNoise, *, is_measurement: bool) -> Content:
    """Return which default model denoises the channels that have `noise`."""
    return "color" if noise.channels > 1 else "measurement" if is_measurement else "gray"


def _is_gray(picture: Picture, sample_count: int) -> bool:
    return sample_count == 1 and "ink" not in picture.samples

"""Subtract a weighted residual from the image. Changing the weights needs no new solve."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.color import convert_from_opponent, convert_to_opponent
from srf_studio.core.arrays import Array, Mask, Rect, get_float_dtype
from srf_studio.core.picture import Plane
from srf_studio.restore.channel_solver import ChannelSolver
from srf_studio.restore.detail import compute_retained_detail
from srf_studio.restore.intensity import restore_intensity
from srf_studio.restore.methods import find_method
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.settings import DenoiseSettings

_GRAIN_BLUR_SIGMA = 1.2


class Residual(NamedTuple):
    """The solver's input minus its current estimate in a plane's `window`, in working units."""

    plane: Plane
    window: Rect
    values: Array
    energy: Array | float
    maps: Mapping[str, Array]
    observed: Array
    """The solver's input: the image without its hot pixels and fixed pattern."""
    sensor_excess: Array | None
    missing: Mask | None
    spot_weight: Array | float = 1.0
    """0 where the estimate comes from a temporal mean, whose spots already have their flux."""
    is_squared_change: bool = False
    """Whether `energy` is a map of the squared change in image units, to be reported as an RMS."""


def strip_blend_settings(settings: DenoiseSettings) -> DenoiseSettings:
    """Reset the blend-only fields, so that settings that can share a solve compare equal."""
    return settings.with_changes(
        strength=max(settings.strength, 1), detail=0, brightness_amount=1, colour_amount=1, grain=0
    )


def compute_change(
    residual: Residual, region: Rect, settings: DenoiseSettings, solver: ChannelSolver
) -> Array:
    """Return what to add to `region` of the plane, (H, W, C) in image units."""
    values = residual.values.copy()
    if settings.detail and "detail" in find_method(settings.method, "denoise").options:
        values[0] -= compute_retained_detail(residual.observed[0], values[0], settings.detail)
    if settings.grain:
        values[0] -= settings.grain * (
            values[0] - cv2.GaussianBlur(values[0], (0, 0), _GRAIN_BLUR_SIGMA)
        )
    if solver.preserves_intensity:
        values = restore_sample_intensities(
            residual.observed, values, solver, residual.missing, residual.spot_weight
        )
    if residual.sensor_excess is not None:
        values += residual.sensor_excess
    if residual.missing is not None:
        values[:, residual.missing] = 0
    amounts = np.array([settings.brightness_amount, *[settings.colour_amount] * 2][: len(values)])
    change = convert_from_opponent(
        values[:, *region.relative_to(residual.window).slices], -min(settings.strength, 1) * amounts
    )
    statistics = solver.statistics
    change = change.astype(get_float_dtype(statistics.pixels), copy=False)
    if statistics.gain != 1:
        change /= statistics.gain
    return change


def restore_sample_intensities(
    observed: Array,
    residual: Array,
    solver: ChannelSolver,
    missing: Mask | None = None,
    spot_weight: Array | float = 1.0,
) -> Array:
    """Apply `restore_intensity` to each sample of the opponent `residual`."""
    statistics = solver.statistics
    minimum = (statistics.zero_level - statistics.black) * statistics.gain
    noisy_samples, residual_samples = (
        np.moveaxis(convert_from_opponent(channels), 2, 0) for channels in (observed, residual)
    )
    corrected = [
        restore_intensity(
            noisy,
            removed,
            solver.noise,
            minimum,
            missing,
            spot_weight,
            is_spot_field=solver.is_spot_field,
        )
        for noisy, removed in zip(noisy_samples, residual_samples, strict=True)
    ]
    return convert_to_opponent(np.dstack(corrected))


def apply_change(pixels: Array, change: Array, statistics: PlaneStatistics) -> Array:
    """Return `pixels + change` as floats, without crossing the image's clipping levels."""
    with np.errstate(invalid="ignore"):
        values: Array = pixels + change
    # At a clipping level, the result must not exceed both that level and the input value.
    floor, ceiling = statistics.floor, statistics.ceiling
    if math.isinf(floor) and math.isinf(ceiling):
        return values
    if floor <= pixels.min() and pixels.max() <= ceiling:
        return values.clip(floor, ceiling, out=values)
    if math.isfinite(floor):
        np.maximum(values, np.minimum(pixels, pixels.dtype.type(floor)), out=values)
    if math.isfinite(ceiling):
        np.minimum(values, np.maximum(pixels, pixels.dtype.type(ceiling)), out=values)
    return values

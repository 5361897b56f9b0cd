"""The `levels` operation: black point, white point and gamma for each channel."""

import math
from functools import lru_cache
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, field_validator

from srf_studio.analysis.patches import group_planes_by_channel
from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.parameters import Hints, Parameters
from srf_studio.core.picture import Frame, Picture, Plane
from srf_studio.files.levels import get_full_scale
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.operations.spec import ImageSpec
from srf_studio.restore.plane_statistics import cast_to_dtype
from srf_studio.restore.progress import ProgressGenerator

MIN_GAMMA, MAX_GAMMA = 0.1, 10.0
_MAX_CACHED_TABLES = 8
_SAMPLE_COUNT = 200_000
_MAX_SAMPLED_PLANES = 16
_CLIPPED_FRACTION = 0.0005
_BORDER_FRACTION = 0.05
_MIDTONE_RANGE = (0.02, 0.95)
_CRUSHED_LEVEL, _MIN_CRUSHED_FRACTION = 0.04, 0.1
_TONE_BAND_COUNT, _MIN_TONE_TO_VARIATION, _MAX_MONOCHROME_VARIATION = 16, 3, 0.03
_BAND_COUNT = 5
_MAX_LOG_GAMMA, _CAST_BIN_COUNT, _CAST_BLUR_BINS = 0.6, 61, 2.0
_CAST_PRIOR_SIGMA = 0.1
_DENSITY_FLOOR = 1e-3

_PerChannel = float | tuple[float, ...] | None


class LevelsParameters(Parameters):
    """Each value is one number for all channels, or one for each. Alpha is not a channel."""

    black: Annotated[_PerChannel, Hints(none_label="Default")] = Field(
        default=None, title="Black", description="The input value that becomes 0."
    )
    white: Annotated[_PerChannel, Hints(none_label="Default")] = Field(
        default=None,
        title="White",
        description="The input value that becomes the dtype's maximum, or 1 for floats.",
    )
    gamma: Annotated[_PerChannel, Hints(none_label="Default")] = Field(
        default=None, title="Gamma", description="Above 1 brightens the midtones."
    )
    auto: Annotated[bool, Hints(advanced=True)] = Field(
        default=False,
        title="Measure in each image",
        description="Measure each value that is not given, so that a preset restores the contrast"
        " and removes the cast of each image.",
    )

    @field_validator("gamma")
    @classmethod
    def _check_gamma(cls, gamma: _PerChannel) -> _PerChannel:
        values = np.asarray(1 if gamma is None else gamma)
        if not ((values >= MIN_GAMMA) & (values <= MAX_GAMMA)).all():
            raise InvalidInputError(
                f"gamma must be a number from {MIN_GAMMA:g} to {MAX_GAMMA:g}, not {gamma!r}."
            )
        return gamma


def render_levels(request: RenderRequest, parameters: LevelsParameters) -> ProgressGenerator[None]:
    picture, automatic = request.picture, None
    if parameters.auto:
        if LevelsParameters not in request.cache:
            request.cache[LevelsParameters] = estimate_levels(picture)
        automatic = request.cache[LevelsParameters]
    levels = _resolve_levels(picture, parameters, automatic)
    full_scale, no_data = get_full_scale(picture.pixels.dtype), picture.metadata.nodata

    def adjust_pixels(frame: Frame, pixels: Array) -> Array:
        for plane in picture.list_planes(frame):
            samples = np.moveaxis(pixels[..., plane.samples], 2, 0)
            for channel, values in enumerate(samples, plane.channel * len(samples)):
                black, white, gamma = levels[channel].tolist()
                if (black, white, gamma) != (0, full_scale, 1):
                    adjusted = _apply_curve(values, black, white, gamma) * full_scale
                    np.copyto(values, adjusted, where=no_data is None or values != no_data)
        return pixels

    dtype = picture.pixels.dtype
    is_discrete = dtype in (np.uint8, np.uint16) and request.input_buffer.remainder is None
    if not is_discrete or math.prod(picture.size) <= np.iinfo(dtype).max:
        return request.process_tiles(
            lambda frame, tile: adjust_pixels(frame, request.read_pixels(frame, tile))
        )

    @lru_cache(_MAX_CACHED_TABLES)
    def compute_table(frame: Frame) -> Array:
        ramp = np.arange(np.iinfo(dtype).max + 1, dtype=np.float32)
        table = adjust_pixels(frame, np.tile(ramp[:, None, None], len(picture.samples)))
        # The pipeline's own rounding avoids the no-data value.
        return cast_to_dtype(table, request.dtype) if no_data is None else table

    return request.process_tiles(
        lambda frame, tile: _look_up_values(
            picture.get_frame(frame)[tile.slices], compute_table(frame)
        )
    )


def estimate_levels(picture: Picture) -> LevelsParameters:
    """Return levels that stretch each channel to full range, and make near-gray midtones gray.

    A monochrome print whose tone cannot be removed keeps its hue.
    """
    full_scale, rows = get_full_scale(picture.pixels.dtype), []
    for planes in group_planes_by_channel(picture):
        values = _sample_pixels(picture, planes)
        black, white = np.zeros(values.shape[1]), np.full(values.shape[1], full_scale)
        if len(values):
            low, high = np.quantile(values, [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION], axis=0)
            black, white = np.where(low < high, low, black), np.where(low < high, high, white)
        stretched = (values - black) / (white - black)
        gamma = _estimate_gamma(stretched)
        if _has_irreversible_tone(stretched.clip(0, 1) ** (1 / gamma)):
            # Separate curves would only rotate its hue, such as from sepia to olive.
            black[:], white[:], gamma[:] = black.min(), white.max(), 1
        rows.append([black, white, gamma])
    blacks, whites, gammas = np.concatenate(rows, axis=1).tolist()
    return LevelsParameters(black=blacks, white=whites, gamma=gammas)


def _look_up_values(pixels: Array, table: Array) -> Array:
    """Map (H, W, S) `pixels` through `table`, (values, 1, S)."""
    columns = np.ascontiguousarray(table[:, 0].T)
    return np.dstack([column.take(pixels[..., sample]) for sample, column in enumerate(columns)])


def _apply_curve(values: Array, black: float, white: float, gamma: float) -> Array:
    """Map `black` to 0 and `white` to 1. Values beyond them are extrapolated, not clipped."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled: Array = (values - black) / (white - black)
        return scaled if gamma == 1 else np.copysign(np.abs(scaled) ** (1 / gamma), scaled)


def _resolve_levels(
    picture: Picture, parameters: LevelsParameters, automatic: LevelsParameters | None
) -> Array:
    """Return the black, white and gamma of each channel, with shape (channels, 3)."""
    last_frame = tuple(length - 1 for length in picture.stack_shape)
    last_plane = picture.list_planes(last_frame)[-1]
    channel_count = (last_plane.channel + 1) * picture.get_plane(last_plane).shape[2]
    defaults = {"black": 0, "white": get_full_scale(picture.pixels.dtype), "gamma": 1}
    levels = np.empty((channel_count, 3))
    for column, (name, default) in zip(levels.T, defaults.items(), strict=True):
        candidates = getattr(parameters, name), getattr(automatic, name, None), default
        value = next(candidate for candidate in candidates if candidate is not None)
        if np.size(value) not in (1, channel_count):
            raise InvalidInputError(
                f"{name} has {np.size(value)} values, but the image has {channel_count} channels."
            )
        column[:] = value
    for black, white, _ in levels:
        if black >= white:
            raise InvalidInputError(f"black must be below white; got {black:g} and {white:g}.")
    return levels


def _check_input(spec: ImageSpec, parameters: LevelsParameters) -> ImageSpec:
    if not parameters.auto:
        _resolve_levels(spec.template, parameters, None)
    return spec


def _sample_pixels(picture: Picture, planes: list[Plane]) -> Array:
    """Return (N, samples) valid pixels from the interior, to exclude a print's border."""
    planes = planes[:: math.ceil(len(planes) / _MAX_SAMPLED_PLANES)]
    stride = math.ceil(math.sqrt(math.prod(picture.size) * len(planes) / _SAMPLE_COUNT))
    borders = (int(length * _BORDER_FRACTION) for length in picture.size)
    grid = tuple(slice(border, -border or None, stride) for border in borders)
    samples = []
    for plane in planes:
        values, alpha = picture.get_plane(plane)[grid], picture.get_alpha(plane.frame)
        is_valid = (np.isfinite(values) & (values != picture.metadata.nodata)).all(axis=2)
        samples.append(values[is_valid if alpha is None else is_valid & (alpha[grid] > 0)])
    return np.concatenate(samples).astype(float)


def _has_irreversible_tone(values: Array) -> bool:
    """Return whether corrected (N, samples) `values` are a toned monochrome with a black channel.

    No curve can neutralize the tone where one channel is black and another still has detail.
    """
    if len(values) < _TONE_BAND_COUNT:
        return False
    if np.ptp((values < _CRUSHED_LEVEL).mean(axis=0)) < _MIN_CRUSHED_FRACTION:
        return False
    brightness = values.mean(axis=1)
    bands = np.array_split((values - brightness[:, None])[brightness.argsort()], _TONE_BAND_COUNT)
    tones = np.concatenate([np.broadcast_to(np.median(band, axis=0), band.shape) for band in bands])
    tone, variation = (
        np.linalg.norm(chroma, axis=1).mean() for chroma in (tones, np.concatenate(bands) - tones)
    )
    return bool(variation < min(tone / _MIN_TONE_TO_VARIATION, _MAX_MONOCHROME_VARIATION))


def _estimate_gamma(values: Array) -> Array:
    """Return each channel's gamma that removes a cast from (N, samples) `values` in 0 to 1.

    A channel's gamma shifts log(-log(value)) by a constant, so all grays share one pair of channel
    differences, whatever their brightness. A colored object matches in only some brightness bands.
    """
    midtones = values[((values > _MIDTONE_RANGE[0]) & (values < _MIDTONE_RANGE[1])).all(axis=1)]
    if values.shape[1] == 1 or len(midtones) == 0:
        return np.ones(values.shape[1])
    red, green, blue = np.log(-np.log(midtones)).T
    edges = np.linspace(-_MAX_LOG_GAMMA, _MAX_LOG_GAMMA, _CAST_BIN_COUNT + 1)
    centers = (edges[1:] + edges[:-1]) / 2
    log_posterior = -0.5 * (centers[:, None] ** 2 + centers**2) / _CAST_PRIOR_SIGMA**2
    bands = (midtones.mean(axis=1) * _BAND_COUNT).astype(int)
    for is_in_band in (bands == band for band in np.unique(bands)):
        counts = np.histogram2d((red - green)[is_in_band], (blue - green)[is_in_band], edges)[0]
        density = cv2.GaussianBlur(counts / is_in_band.sum(), (0, 0), _CAST_BLUR_BINS)
        log_posterior += np.log(density + _DENSITY_FLOOR)
    red_index, blue_index = np.unravel_index(log_posterior.argmax(), log_posterior.shape)
    log_gamma = np.array([centers[red_index], 0, centers[blue_index]])
    gamma: Array = np.exp(log_gamma - log_gamma.mean()).round(3)
    return gamma


OPERATION = Operation(
    "Levels",
    LevelsParameters,
    render_levels,
    describe_output=_check_input,
    estimate_parameters=estimate_levels,
)

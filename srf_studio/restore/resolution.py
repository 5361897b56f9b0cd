"""Sharpen or enlarge one tile of an image."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Frame, Picture
from srf_studio.fields.detail import (
    MAX_SINGLE_PASS_SCALE,
    NEIGHBORHOOD,
    RECEPTIVE_RADIUS,
    SIZE_MULTIPLE,
    SamplingGrid,
    can_deblur_while_enlarging,
    enlarge_samples,
    sharpen_samples,
)
from srf_studio.fields.model_file import ModelFile
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.sample_range import PixelReader, SampleRange
from srf_studio.restore.settings import DenoiseSettings

_MAX_WORKING_SIGMA = 7  # The strongest noise that the network was trained on.
SAMPLE_LIMITS = -128, 384
"""The range of the networks' input."""
_EXPOSURE_RATIO = 16
_INTERPOLATION_RADIUS, _FIRST_PASS_RADIUS = 2, 16  # In input pixels.


def measure_sample_range(statistics_cache: StatisticsCache, channel: int) -> SampleRange:
    """Return the working range of `channel`, widened until its noise suits the network."""
    statistics = statistics_cache.get_statistics(channel)
    sample_range = SampleRange.from_statistics(statistics_cache.picture, statistics)
    sigma = statistics_cache.get_noise(channel, DenoiseSettings()).sigma
    return sample_range._replace(unit=max(sample_range.unit, sigma / _MAX_WORKING_SIGMA))


class ResolutionRestorer:
    """`ranges` and the blur `radii`, in input pixels, have one entry for each channel."""

    def __init__(
        self,
        picture: Picture,
        read_pixels: PixelReader,
        model: ModelFile,
        ranges: list[SampleRange],
        radii: list[float],
    ) -> None:
        self._picture, self._read_pixels, self._model = picture, read_pixels, model
        self._ranges, self._radii = ranges, radii

    def sharpen_tile(self, frame: Frame, tile: Rect, *, amount: float = 1) -> Array:
        """Return the (H, W, S) float pixels of `tile`, with the change multiplied by `amount`."""
        window = _expand_tile(tile, RECEPTIVE_RADIUS, self._picture.size)
        pixels = self._read_pixels(frame, window)
        for plane in self._picture.list_planes(frame):
            sample_range, radius = self._ranges[plane.channel], self._radii[plane.channel]
            if radius:
                samples, missing = sample_range.convert_to_samples(
                    self._picture, plane, window, pixels
                )
                samples += amount * (self._sharpen_samples(samples, radius) - samples)
                sample_range.write_samples(samples, pixels[..., plane.samples], missing)
        return pixels[tile.relative_to(window).slices]

    def enlarge_tile(self, frame: Frame, tile: Rect, *, size: tuple[int, int]) -> Array:
        """Return the (H, W, S) float pixels of `tile` in the image enlarged to `size`."""
        picture, window = self._picture, _expand_tile(tile, RECEPTIVE_RADIUS, size)
        scales = size[0] / picture.size[0], size[1] / picture.size[1]
        rows, columns = (
            (np.arange(span.start, span.stop) + 0.5) / scale - 0.5
            for span, scale in zip(window.slices, scales, strict=True)
        )
        margin = _INTERPOLATION_RADIUS
        if any(self._radii):
            margin = RECEPTIVE_RADIUS
        elif max(scales) > MAX_SINGLE_PASS_SCALE:
            margin = _FIRST_PASS_RADIUS
        source = _expand_tile(
            Rect(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1),
            margin,
            picture.size,
        )
        grid = SamplingGrid(rows - source.top, columns - source.left, scales)
        pixels, alpha = self._read_pixels(frame, source), picture.get_alpha(frame)
        result = np.moveaxis(grid.sample_nearest(np.moveaxis(pixels, 2, 0)), 0, 2).copy()
        for plane in picture.list_planes(frame):
            sample_range, radius = self._ranges[plane.channel], self._radii[plane.channel]
            samples, missing = sample_range.convert_to_samples(picture, plane, source, pixels)
            if radius and not can_deblur_while_enlarging(max(scales), radius):
                samples, radius = self._sharpen_samples(samples, radius), 0
            enlarge = partial(enlarge_samples, self._model, grid=grid, radius=radius)
            enlarged = _restore_exposures(samples, enlarge, grid.sample_nearest)
            if alpha is not None:  # Transparent pixels keep the fill, as they may become visible.
                missing &= alpha[source.slices] != 0
            missing = grid.sample_nearest(missing)
            sample_range.write_samples(enlarged, result[..., plane.samples], missing)
        for index, name in enumerate(picture.samples):
            if name in ("alpha", "extra"):
                result[..., index] = _interpolate_without_overshoot(pixels[..., index], grid)
        return result[tile.relative_to(window).slices]

    def _sharpen_samples(self, samples: Array, radius: float) -> Array:
        sharpen = partial(sharpen_samples, self._model, radius=radius)
        return _restore_exposures(samples, sharpen, lambda values: values)


def _expand_tile(tile: Rect, margin: int, size: tuple[int, int]) -> Rect:
    return tile.expand_by(margin).align_to_grid(SIZE_MULTIPLE).intersect_with(Rect.from_shape(size))


def _restore_exposures(
    samples: Array, restore: Callable[[Array], Array], sample_nearest: Callable[[Array], Array]
) -> Array:
    """Apply `restore` in the network's range, and at lower exposures to the samples beyond it."""

    def restore_exposure(divisor: int) -> tuple[Array, Array]:
        scaled = samples / divisor
        clipped = scaled.clip(*SAMPLE_LIMITS)
        estimate = restore(clipped)
        if not np.ptp(clipped, axis=(1, 2)).any():  # Free of the network's small bias.
            estimate = sample_nearest(clipped)
        return estimate * divisor, (clipped != scaled).any(0).astype(np.uint8)

    divisor = 1
    result, is_clipped = restore_exposure(divisor)
    while is_clipped.any():
        divisor *= _EXPOSURE_RATIO
        is_replaced = sample_nearest(cv2.dilate(is_clipped, NEIGHBORHOOD)) != 0
        estimate, is_clipped = restore_exposure(divisor)
        # A slight undershoot at this exposure would be a black ring at the first.
        minima = np.array([cv2.erode(channel, NEIGHBORHOOD, iterations=2) for channel in samples])
        np.maximum(estimate, sample_nearest(minima), out=result, where=is_replaced)
    return result


def _interpolate_without_overshoot(values: Array, grid: SamplingGrid) -> Array:
    values = np.ascontiguousarray(values)
    minima, maxima = (
        grid.sample_nearest(select(values, NEIGHBORHOOD)) for select in (cv2.erode, cv2.dilate)
    )
    interpolated = grid.create_interpolation(values.shape).apply_forward(values)
    result: Array = np.fmin(np.fmax(interpolated, minima), maxima)
    return result

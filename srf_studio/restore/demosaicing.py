"""Camera RGB from sensor data, computed by the `raw` network once for each tile."""

import math
import threading
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np

from srf_studio.analysis.mosaic_noise import (
    PATCH_SIZE,
    estimate_sensor_noise,
    sample_mosaic_patches,
)
from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Picture
from srf_studio.core.threads import get_core_count
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.raw_field import ALIGNMENT, MARGIN, demosaic_and_denoise
from srf_studio.fields.runtime import load_result_network
from srf_studio.files.raw.interpolation import interpolate_sites
from srf_studio.files.raw.sensor import WHITE, SensorImage, quantize_to_uint16, repeat_pattern
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.progress import ProgressGenerator, create_heartbeat
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.tiles import plan_parallel_tiles, split_evenly

_CONCURRENT_PIXELS = 1_600_000  # Bounds the network's memory, summed over all threads.
_TILE_SIZE_RANGE = (256, 512)
_RESIDUAL_MARGIN = 2
_NEIGHBORHOOD = np.ones((5, 5), np.uint8)  # It contains all three colors, even at a corner.


class Demosaicer:
    """Caches the network's output, so that only a strength above 1 runs the network again."""

    def __init__(self, sensor: SensorImage, model: ModelFile) -> None:
        self.model = model
        self._sensor, self._network = _detach_sensor(sensor), load_result_network(model, "stages")
        self._noise = measure_noise(sensor)
        tile_size = int(
            np.clip(math.sqrt(_CONCURRENT_PIXELS / get_core_count()), *_TILE_SIZE_RANGE)
        )
        aligned_crop = sensor.crop.align_to_grid(ALIGNMENT)
        self.tiles = [
            tile.intersect_with(sensor.crop)
            for tile in plan_parallel_tiles(aligned_crop, tile_size, ALIGNMENT, MARGIN)
        ]
        self._locks = {tile: threading.Lock() for tile in self.tiles}
        self._estimates: dict[Rect, tuple[float, Array]] = {}

    def __call__(self, rect: Rect, strength: float) -> Array:
        """Return the uint16 camera RGB of `rect`, which lies inside the sensor's crop."""
        camera_rgb = np.empty((*rect.shape, 3), np.uint16)
        for tile in self.tiles:
            if (part := tile.intersect_with(rect)).size:
                camera_rgb[part.relative_to(rect).slices] = self._read_part(tile, part, strength)
        return camera_rgb

    def _read_part(self, tile: Rect, part: Rect, strength: float) -> Array:
        stored_rect, window = (
            rect.expand_by(_RESIDUAL_MARGIN).intersect_with(self._sensor.bounds)
            for rect in (tile, part)
        )
        noise_scale = max(strength, 1)
        with self._locks[tile]:
            if tile not in self._estimates or self._estimates[tile][0] != noise_scale:
                estimate = self._run_network(tile, stored_rect, noise_scale)
                self._estimates[tile] = noise_scale, estimate
            estimate = self._estimates[tile][1][window.relative_to(stored_rect).slices]
        if strength < 1:
            estimate = self._restore_noise(estimate, window, 1 - strength)
        return estimate[part.relative_to(window).slices]

    def _run_network(self, tile: Rect, output_rect: Rect, noise_scale: float) -> Array:
        sensor = self._sensor
        window = tile.align_to_grid(ALIGNMENT).expand_by(MARGIN).intersect_with(sensor.bounds)
        mosaic, colors = np.minimum(sensor.read_mosaic(window), 1), sensor.read_colors(window)
        planes = demosaic_and_denoise(
            self._network, mosaic, colors, sensor.as_shot_gains, self._noise * noise_scale**2
        )
        is_unclipped = sensor.samples[window.slices] < sensor.white_level
        if not is_unclipped.all():  # Inside a clipped region the network would leave faint noise.
            for color, plane in enumerate(planes):
                unclipped_sites = (is_unclipped & (colors == color)).view(np.uint8)
                plane[cv2.dilate(unclipped_sites, _NEIGHBORHOOD) == 0] = 1
        inner = output_rect.relative_to(window).slices
        return cv2.merge([quantize_to_uint16(plane[inner]) for plane in planes])

    def _restore_noise(self, estimate: Array, window: Rect, fraction: float) -> Array:
        """Add `fraction` of the interpolated difference between the mosaic and `estimate`."""
        mosaic, colors = self._sensor.read_mosaic(window), self._sensor.read_colors(window)
        planes = []
        for color, plane in enumerate(cv2.split(estimate)):
            levels = plane * np.float32(1 / WHITE)
            residual = interpolate_sites(mosaic - levels, (colors == color).astype(np.float32))
            planes.append(quantize_to_uint16(levels + fraction * residual))
        return cv2.merge(planes)


class CameraRgbDenoiser:
    """The counterpart of `Demosaicer` for a sensor that LibRaw has already demosaiced."""

    def __init__(self, sensor: SensorImage) -> None:
        self.tiles = split_evenly(sensor.crop, _TILE_SIZE_RANGE[1], 1)
        self._sensor = _detach_sensor(sensor)
        self._noise_scale, self._estimate = 0.0, sensor.samples

    def __call__(self, rect: Rect, strength: float) -> Array:
        fraction = min(strength, 1)
        noisy, denoised = self._sensor.samples[rect.slices], self._estimate[rect.slices]
        return cv2.addWeighted(noisy, 1 - fraction, denoised, fraction, 0)

    def prepare_estimate(self, strength: float, picture: Picture) -> ProgressGenerator[None]:
        """Denoise the whole image unless it is cached, yielding heartbeats for `picture`."""
        noise_scale = max(strength, 1)
        if strength == 0 or noise_scale == self._noise_scale:
            return
        # The square root makes shot noise uniform.
        square_roots = np.rint(np.sqrt(np.arange(WHITE + 1.0) * WHITE)).astype(np.uint16)
        encoded = cv2.LUT(self._sensor.samples, square_roots)
        noisy = Picture.from_image(encoded[..., :1] if self._sensor.is_monochrome else encoded)
        denoiser = Denoiser(noisy, DenoiseSettings(strength=noise_scale))
        estimate = self._sensor.samples.copy()  # An image without noise yields no tiles.
        with closing(denoiser.iterate_tiles()) as updates:
            for update in updates:
                estimate[update.region.slices] = np.rint(np.square(update.estimate / WHITE) * WHITE)
                yield create_heartbeat(update.completed_count, update.total_count, picture, ())
        self._noise_scale, self._estimate = noise_scale, estimate


def measure_noise(sensor: SensorImage) -> Array:
    """Return the shot gain and read variance of each color, from the file or from the mosaic."""
    assert sensor.pattern is not None
    noise = sensor.noise_profile
    if noise is None:
        patch_rect = Rect(0, 0, PATCH_SIZE, PATCH_SIZE)
        patches = sample_mosaic_patches(sensor.samples, len(sensor.pattern))
        is_unclipped = ((patches > 0) & (patches < sensor.white_level)).all(axis=(1, 2))
        levels = patches[is_unclipped] - repeat_pattern(sensor.black_levels, patch_rect)
        fit = estimate_sensor_noise(levels / sensor.signal_range, sensor.read_colors(patch_rect))
        noise = np.tile(fit, (3, 1))
    quantization_variance = 1 / (12 * sensor.signal_range**2)
    return np.maximum(noise, [0, quantization_variance])


def _detach_sensor(sensor: SensorImage) -> SensorImage:
    """Return a shallow copy. A reference cycle would keep a batch's images in memory."""
    return replace(sensor, demosaicer=None)

"""Conversion between linear camera RGB and the pixels of an output color space."""

from functools import cache

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.metadata import RawRendering
from srf_studio.files.color_spaces import COLOR_SPACES, SRGB
from srf_studio.files.raw.interpolation import interpolate_camera_rgb
from srf_studio.files.raw.sensor import WHITE, SensorImage, quantize_to_uint16

_CLIP_START, _CLIP_END = 0.92, 0.98  # Denoising leaves clipped samples slightly below 1.
_MIN_KNEE = 0.5


class Renderer:
    """Applies white balance, exposure, highlight recovery and the output color space."""

    def __init__(self, sensor: SensorImage, rendering: RawRendering) -> None:
        self._sensor, self._rendering = sensor, rendering
        self._color_space = "srgb" if sensor.is_monochrome else rendering.color_space
        self._scales = (np.array(rendering.gains) * 2**rendering.exposure).astype(np.float32)
        srgb_to_xyz = SRGB.compute_xyz_matrix()
        srgb_to_camera = sensor.xyz_to_camera @ srgb_to_xyz
        srgb_to_camera /= srgb_to_camera.sum(axis=1, keepdims=True)  # Gray stays gray.
        xyz_to_output = np.linalg.inv(COLOR_SPACES[self._color_space].compute_xyz_matrix())
        self._matrix = xyz_to_output @ srgb_to_xyz @ np.linalg.inv(srgb_to_camera)
        # Above the knee, a hyperbola compresses levels up to `peak` into the output range.
        self._knee = 1 - (1 - _MIN_KNEE) * rendering.highlights
        peak = max(float(self._scales.max()), 1) ** rendering.highlights
        self._compression = 1 / (1 - self._knee) - 1 / (peak - self._knee) if peak > 1 else 0

    def read_camera_rgb(self, upright_rect: Rect) -> Array:
        """Return upright, shading-corrected camera RGB."""
        sensor = self._sensor
        rect = sensor.convert_to_sensor_rect(upright_rect)
        if self._rendering.denoise is None or sensor.demosaicer is None:
            camera_rgb = interpolate_camera_rgb(sensor, rect)
        else:
            camera_rgb = sensor.demosaicer(rect, self._rendering.denoise)
        return sensor.orient_pixels(sensor.apply_gain_maps(camera_rgb, rect))

    def render_pixels(self, camera_rgb: Array) -> Array:
        """Return uint16 pixels, (H, W, 3), or (H, W, 1) for a monochrome sensor."""
        if self._compression or self._scales.min() < 1:
            levels = _reconstruct_highlights(camera_rgb, self._scales)
            excess = (levels - self._knee).clip(0)
            balanced = quantize_to_uint16(
                levels - excess + excess / (1 + self._compression * excess)
            )
        else:  # Every clipped sample saturates, so there is nothing to reconstruct.
            balanced = cv2.transform(camera_rgb, np.diag(self._scales))
        linear = cv2.transform(balanced, self._matrix)
        pixels = cv2.LUT(linear, _tabulate_transfer_function(self._color_space))
        return pixels[..., :1] if self._sensor.is_monochrome else pixels

    def invert_pixels(self, pixels: Array) -> Array:
        """Return camera RGB that renders as the uint16 `pixels`, with their channel count."""
        channel_count = pixels.shape[2]
        pixels = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
        linear = COLOR_SPACES[self._color_space].decode(pixels / np.float32(WHITE))
        levels = cv2.transform(linear, np.linalg.inv(self._matrix)).clip(0, 1)
        excess = (levels - self._knee).clip(0)
        levels += excess / (1 - self._compression * excess) - excess
        return quantize_to_uint16(levels / self._scales)[..., :channel_count]


def _reconstruct_highlights(camera_rgb: Array, scales: Array) -> Array:
    """Return `camera_rgb` times `scales`, with clipped channels estimated from the others."""
    levels: Array = cv2.transform(camera_rgb.astype(np.float32), np.diag(scales / WHITE))
    is_clipped = cv2.inRange(camera_rgb, (0,) * 3, (_CLIP_START * WHITE,) * 3) == 0
    weights = ((camera_rgb[is_clipped] / WHITE - _CLIP_START) / (_CLIP_END - _CLIP_START)).clip(
        0, 1
    )
    colors = levels[is_clipped]
    other_means = (colors.sum(axis=1, keepdims=True) - colors) / 2
    colors += weights * (other_means - colors).clip(0)
    # With two channels clipped the hue is unknown, so the color fades to neutral.
    median_weights = np.median(weights, axis=1, keepdims=True)
    levels[is_clipped] = colors + median_weights * (colors.max(axis=1, keepdims=True) - colors)
    return levels


@cache
def _tabulate_transfer_function(color_space: str) -> Array:
    encoded = COLOR_SPACES[color_space].encode(np.linspace(0, 1, WHITE + 1))
    return quantize_to_uint16(encoded).reshape(-1)

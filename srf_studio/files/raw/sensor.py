"""The decoded sensor data of a RAW file, and its geometry."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.files.raw.opcodes import GainMap

WHITE = 65535
"""The sensor's white level in camera RGB, which is linear uint16 before white balance."""
_FLIP_COLUMNS, _FLIP_ROWS, _TRANSPOSE = 1, 2, 4
_MAX_CACHED_PIXELS = 256**2


@dataclass(eq=False)
class SensorImage:
    """Sensor data with its calibration. A rect is in sensor coordinates unless named upright."""

    samples: Array
    """The active area: an (H, W) mosaic, or (H, W, 3) camera RGB if `pattern` is None."""
    pattern: Array | None
    """One period of the color filter array: 0 for red, 1 for green, 2 for blue."""
    black_levels: Array
    """One period of the mosaic's black level."""
    white_level: float
    crop: Rect
    flip: int
    """LibRaw's orientation bits."""
    xyz_to_camera: Array
    as_shot_gains: Array
    is_monochrome: bool = False
    baseline_exposure: float = 0
    gain_maps: tuple[GainMap, ...] = ()
    noise_profile: Array | None = None
    """The file's shot gain and read variance for each color, (3, 2)."""
    notes: list[str] = field(default_factory=list)
    demosaicer: Callable[[Rect, float], Array] | None = None
    """Set by the develop operation: maps a rect and a denoising strength to camera RGB."""

    @property
    def bounds(self) -> Rect:
        return Rect.from_shape(self.samples.shape)

    @property
    def upright_shape(self) -> tuple[int, int]:
        return self.crop.shape[::-1] if self.flip & _TRANSPOSE else self.crop.shape

    @property
    def signal_range(self) -> float:
        return self.white_level - float(self.black_levels.max())

    def read_mosaic(self, rect: Rect) -> Array:
        """Return float32 samples with black at 0 and white at 1. Negative noise is kept."""
        mosaic: Array = self.samples[rect.slices].astype(np.float32)
        mosaic -= repeat_pattern(self.black_levels, rect)
        mosaic *= 1 / self.signal_range
        return mosaic

    def read_colors(self, rect: Rect) -> Array:
        assert self.pattern is not None
        return repeat_pattern(self.pattern, rect)

    def apply_gain_maps(self, camera_rgb: Array, rect: Rect) -> Array:
        """Correct the lens shading of `rect`. Demosaicing comes first, as gains distort noise."""
        if not self.gain_maps:
            return camera_rgb
        gains = np.ones((3, *rect.shape), np.float32)
        for gain_map in self.gain_maps:
            gain_map.multiply_into(gains, rect, self.bounds, self.pattern)
        return cv2.multiply(camera_rgb, cv2.merge(list(gains)), dtype=cv2.CV_16U)

    def convert_to_sensor_rect(self, upright_rect: Rect) -> Rect:
        rect = self._mirror_rect(self._transpose_rect(upright_rect))
        return rect.translate_by(self.crop.top, self.crop.left)

    def convert_to_upright_rect(self, rect: Rect) -> Rect:
        return self._transpose_rect(self._mirror_rect(rect.relative_to(self.crop)))

    def orient_pixels(self, pixels: Array) -> Array:
        """Return (H, W, 3) `pixels` in upright orientation."""
        if self.flip & _FLIP_ROWS:
            pixels = cv2.flip(pixels, 0)
        if self.flip & _FLIP_COLUMNS:
            pixels = cv2.flip(pixels, 1)
        return cv2.transpose(pixels) if self.flip & _TRANSPOSE else pixels

    def _transpose_rect(self, rect: Rect) -> Rect:
        top, left, bottom, right = rect
        return Rect(left, top, right, bottom) if self.flip & _TRANSPOSE else rect

    def _mirror_rect(self, rect: Rect) -> Rect:
        (top, left, bottom, right), (height, width) = rect, self.crop.shape
        if self.flip & _FLIP_ROWS:
            top, bottom = height - bottom, height - top
        if self.flip & _FLIP_COLUMNS:
            left, right = width - right, width - left
        return Rect(top, left, bottom, right)


def repeat_pattern(pattern: Array, rect: Rect) -> Array:
    """Return the read-only values in `rect` of a `pattern` that repeats from the origin."""
    phase = rect.top % pattern.shape[0], rect.left % pattern.shape[1]
    tile_pattern = _tile_pattern if rect.size <= _MAX_CACHED_PIXELS else _tile_pattern.__wrapped__
    return tile_pattern(pattern.tobytes(), pattern.dtype, pattern.shape, phase, rect.shape)


@lru_cache(maxsize=32)
def _tile_pattern(
    data: bytes,
    dtype: np.dtype[Any],
    period: tuple[int, ...],
    phase: tuple[int, int],
    shape: tuple[int, int],
) -> Array:
    rows, columns = ((np.arange(shape[axis]) + phase[axis]) % period[axis] for axis in (0, 1))
    values: Array = np.frombuffer(data, dtype).reshape(period)[:, columns].take(rows, axis=0)
    values.flags.writeable = False
    return values


def quantize_to_uint16(values: Array, scale: float = WHITE) -> Array:
    """Return `values * scale`, rounded and saturated."""
    return cv2.addWeighted(values, scale, values, 0, 0, dtype=cv2.CV_16U)

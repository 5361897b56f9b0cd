"""White balance gains from a neutral color, a color temperature or the image, and auto exposure."""

from functools import cache

import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.color_spaces import convert_xy_to_xyz
from srf_studio.files.raw.interpolation import interpolate_camera_rgb
from srf_studio.files.raw.sensor import WHITE, SensorImage

MIN_TEMPERATURE, MAX_TEMPERATURE = 2000, 15000
_TINT_PER_UV = 3000  # The scale of the DNG SDK.
_MAX_GAIN = 32
_BLOCK_SIZE, _MAX_STRIP_COUNT = 6, 40
_MAX_UNCLIPPED_LEVEL = 0.95
_HIGHLIGHT_QUANTILE, _MAX_MEDIAN_LEVEL = 0.998, 0.3


def compute_gains(neutral: Array) -> Array:
    """Return the multipliers that make the camera RGB `neutral` gray; the smallest is 1."""
    gains: Array = neutral.max() / neutral.clip(neutral.max() / _MAX_GAIN)
    return gains


def convert_temperature_to_gains(sensor: SensorImage, temperature: float, tint: float) -> Array:
    """Return the gains for an illuminant of `temperature` in kelvins; positive `tint` is green."""
    temperatures, points, normals = _tabulate_planckian_locus()
    u, v = (
        np.interp(temperature, temperatures, coordinates)
        for coordinates in (points + normals * tint / _TINT_PER_UV).T
    )
    denominator = 2 * u - 8 * v + 4
    xyz = convert_xy_to_xyz((3 * u / denominator, 2 * v / denominator))
    return compute_gains(sensor.xyz_to_camera @ xyz)


def convert_gains_to_temperature(sensor: SensorImage, gains: Array) -> tuple[float, float]:
    """Return the temperature and tint of the illuminant that `gains` make gray."""
    x, y, z = np.linalg.solve(sensor.xyz_to_camera, 1 / gains)
    temperatures, points, normals = _tabulate_planckian_locus()
    offsets = np.array([4 * x, 6 * y]) / (x + 15 * y + 3 * z) - points
    index = np.square(offsets).sum(axis=1).argmin()
    return float(temperatures[index]), float(offsets[index] @ normals[index] * _TINT_PER_UV)


def estimate_gains(sensor: SensorImage) -> Array:
    """Return the gains that equalize the channels' root mean squares (shades of gray)."""
    colors = _sample_colors(sensor)
    colors = colors[colors.max(axis=1) < _MAX_UNCLIPPED_LEVEL]
    if not colors.any():
        return sensor.as_shot_gains
    return compute_gains(np.sqrt(np.square(colors).mean(axis=0)))


def measure_gains(sensor: SensorImage, upright_rect: Rect) -> Array:
    """Return the gains that make the mean color of `upright_rect` gray."""
    height, width = sensor.upright_shape
    visible_rect = upright_rect.intersect_with(Rect(0, 0, height, width))
    if not visible_rect.size:
        raise InvalidInputError(
            f"neutral_region {tuple(upright_rect)} is outside the {width} × {height} image."
        )
    neutral = _read_camera_rgb(sensor, sensor.convert_to_sensor_rect(visible_rect)).mean((0, 1))
    if not 0 < neutral.max() < _MAX_UNCLIPPED_LEVEL:
        raise InvalidInputError(
            f"neutral_region {tuple(upright_rect)} is clipped; select a gray region."
        )
    return compute_gains(neutral)


def estimate_exposure(sensor: SensorImage, gains: Array) -> float:
    """Return the stops that raise the highlights to white, unless the median gets too bright."""
    levels = (_sample_colors(sensor) * gains).max(axis=1).clip(1 / WHITE, 1)
    median, highlight = np.quantile(levels, [0.5, _HIGHLIGHT_QUANTILE])
    factor = min(1 / highlight, max(_MAX_MEDIAN_LEVEL / median, 1))
    return float(np.log2(factor)) - sensor.baseline_exposure


def _read_camera_rgb(sensor: SensorImage, rect: Rect) -> Array:
    return sensor.apply_gain_maps(interpolate_camera_rgb(sensor, rect), rect) / WHITE


def _sample_colors(sensor: SensorImage) -> Array:
    """Return the mean camera RGB of small blocks in evenly spaced strips, (N, 3)."""
    strips = list(sensor.crop.iter_tiles(_BLOCK_SIZE, sensor.crop.shape[1]))
    rows = [
        _read_camera_rgb(sensor, strip).mean(axis=0)
        for strip in strips[:: 1 + len(strips) // _MAX_STRIP_COUNT]
    ]
    colors = np.concatenate(rows)
    block_size = min(_BLOCK_SIZE, len(colors))
    means: Array = colors[len(colors) % block_size :].reshape(-1, block_size, 3).mean(axis=1)
    return means


@cache
def _tabulate_planckian_locus() -> tuple[Array, Array, Array]:
    """Return temperatures, their CIE 1960 (u, v) (Krystek 1985), and unit normals toward green."""
    t = np.geomspace(MIN_TEMPERATURE, MAX_TEMPERATURE, 4000)
    u = (0.860117757 + 1.54118254e-4 * t + 1.28641212e-7 * t**2) / (
        1 + 8.42420235e-4 * t + 7.08145163e-7 * t**2
    )
    v = (0.317398726 + 4.22806245e-5 * t + 4.20481691e-8 * t**2) / (
        1 - 2.89741816e-5 * t + 1.61456053e-7 * t**2
    )
    normals = np.column_stack([np.gradient(v), -np.gradient(u)])
    return t, np.column_stack([u, v]), normals / np.linalg.norm(normals, axis=1, keepdims=True)

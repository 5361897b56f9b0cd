"""Fast demosaicing without a network, for the first image of a RAW file."""

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.files.raw.sensor import WHITE, SensorImage, quantize_to_uint16, repeat_pattern

_MARGIN = 6
# Hamilton and Adams: the other color in a row or column, minus the sample's own color.
_DIFFERENCE_KERNEL = np.array([[-1, 2, -2, 2, -1]], np.float32) / 4
_GRADIENT_KERNEL = np.array([[-1, 0, 1]], np.float32)
_BILINEAR_TAPS = np.array([0.5, 1, 0.5], np.float32)
_ENERGY_TAPS, _MIN_ENERGY = cv2.getGaussianKernel(5, 2, cv2.CV_32F), 1e-14
_GAUSSIAN_TAPS = cv2.getGaussianKernel(5, 0.7, cv2.CV_32F)


def interpolate_camera_rgb(sensor: SensorImage, rect: Rect) -> Array:
    """Return the camera RGB of `rect`, interpolating color differences along edges."""
    if sensor.pattern is None:
        return sensor.samples[rect.slices]
    window = rect.expand_by(_MARGIN).intersect_with(sensor.bounds)
    gains, is_bayer = sensor.as_shot_gains.astype(np.float32), len(sensor.pattern) == 2
    mosaic = sensor.read_mosaic(window)
    mosaic *= repeat_pattern(gains[sensor.pattern], window)
    red_sites, green_sites, blue_sites = (
        repeat_pattern((sensor.pattern == color).astype(np.float32), window) for color in range(3)
    )
    if is_bayer:
        differences = _estimate_bayer_differences(mosaic)
    else:
        differences = interpolate_sites(mosaic, green_sites) - mosaic
    differences *= 1 - green_sites
    green = mosaic + differences
    red, blue = (
        green - cv2.sepFilter2D(differences * sites, -1, _BILINEAR_TAPS, _BILINEAR_TAPS)
        if is_bayer
        else green - interpolate_sites(differences, sites)
        for sites in (red_sites, blue_sites)
    )
    inner = rect.relative_to(window).slices
    planes = zip((red, green, blue), gains.tolist(), strict=True)
    return cv2.merge([quantize_to_uint16(plane[inner], WHITE / gain) for plane, gain in planes])


def interpolate_sites(values: Array, sites: Array) -> Array:
    """Fill float32 `values` by normalized convolution where the float32 mask `sites` is 0."""
    sums, weights = (
        cv2.sepFilter2D(plane, -1, _GAUSSIAN_TAPS, _GAUSSIAN_TAPS)
        for plane in (values * sites, sites)
    )
    filled = sums / (weights + 1e-12)
    interpolated: Array = filled + sites * (values - filled)
    return interpolated


def _estimate_bayer_differences(mosaic: Array) -> Array:
    """Return green minus the sample, from the direction in which that difference is smoother."""
    horizontal = cv2.filter2D(mosaic, -1, _DIFFERENCE_KERNEL)
    vertical = cv2.filter2D(mosaic, -1, _DIFFERENCE_KERNEL.T)
    horizontal_energy = _compute_gradient_energy(horizontal, _GRADIENT_KERNEL)
    vertical_energy = _compute_gradient_energy(vertical, _GRADIENT_KERNEL.T)
    horizontal_weights = vertical_energy / (horizontal_energy + vertical_energy)
    estimate: Array = vertical + horizontal_weights * (horizontal - vertical)
    return estimate


def _compute_gradient_energy(values: Array, kernel: Array) -> Array:
    squares = np.square(cv2.filter2D(values, -1, kernel))
    return cv2.sepFilter2D(squares, -1, _ENERGY_TAPS, _ENERGY_TAPS, delta=_MIN_ENERGY)

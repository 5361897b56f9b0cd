"""Filters that separate a plane's noise from its signal."""

from collections.abc import Callable

import cv2
import numpy as np

from srf_studio.core.arrays import Array

_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / np.float32(6**0.5)
_IMPULSE_SIZE = 96


def extract_finest_band(plane: Array) -> Array:
    """Return the highest frequencies, which hold little signal. White noise keeps its variance."""
    return cv2.sepFilter2D(plane, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)


def extract_structure_band(plane: Array) -> Array:
    """Return features of about 3 to 15 pixels, at half resolution."""
    reduced = cv2.pyrDown(plane)
    band: Array = blur_plane(reduced, 0.6) - blur_plane(reduced, 2.2)
    return band


def blur_plane(plane: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)


def compute_noise_gain(linear_filter: Callable[[Array], Array], stride: int = 1) -> float:
    """Return the variance that `linear_filter` leaves of white noise of variance 1."""
    impulses = np.zeros((stride, stride, _IMPULSE_SIZE, _IMPULSE_SIZE), np.float32)
    for row, column in np.ndindex(stride, stride):
        impulses[row, column, _IMPULSE_SIZE // 2 + row, _IMPULSE_SIZE // 2 + column] = 1
    return sum(float(np.square(linear_filter(plane)).sum()) for row in impulses for plane in row)


def compute_ramp(values: Array, start: float, end: float) -> Array:
    """Return 0 up to `start` and 1 from `end`, and interpolate between them."""
    weight: Array = np.clip((values - start) / (end - start), 0, 1)
    return weight


STRUCTURE_NOISE_GAIN = compute_noise_gain(extract_structure_band, 2)

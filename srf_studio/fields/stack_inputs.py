"""Inputs of the `stack` network, shared by training and inference."""

import cv2

from srf_studio.core.arrays import Array

PLANE_COUNT = 9
"""The network reads this many consecutive planes, and denoises the middle three."""


def compute_stack_brightness(planes: Array) -> Array:
    """Return the `brightness` input, (1, H, W), of `planes` (9, H, W) in working units."""
    brightness: Array = cv2.blur(planes[3:6].mean(0), (7, 7))[None] / 100 - 1
    return brightness.clip(-1.5, 2)

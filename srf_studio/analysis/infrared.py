"""Defect detection in a film scan's infrared channel, which dust attenuates but dyes do not."""

from collections.abc import Callable

import cv2
import numpy as np

from srf_studio.analysis.noise import estimate_noise
from srf_studio.core.arrays import Array, Rect

INFRARED_MARGIN = 96
_DOWNSCALE_FACTOR = 4
_CLOSING_KERNEL = np.ones((23, 23), np.uint8)
_MIN_ATTENUATION = 0.06  # The cyan dye absorbs a few percent.
_THRESHOLD_SIGMAS = 3


def create_infrared_detector(infrared: Array) -> Callable[[Rect], Array]:
    """Return a function that computes the defect logits of a region of `infrared`."""
    noise = estimate_noise(infrared).sigma

    def compute_logits(region: Rect) -> Array:
        transmission = np.nan_to_num(infrared[region.slices].astype(np.float32), posinf=0, neginf=0)
        size = [-(-side // _DOWNSCALE_FACTOR) for side in region.shape[::-1]]
        coarse = cv2.resize(transmission, size, interpolation=cv2.INTER_AREA)
        background = cv2.resize(
            cv2.morphologyEx(coarse, cv2.MORPH_CLOSE, _CLOSING_KERNEL), region.shape[::-1]
        )
        attenuation: Array = background - cv2.GaussianBlur(transmission, (0, 0), 0.7)
        threshold = np.maximum(_MIN_ATTENUATION * background, max(_THRESHOLD_SIGMAS * noise, 1e-20))
        # A defect extends slightly beyond the attenuated pixels.
        attenuation = cv2.dilate(attenuation, np.ones((3, 3), np.uint8))
        result: Array = 8 * np.log2(np.maximum(attenuation / threshold, 0.01))
        return result

    return compute_logits

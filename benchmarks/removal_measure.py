"""The object removal measure: structure and texture inside elliptical holes."""

import cv2
import numpy as np
from numpy.typing import NDArray

BLUR_SIGMA = 2


def draw_removal_mask(shape: tuple[int, ...], seed: int) -> NDArray[np.bool_]:
    """Return one upright elliptical hole of 28 to 64 by 56 to 112 pixels."""
    rng = np.random.default_rng(seed)
    semi_axes = rng.integers((14, 28), (33, 57))
    center = rng.integers(semi_axes + 16, np.array(shape[1::-1]) - semi_axes - 16)
    canvas = np.zeros(shape[:2], np.uint8)
    cv2.ellipse(canvas, center.tolist(), semi_axes.tolist(), 0, 0, 360, [1], -1)
    return canvas.view(bool)


def measure_removal(
    result: NDArray[np.uint8], original: NDArray[np.uint8], mask: NDArray[np.bool_]
) -> tuple[float, float]:
    """Return the PSNR of the blurred hole, and the ratio of the detail that the blur removes."""
    images = [image.astype(np.float32) for image in (result, original)]
    blurred = [cv2.GaussianBlur(image, (0, 0), BLUR_SIGMA) for image in images]
    structure = 10 * np.log10(255**2 / np.mean(np.square(blurred[0] - blurred[1])[mask]))
    result_detail, original_detail = (
        (image - low_pass)[mask].std() for image, low_pass in zip(images, blurred, strict=True)
    )
    return float(structure), float(result_detail / max(original_detail, 1e-6))

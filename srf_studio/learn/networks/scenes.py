"""Clean training scenes: crops of real images, synthetic graphics and points.

All are float32 arrays of shape (size, size, 1 or 3), with values from 0 to 255.
"""

import string
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from srf_studio.core.arrays import Array

PATH_FRACTIONAL_BITS = 4
"""The number of fractional bits in fixed-point path coordinates."""
_PAGE_ALPHABET = (
    string.ascii_lowercase * 3 + string.ascii_letters + string.digits * 2 + ".,-" + " " * 26
)
_LUMA = np.array([[0.299, 0.587, 0.114]], np.float32)


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def blur_image(pixels: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(pixels, (0, 0), sigma).reshape(pixels.shape) if sigma > 0.2 else pixels


def resize_image(pixels: Array, size: int) -> Array:
    interpolation = cv2.INTER_AREA if size < len(pixels) else cv2.INTER_CUBIC
    return np.atleast_3d(cv2.resize(pixels, (size, size), interpolation=interpolation))


def sample_smooth_field(rng: Generator, size: int, cells: int) -> Array:
    """Return a smooth random field of about unit amplitude, from a `cells` × `cells` grid."""
    return resize_image(rng.standard_normal((cells, cells), np.float32), size)


def sample_random_walk(rng: Generator, size: int, point_count: int, angle_std: float) -> Array:
    """Return a path for `cv2.polylines` that turns by about `angle_std` radians at each point."""
    angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, angle_std, point_count))
    displacements = np.stack([np.cos(angles), np.sin(angles)], axis=1) * min(point_count / 4, 4)
    path: Array = (
        rng.uniform(0, size, 2) + np.cumsum(displacements, axis=0)
    ) * 2**PATH_FRACTIONAL_BITS
    return path.astype(np.int32)


def convert_to_gray(pixels: Array) -> Array:
    return pixels if pixels.shape[2] == 1 else cv2.transform(pixels, _LUMA)[..., None]


def convert_to_rgb(pixels: Array) -> Array:
    return np.repeat(pixels, 3 // pixels.shape[2], axis=2)


def apply_unsharp_mask(pixels: Array, amount: float, radius: float) -> Array:
    sharpened: Array = pixels + amount * (pixels - blur_image(pixels, radius))
    return sharpened


def scale_saturation(pixels: Array, factor: float) -> Array:
    luminance = convert_to_gray(pixels)
    result: Array = luminance + factor * (pixels - luminance)
    return result.clip(0, 255)


def sample_photograph(
    rng: Generator, images: Sequence[Array], size: int, zoom: float = 1.0
) -> Array:
    """Return a random square crop of one of `images`, rotated, flipped and scaled by `zoom`."""
    image = images[int(rng.integers(len(images)))]
    crop_size = min(round(size / zoom), *image.shape[:2])
    top, left = (rng.integers(length - crop_size + 1) for length in image.shape[:2])
    square = np.rot90(image[top : top + crop_size, left : left + crop_size], int(rng.integers(4)))
    pixels = np.ascontiguousarray(square[:: rng.choice([-1, 1])], np.float32)
    return pixels if crop_size == size else resize_image(pixels, size).clip(0, 255)


def sample_augmented_photograph(rng: Generator, images: Sequence[Array], size: int) -> Array:
    """Sample a crop with scale and tone augmentation, so a large network cannot memorize images."""
    zoom = rng.uniform(0.55, 0.95) if rng.random() < 0.3 else 1.0
    pixels = sample_photograph(rng, images, size, zoom)
    if rng.random() < 0.25:
        pixels = pixels[..., rng.permutation(pixels.shape[2])]
    if rng.random() < 0.5:
        pixels = 255 * (pixels.clip(0) / 255) ** sample_log_uniform(rng, 0.7, 1.4)
    return np.ascontiguousarray(255 - pixels if rng.random() < 0.1 else pixels)


def apply_bilateral_filter(pixels: Array, tolerance: float, spatial_sigma: float = 2.5) -> Array:
    """Remove detail with an amplitude below about `tolerance`."""
    return cv2.bilateralFilter(
        pixels, 2 * round(1.3 * spatial_sigma) + 1, tolerance, spatial_sigma
    ).reshape(pixels.shape)


def sample_soft_photograph(rng: Generator, images: Sequence[Array], size: int) -> Array:
    """Sample a blurry, low-detail crop: at 100% zoom, real photos are softer than training sets."""
    if rng.random() < 0.12:
        shading = 1 + 0.08 * sample_smooth_field(rng, size, 3)
        return np.clip(blur_image(draw_graphic(rng, size), rng.uniform(0.7, 2)) * shading, 0, 255)
    zoom = sample_log_uniform(rng, 1.2, 4.5) if rng.random() < 0.8 else 1.0
    pixels = sample_augmented_photograph(rng, images, round(size / zoom))
    if rng.random() < 0.7:  # Remove source grain, which the network would learn to preserve.
        pixels = apply_bilateral_filter(pixels, sample_log_uniform(rng, 3, 12) * pixels.shape[2])
    return resize_image(pixels, size).clip(0, 255)


def sample_mixed_photograph(
    rng: Generator, images: Sequence[Array], size: int, soft_probability: float
) -> Array:
    is_soft = rng.random() < soft_probability
    return (sample_soft_photograph if is_soft else sample_augmented_photograph)(rng, images, size)


def render_points(size: int, positions: Array, peaks: Array, sigma: float) -> Array:
    """Render Gaussian spots of standard deviation `sigma` at subpixel `positions`."""
    offsets = np.arange(size, dtype=np.float32) - positions.T[..., None].astype(np.float32)
    rows, columns = np.exp(-np.minimum(offsets**2 / (2 * sigma**2), 30))
    spots: Array = (rows * peaks[:, None].astype(np.float32)).T @ columns
    return spots[..., None]


def sample_points(
    rng: Generator, size: int, min_peak: float, max_count: int
) -> tuple[Array, Array]:
    """Return random positions, and peak values from `min_peak` to 1."""
    count = int(sample_log_uniform(rng, 4, max_count))
    return rng.uniform(0, size, (count, 2)), min_peak ** rng.random(count) ** rng.uniform(0.4, 1.2)


def draw_text_page(rng: Generator, size: int) -> Array:
    """Draw dense small print, which noise estimators mistake for noise."""
    font_size, page = int(sample_log_uniform(rng, 8, 26)), Image.new("L", (size, size))
    drawing, font = ImageDraw.Draw(page), ImageFont.load_default(font_size)
    for top in np.arange(-5, size, font_size * rng.uniform(1.05, 1.7)):
        text = "".join(rng.choice(list(_PAGE_ALPHABET), 3 * size // font_size))
        drawing.text((-int(rng.integers(9)), int(top)), text, 255, font)
    ink = blur_image(np.asarray(page, np.float32)[..., None] / 255, rng.uniform(-0.8, 0.9))
    colors = np.array([[255.0] * 3, [0.0] * 3])
    if rng.random() < 0.7:
        colors = rng.uniform([[140], [0]], [[255], [90]]) + rng.normal(0, 8, (2, 3))
    paper_color, ink_color = colors.clip(0, 255).astype(np.float32)[:: rng.choice([1, 1, 1, -1])]
    pixels: Array = paper_color + ink * (ink_color - paper_color)
    return pixels


def draw_graphic(rng: Generator, size: int) -> Array:
    """Draw random flat shapes and text."""

    def sample_color() -> list[int]:
        intensity = rng.uniform(0, 255) + rng.normal(0, rng.choice([4, 50]), 3)
        return [int(value) for value in intensity.clip(0, 255)]

    def sample_point() -> list[int]:
        return [int(value) for value in rng.integers(-size // 4, size, 2)]

    canvas = np.full((size, size, 3), sample_color(), np.uint8)
    for _ in range(rng.integers(5)):
        cv2.rectangle(
            canvas, sample_point(), sample_point(), sample_color(), int(rng.choice([-1, -1, 1, 3]))
        )
        cv2.line(
            canvas,
            sample_point(),
            sample_point(),
            sample_color(),
            int(rng.integers(1, 9)),
            cv2.LINE_AA,
        )
    text_color, font_scale = sample_color(), sample_log_uniform(rng, 0.35, 2.5)
    for _ in range(rng.integers(2, 4 + int(12 / font_scale))):
        text = "".join(rng.choice(list(string.ascii_letters + string.digits + "    "), 24))
        cv2.putText(
            canvas,
            text,
            sample_point(),
            cv2.FONT_HERSHEY_SIMPLEX,
            font_scale,
            text_color,
            1 + int(font_scale),
            cv2.LINE_AA,
        )
    return np.ascontiguousarray(np.rot90(canvas, int(rng.integers(4))), np.float32)

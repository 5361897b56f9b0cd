"""Simulated blur, for scenes of shape (size, size, C) with values from 0 to 255."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from srf_studio.core.arrays import Array
from srf_studio.learn.networks import scenes

BLUR_MARGIN = 12
"""The border, in pixels, to crop from a blurred scene."""


def sample_sharp_scene(rng: Generator, images: Sequence[Array], size: int) -> Array:
    """Return an RGB scene of `size`, plus `BLUR_MARGIN` on each side."""
    kind, padded_size = rng.random(), size + 2 * BLUR_MARGIN
    if kind < 0.05:
        return (scenes.draw_graphic if kind < 0.03 else scenes.draw_text_page)(rng, padded_size)
    photo = scenes.sample_augmented_photograph(rng, images, padded_size)
    return scenes.convert_to_rgb(photo).clip(0, 255)


def crop_margin(scene: Array) -> Array:
    """Return `scene` without `BLUR_MARGIN`, as (C, H, W)."""
    return np.moveaxis(scene[BLUR_MARGIN:-BLUR_MARGIN, BLUR_MARGIN:-BLUR_MARGIN], 2, 0)


def apply_random_blur(rng: Generator, scene: Array, radius: float) -> Array:
    """Blur linear light or the stored values, with a standard deviation of about `radius`."""
    gamma = 2.2 if rng.random() < 0.6 else 1.0
    blurred = cv2.filter2D(cv2.pow(scene / 255, gamma), -1, _sample_kernel(rng, radius))
    return np.atleast_3d(255 * cv2.pow(blurred.clip(0), 1 / gamma))


def blend_random_region(rng: Generator, scene: Array, other: Array) -> Array:
    """Return `scene` with `other` in a smooth random region."""
    opacity = (scenes.sample_smooth_field(rng, len(scene), 3) * rng.uniform(2, 8)).clip(0, 1)
    blended: Array = scene + opacity * (other - scene)
    return blended


def _sample_kernel(rng: Generator, radius: float) -> Array:
    """Return a centered Gaussian, disc or motion kernel."""
    half_size = int(np.ceil(3.5 * radius))
    offsets = np.arange(-half_size, half_size + 1)
    positions, kind = offsets + 1j * offsets[:, None], rng.random()
    if kind < 0.55:
        rotated = positions * np.exp(-1j * rng.uniform(0, np.pi))
        ratio = max(rng.uniform(0.6, 1.5), 1)
        kernel = np.exp(
            -((rotated.real / ratio) ** 2 + (rotated.imag * ratio) ** 2) / (2 * radius**2)
        )
    elif kind < 0.78:
        kernel = ((2 * radius - np.abs(positions)) / rng.uniform(1, 1 + radius) + 0.5).clip(0, 1)
    else:
        angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, rng.uniform(0, 0.4), 24))
        path = np.cumsum(np.exp(1j * angles))
        distances = np.abs(positions[..., None] - (path - path.mean()) * 1.3 * radius / path.std())
        kernel = np.exp(-(distances**2) / (2 * rng.uniform(0.4, 0.8) ** 2)).sum(2)
    return np.asarray(kernel / kernel.sum(), np.float32)

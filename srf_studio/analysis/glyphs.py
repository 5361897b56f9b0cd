"""Rendering of an orientation field as line or ellipse glyphs."""

from typing import Literal

import cv2
import numpy as np

from srf_studio.analysis.tensor import Orientation
from srf_studio.core.arrays import Array

Glyph = Literal["lines", "ellipses"]

_SHIFT = 4  # Fractional bits in OpenCV's fixed-point coordinates.
_MIN_GLYPH_SCALE = 0.2
_LINE_COLOR, _SHADOW_COLOR = (255, 255, 255, 255), (0, 0, 0, 255)


def compute_outlines(glyph: Glyph, orientation: Orientation, vertex_count: int = 14) -> Array:
    """Return (..., vertex_count, 2) display coordinates (x, y down) within the unit circle.

    A line's length is the coherence. An ellipse is aligned with the structure, and its axis ratio
    is √λ1 to √λ2.
    """
    radians, coherence = np.radians(orientation.angle), orientation.coherence
    if glyph == "lines":
        shape = np.multiply.outer(coherence, [-1, 1])
    else:
        vertex_angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
        axis_ratio = np.sqrt((1 - coherence) / (1 + coherence))
        shape = np.cos(vertex_angles) + 1j * np.multiply.outer(axis_ratio, np.sin(vertex_angles))
    points = shape * np.exp(-1j * radians)[..., None]
    return np.stack([points.real, points.imag], axis=-1)


def draw_glyphs(
    glyph: Glyph, orientation: Orientation, spacing: float, thickness: int = 1
) -> Array:
    """Return premultiplied RGBA with one glyph per `spacing`-pixel cell, scaled by its energy."""
    rows, columns = orientation.angle.shape
    image = np.zeros((round(rows * spacing), round(columns * spacing), 4), np.uint8)
    is_visible = orientation.energy > 0
    if not is_visible.any():
        return image
    visible_orientation = Orientation(*(part[is_visible] for part in orientation))
    strength = np.clip(
        (visible_orientation.energy / np.quantile(visible_orientation.energy, 0.8)) ** 0.25,
        _MIN_GLYPH_SCALE,
        1,
    )
    centers = (np.argwhere(is_visible)[:, ::-1] + 0.5) * spacing - 0.5
    points = centers[:, None] + compute_outlines(glyph, visible_orientation) * (
        0.44 * spacing * strength[:, None, None]
    )
    shapes = np.rint(points * 2**_SHIFT).astype(np.int32)
    closed = glyph == "ellipses"
    # A drop shadow keeps the glyphs visible on any background.
    shadows = list(shapes + thickness * 2**_SHIFT)
    cv2.polylines(image, shadows, closed, _SHADOW_COLOR, thickness, cv2.LINE_AA, _SHIFT)
    cv2.polylines(image, list(shapes), closed, _LINE_COLOR, thickness, cv2.LINE_AA, _SHIFT)
    return image

"""Colormaps: perceptually uniform scales and OrientationJ's color wheel."""

from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from srf_studio.core.arrays import Array

MISSING_COLOR = (128, 128, 128)
_MISSING_INDEX = 255
_LUMINANCE_OPACITY = 0.4


class ColorScale(NamedTuple):
    kind: Literal["sequential", "diverging"]
    low: float
    high: float
    label: str

    @property
    def lookup_table(self) -> Array:
        """The (255, 3) RGB colors from `low` to `high`."""
        return _build_lookup_table(self.kind)[0, :_MISSING_INDEX]

    def map_to_colors(self, values: Array, luminance: Array | None = None) -> Array:
        """Map (H, W) `values` to (H, W, 3) RGB; NaN maps to gray.

        If given, `luminance` (0 to 1) is alpha-blended with the colors.
        """
        indices = (values - self.low) * ((_MISSING_INDEX - 1) / (self.high - self.low)) + 0.5
        np.clip(indices, 0, _MISSING_INDEX - 1, out=indices)
        indices[np.isnan(indices)] = _MISSING_INDEX
        colors = cv2.applyColorMap(
            indices.astype(np.uint8), _build_lookup_table(self.kind).reshape(256, 1, 3)
        )
        if luminance is None:
            return colors
        gray = cv2.cvtColor(cv2.convertScaleAbs(luminance, alpha=255), cv2.COLOR_GRAY2RGB)
        return cv2.addWeighted(colors, 1 - _LUMINANCE_OPACITY, gray, _LUMINANCE_OPACITY, 0)


@cache
def _build_lookup_table(kind: str) -> Array:
    if kind == "sequential":
        ramp = np.linspace(0, 255, _MISSING_INDEX).round().astype(np.uint8)[None]
        colors = cv2.applyColorMap(ramp, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    else:
        # Two straight, equally long lines in CIELAB, from blue through near white to red.
        position = np.linspace(-1, 1, _MISSING_INDEX)[:, None]
        endpoints = np.where(position < 0, [-56, 12, -58], [-56, 48, 35])
        lab = ([94, 0, 0] + np.abs(position) * endpoints).astype(np.float32)
        colors = np.rint(cv2.cvtColor(lab[None], cv2.COLOR_Lab2RGB) * 255)
    return np.concatenate([colors, [[MISSING_COLOR]]], axis=1).astype(np.uint8)


def compute_orientation_colors(
    angle: Array, coherence: Array, luminance: Array | None = None
) -> Array:
    """Return (H, W, 3) RGB with `angle` as hue (cyan is horizontal), `coherence` as saturation."""
    value = np.ones_like(angle) if luminance is None else luminance
    hsv = cv2.merge([part.astype(np.float32) for part in (angle * 2 + 180, coherence, value)])
    missing = np.isnan(angle)
    cv2.patchNaNs(hsv, 0)
    colors = cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), alpha=255)
    colors[missing] = MISSING_COLOR
    return colors


def create_color_wheel(size: int) -> Array:
    """Return the (size, size, 3) legend, in which hue encodes the direction from the center."""
    y, x = np.mgrid[1 : -1 : size * 1j, -1 : 1 : size * 1j]
    angle = (np.degrees(np.arctan2(y, x)) + 90) % 180 - 90
    return compute_orientation_colors(angle, np.minimum(np.hypot(x, y), 1))

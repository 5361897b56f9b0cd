"""Color rendering of orientation fields and derivative maps, for display and figures."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from srf_studio.analysis.colormaps import ColorScale, compute_orientation_colors
from srf_studio.analysis.glyphs import Glyph, draw_glyphs
from srf_studio.analysis.histograms import compute_robust_limit, round_up_limit
from srf_studio.analysis.overview import TensorField
from srf_studio.analysis.statistics import RESPONSE_UNIT
from srf_studio.analysis.tensor import Orientation
from srf_studio.core.arrays import Array, Rect

Quantity = Literal["angle", "coherence", "energy"]

_MIN_GLYPH_SPACING = {"lines": 12, "ellipses": 18}
_ENERGY_DECADES = 4
_NOISE_FLOOR_FACTOR = 20  # In white noise at ρ = 1, this gives about 3 times the mean energy.
_MIN_ENERGY_FRACTION = 0.003


class Sprite(NamedTuple):
    """An RGB or premultiplied RGBA uint8 image that is scaled to cover `region`."""

    region: Rect
    colors: Array

    @classmethod
    def from_cells(cls, corner: Rect, step: int, colors: Array) -> "Sprite":
        """Create a sprite with one color per cell of `step` × `step` pixels."""
        top, left, (rows, columns) = corner.top, corner.left, colors.shape[:2]
        return cls(Rect(top, left, top + rows * step, left + columns * step), colors)


def compute_glyph_step(glyph: Glyph, zoom: float) -> int:
    """Return the glyph spacing in image pixels: a power of two, so panning does not move glyphs."""
    return 1 << max(math.ceil(math.log2(_MIN_GLYPH_SPACING[glyph] / zoom)), 0)


def render_glyph_sprite(
    field: TensorField, glyph: Glyph, zoom: float, pixel_ratio: float = 1, *, relative: bool = False
) -> Sprite:
    """Render one glyph per cell from the cell's mean tensor. `zoom` is in points per pixel.

    If `relative`, coherence is normalized by its 0.97 quantile, for nearly isotropic fields.
    """
    step = max(compute_glyph_step(glyph, zoom), field.step)
    orientation = field.downsample_to_step(step).tensor.compute_orientation()
    if relative:
        fraction = np.minimum(
            orientation.coherence / compute_robust_limit(orientation.coherence, 0.97), 1
        )
        orientation = orientation._replace(coherence=fraction)
    colors = draw_glyphs(glyph, orientation, step * zoom * pixel_ratio, round(pixel_ratio))
    return Sprite(Sprite.from_cells(field.region, step, orientation.angle).region, colors)


def compute_angle_reliability(orientation: Orientation) -> Array:
    """Return weights from 0 to 1, which are near 0 where the energy is that of noise alone.

    Oriented structure adds nothing to the smaller eigenvalue, so that measures the noise.
    """
    energy = orientation.energy
    smaller_eigenvalues = (energy * (1 - orientation.coherence) / 2).ravel()
    smaller_eigenvalues = smaller_eigenvalues[energy.ravel() > 0]
    noise_level = np.quantile(smaller_eigenvalues[::7], 0.25) if smaller_eigenvalues.size else 0
    floor = max(
        _NOISE_FLOOR_FACTOR * float(noise_level),
        _MIN_ENERGY_FRACTION * compute_robust_limit(energy, 0.99),
    )
    squared_ratios = np.square(np.minimum(energy / floor, 100))
    reliability: Array = squared_ratios / (1 + squared_ratios)
    return reliability


def render_orientation_map(
    orientation: Orientation, quantity: Quantity, luminance: Array | None = None
) -> tuple[Array, ColorScale | None]:
    """Return the RGB map of `quantity` and its scale, or None for the color wheel.

    If given, `luminance` (0 to 1) is blended with the colors.
    """
    if quantity == "angle":
        if luminance is None:
            # Darken low-energy pixels, whose angle is unreliable.
            fraction = np.minimum(
                orientation.energy / compute_robust_limit(orientation.energy, 0.9), 1
            )
            luminance = np.sqrt(np.sqrt(fraction)) * 0.85 + 0.15
        saturation = orientation.coherence * compute_angle_reliability(orientation)
        return compute_orientation_colors(orientation.angle, saturation, luminance), None
    if quantity == "coherence":
        scale, values = ColorScale("sequential", 0, 1, "coherence"), orientation.coherence
    else:
        top = math.ceil(2 * math.log10(compute_robust_limit(orientation.energy, 0.995))) / 2
        scale = ColorScale("sequential", top - _ENERGY_DECADES, top, "log₁₀ (levels per pixel)²")
        values = np.log10(np.maximum(orientation.energy, np.finfo(np.float32).tiny))
    return scale.map_to_colors(values, luminance), scale


def create_symmetric_scale(maps: Sequence[Array], label: str = RESPONSE_UNIT) -> ColorScale:
    limit = round_up_limit(max(compute_robust_limit(values, 0.98) for values in maps))
    return ColorScale("diverging", -limit, limit, label)


def create_scale_from_zero(maps: Sequence[Array], label: str) -> ColorScale:
    limit = round_up_limit(max(compute_robust_limit(values, 0.995) for values in maps))
    return ColorScale("sequential", 0, limit, label)

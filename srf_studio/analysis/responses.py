"""Filter responses and orientations, sampled from a region for statistics."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.measurements import FrameMeasurer, MeasurementOptions
from srf_studio.analysis.patches import distribute_patches
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.steering import (
    Derivatives,
    compute_derivatives,
    compute_derivatives_margin,
    compute_luminance,
)
from srf_studio.analysis.tensor import Orientation, compute_mean_tensor
from srf_studio.core.arrays import Array, Mask, Rect

_TILES_PER_AXIS = 8
_MIN_TILE_SIZE = 48  # With smaller tiles, margins and call overhead would dominate.


class Responses(NamedTuple):
    """1-D arrays with one entry per pixel; NaN where the pixel or a neighbor is missing."""

    derivatives: Derivatives
    angle: Array
    coherence: Array
    luminance: Array
    samples: Array
    """(pixels, S), in the source's dtype."""

    @property
    def is_integer(self) -> bool:
        return self.samples.dtype.kind != "f"

    def select_pixels(self, is_selected: Mask) -> "Responses":
        derivatives = Derivatives(*(part[is_selected] for part in self.derivatives))
        return Responses(derivatives, *(part[is_selected] for part in self[1:]))


def distribute_tiles(region: Rect, pixel_budget: int) -> list[Rect]:
    """Return `region` if it fits `pixel_budget`, otherwise a uniform grid of tiles."""
    return distribute_patches(
        region, pixel_budget, max(math.isqrt(pixel_budget) // _TILES_PER_AXIS, _MIN_TILE_SIZE)
    )


def collect_responses(source: PixelSource, tiles: Iterable[Rect], rho: float) -> Responses:
    return concatenate_responses([_compute_tile_responses(source, tile, rho) for tile in tiles])


def measure_responses(
    source: PixelSource, tiles: Sequence[Rect], options: MeasurementOptions
) -> Responses:
    """Like `collect_responses`, with the gradient and thresholds applied to the orientation."""
    responses = collect_responses(source, tiles, options.rho)
    if options.matches_steering:
        return responses
    measurer = FrameMeasurer(source, options)
    maps = Orientation(
        *np.hstack([np.reshape(measurer.compute_orientation(tile), (3, -1)) for tile in tiles])
    )
    coherence = maps.coherence * measurer.select_pixels(maps)
    return responses._replace(angle=maps.angle, coherence=coherence)


def concatenate_responses(parts: Sequence[Responses]) -> Responses:
    derivatives, *others = zip(*parts, strict=True)
    joined = Derivatives(*map(np.concatenate, zip(*derivatives, strict=True)))
    return Responses(joined, *map(np.concatenate, others))


def _compute_tile_responses(source: PixelSource, tile: Rect, rho: float) -> Responses:
    pixels, inner_slices = source.read_with_margin(tile, compute_derivatives_margin(rho))
    tensor = compute_mean_tensor(pixels, rho)
    angle, coherence, _ = tensor.crop_components(*inner_slices).compute_orientation()
    return Responses(
        Derivatives(*(part[inner_slices].ravel() for part in compute_derivatives(pixels, tensor))),
        angle.ravel(),
        coherence.ravel(),
        compute_luminance(pixels[inner_slices]).ravel(),
        pixels[inner_slices].reshape(tile.size, -1),
    )

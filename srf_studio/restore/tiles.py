"""Split an image into tiles, and read a tile with its margin."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.patches import find_missing_pixels
from srf_studio.analysis.smooth_fill import fill_smoothly
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.picture import Picture, Plane
from srf_studio.core.threads import get_core_count
from srf_studio.restore.plane_statistics import PlaneStatistics

_TILE_OVERHEAD_PIXELS = 10_000  # The fixed cost per tile, as an equivalent pixel count.
_MIN_PIXELS_PER_THREAD = 20_000
_TILE_SIZE_TOLERANCE = 1.15


class Window(NamedTuple):
    """A region of a plane, converted to solver input."""

    channels: Array
    """Finite opponent channels in working units."""
    missing: Mask | None
    """True where the image has no valid data and `channels` holds a smooth fill."""


def read_window(
    picture: Picture,
    plane: Plane,
    region: Rect,
    statistics: PlaneStatistics,
    hole: Mask | None = None,
) -> Window:
    """Read `region` of `plane` in working units, filling missing pixels smoothly.

    Missing pixels are those of `hole`, shaped as `region`, and transparent, non-finite
    or no-data ones.
    """
    channels = statistics.to_working(picture.get_plane(plane)[region.slices])
    missing = np.zeros(region.shape, bool) if hole is None else hole.copy()
    if picture.pixels.dtype.kind == "f":
        missing |= np.isnan(channels[0])
    if (declared := find_missing_pixels(picture, plane, region)) is not None:
        missing |= declared
    if not missing.any():
        return Window(channels, None)
    return Window(fill_smoothly(channels, missing), missing)


def split_evenly(region: Rect, tile_size: int, alignment: int) -> list[Rect]:
    """Split `region` into near-equal tiles of about `tile_size`² pixels or fewer.

    Tile sides are multiples of `alignment`.
    """
    return _split_region(region, *_compute_grid_shape(region, tile_size), alignment)


def plan_parallel_tiles(
    region: Rect, tile_size: int, alignment: int, margin: int, frame_count: int = 1
) -> list[Rect]:
    """Return the even split that minimizes the estimated parallel run time.

    No tile is much larger than `tile_size`² pixels.
    """
    (height, width), cores = region.shape, get_core_count()

    def estimate_duration(counts: Sequence[int]) -> float:
        rows, columns = counts
        pixels_read = (height + 2 * margin * (rows - 1)) * (width + 2 * margin * (columns - 1))
        round_count = math.ceil(rows * columns * frame_count / cores)
        return round_count * (pixels_read / (rows * columns) + _TILE_OVERHEAD_PIXELS)

    default_counts = _compute_grid_shape(region, tile_size)
    candidates = product(*(range(max(count - 1, 1), count + cores) for count in default_counts))
    small_enough = [
        counts
        for counts in candidates
        if region.size <= math.prod(counts) * _TILE_SIZE_TOLERANCE * tile_size**2
    ]
    large_enough = (
        counts
        for counts in small_enough
        if math.prod(counts) * _MIN_PIXELS_PER_THREAD <= region.size
    )
    rows, columns = min(large_enough, key=estimate_duration, default=default_counts)
    return _split_region(region, rows, columns, alignment)


def _compute_grid_shape(region: Rect, tile_size: int) -> tuple[int, int]:
    height, width = region.shape
    # Elongate the tiles of a narrow image to limit their count.
    return (
        math.ceil(height / max(tile_size, tile_size * tile_size // width)),
        math.ceil(width / max(tile_size, tile_size * tile_size // height)),
    )


def _split_region(region: Rect, rows: int, columns: int, alignment: int) -> list[Rect]:
    height, width = region.shape
    tile_height, tile_width = (
        math.ceil(length / alignment) * alignment for length in (height / rows, width / columns)
    )
    return list(region.iter_tiles(tile_height, tile_width))


def sort_by_distance(tiles: list[Rect], target: Rect) -> list[Rect]:
    def compute_distance(tile: Rect) -> float:
        vertical_offset = tile.top + tile.bottom - target.top - target.bottom
        return math.hypot(vertical_offset, tile.left + tile.right - target.left - target.right)

    return sorted(tiles, key=compute_distance)

"""Partition a mask's holes into groups that can be inpainted independently."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.masks import compute_nonzero_bounds
from srf_studio.restore.tiles import split_evenly

_MIN_WIDE_HOLE_WIDTH = 28
_MIN_WIDE_BAND_WIDTH = 17  # A smooth fill is visible in a long band that is this wide.
_MIN_BAND_ASPECT_RATIO = 8
_MIN_WIDE_TILE_SIZE, _WIDE_TILE_SIZE_PER_WIDTH = 320, 5
_THIN_BRANCH_WIDTH = 9
_NARROW_PHASE = 4
_CELL_SIZE = 16
_TILE_SIZE = 512
_TYPICAL_MARGIN = 40
_MIN_SPLIT_SAVING_PIXELS = 20_000  # Keeps a small stroke in one group, so its iterations show.


class HoleGroup(NamedTuple):
    region: Rect
    hole: Mask
    """The group's pixels within `region`."""
    width: float
    """The diameter of the largest inscribed disk, in pixels."""
    phase: int = _NARROW_PHASE
    """Groups of one phase are independent, and continue the fills of earlier phases."""

    @property
    def is_wide(self) -> bool:
        return self.phase < _NARROW_PHASE


def find_hole_groups(mask: Mask) -> list[HoleGroup]:
    """Return the wide holes by phase, then the narrow holes in groups of at most one tile."""
    narrow = []
    wide: list[HoleGroup] = []
    for region, hole in _find_clusters(mask):
        for box, component, width in _find_wide_components(hole):
            wide += _split_wide_hole(box.translate_by(region.top, region.left), component, width)
            hole[box.slices] &= ~component
        if hole.any():
            narrow.append((region, hole))
    wide.sort(key=lambda group: group.phase)
    tiles = [
        _create_group(tile, hole[tile.relative_to(region).slices])
        for region, hole in _merge_if_cheaper(narrow)
        for tile in split_evenly(region, _TILE_SIZE, 1)
    ]
    return wide + [part for tile in tiles if tile.region.size for part in _split_if_cheaper(tile)]


def _find_wide_components(hole: Mask) -> Iterator[tuple[Rect, Mask, float]]:
    """Yield the box, pixels and width of each wide component, without its thin branches."""
    widths = _compute_boundary_distance(hole) * 2 - 1
    if widths.max() < _MIN_WIDE_BAND_WIDTH:
        return
    kernel = np.ones((2 * _THIN_BRANCH_WIDTH + 1,) * 2, np.uint8)
    trunks = cv2.dilate((widths > _THIN_BRANCH_WIDTH).view(np.uint8), kernel)
    trunks[~hole] = 0
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(trunks)
    for label in np.flatnonzero(np.bincount(labels[widths >= _MIN_WIDE_BAND_WIDTH])):
        x, y, box_width, box_height = boxes[label, :4].tolist()
        box = Rect(y, x, y + box_height, x + box_width)
        component = labels[box.slices] == label
        width = float(widths[box.slices].max(where=component, initial=0))
        is_band = max(box.shape) >= _MIN_BAND_ASPECT_RATIO * width
        if width >= _MIN_WIDE_HOLE_WIDTH or is_band:
            yield box, component, width


def _split_wide_hole(region: Rect, hole: Mask, width: float) -> Iterator[HoleGroup]:
    """Split a hole that is much longer than `width` into tiles; adjacent ones differ in phase."""
    max_size = max(_MIN_WIDE_TILE_SIZE, _WIDE_TILE_SIZE_PER_WIDTH * width)
    tile_height, tile_width = (
        math.ceil(length / math.ceil(length / max_size)) for length in hole.shape
    )
    for tile in Rect.from_shape(hole.shape).iter_tiles(tile_height, tile_width):
        bounds = compute_nonzero_bounds(hole[tile.slices]).translate_by(tile.top, tile.left)
        if bounds.size:
            phase = tile.top // tile_height % 2 * 2 + tile.left // tile_width % 2
            yield HoleGroup(
                bounds.translate_by(region.top, region.left), hole[bounds.slices], width, phase
            )


def _find_clusters(mask: Mask) -> Iterator[tuple[Rect, Mask]]:
    """Yield clusters of nearby holes, labeled on a coarse grid to save time and memory."""
    extent = compute_nonzero_bounds(mask)
    if extent.size == 0:
        return
    cropped_mask = mask[extent.slices]
    bands = [
        cropped_mask[top : top + _CELL_SIZE].any(axis=0)
        for top in range(0, len(cropped_mask), _CELL_SIZE)
    ]
    cells = np.logical_or.reduceat(bands, np.arange(0, extent.shape[1], _CELL_SIZE), axis=1)
    dilated = cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(dilated)
    for label, (x, y, box_width, box_height, _) in enumerate(boxes.tolist()[1:], 1):
        box = Rect(
            y * _CELL_SIZE,
            x * _CELL_SIZE,
            (y + box_height) * _CELL_SIZE,
            (x + box_width) * _CELL_SIZE,
        )
        box = box.intersect_with(Rect.from_shape(extent.shape))
        component = (
            (labels[y : y + box_height, x : x + box_width] == label)
            .repeat(_CELL_SIZE, 0)
            .repeat(_CELL_SIZE, 1)
        )
        yield (
            box.translate_by(extent.top, extent.left),
            cropped_mask[box.slices] & component[: box.shape[0], : box.shape[1]],
        )


def _merge_if_cheaper(parts: list[tuple[Rect, Mask]]) -> list[tuple[Rect, Mask]]:
    """Merge `parts` if their overlapping margins cost more than their common bounding box."""
    if len(parts) < 2:
        return parts
    bounds = compute_union_bounds(region for region, _ in parts)
    if _estimate_cost(region for region, _ in parts) < bounds.size:
        return parts
    merged = np.zeros(bounds.shape, bool)
    for region, hole in parts:
        merged[region.relative_to(bounds).slices] |= hole
    return [(bounds, merged)]


def _split_if_cheaper(group: HoleGroup) -> list[HoleGroup]:
    """Bisect a sparse group, such as a diagonal scratch, while that reduces the pixels read."""
    bounds = Rect.from_shape(group.region.shape)
    height, width = bounds.shape
    candidate_splits = [
        [
            _create_group(
                half.translate_by(group.region.top, group.region.left), group.hole[half.slices]
            )
            for half in bounds.iter_tiles(*size)
        ]
        for size in ((-(-height // 2), width), (height, -(-width // 2)))
        if bounds.size > _MIN_SPLIT_SAVING_PIXELS
    ]
    halves = min(
        candidate_splits,
        key=lambda halves: _estimate_cost(half.region for half in halves),
        default=[group],
    )
    if _estimate_cost(half.region for half in halves) + _MIN_SPLIT_SAVING_PIXELS > _estimate_cost(
        [group.region]
    ):
        return [group]
    return [part for half in halves for part in _split_if_cheaper(half)]


def _estimate_cost(regions: Iterable[Rect]) -> int:
    """Return the number of pixels that a solver reads for `regions`, including margins."""
    return sum(region.expand_by(_TYPICAL_MARGIN).size for region in regions)


def _create_group(region: Rect, hole: Mask) -> HoleGroup:
    bounds = compute_nonzero_bounds(hole)
    return HoleGroup(
        bounds.translate_by(region.top, region.left),
        hole[bounds.slices],
        compute_hole_width(hole[bounds.slices]),
    )


def compute_union_bounds(regions: Iterable[Rect]) -> Rect:
    tops, lefts, bottoms, rights = zip(*regions, strict=True)
    return Rect(min(tops), min(lefts), max(bottoms), max(rights))


def compute_hole_width(hole: Mask) -> float:
    return 2 * float(_compute_boundary_distance(hole).max(initial=1)) - 1


def _compute_boundary_distance(hole: Mask) -> Array:
    return cv2.distanceTransform(np.pad(hole, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]

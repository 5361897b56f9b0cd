"""Uniform patch sampling with a pixel budget, so measurement cost is independent of image size."""

import math
from collections.abc import Sequence

import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect, get_float_dtype
from srf_studio.core.picture import Picture, Plane

_PATCH_SIZE = 144
_PIXEL_BUDGET = 600_000
_MAX_PLANES = 6


def group_planes_by_channel(picture: Picture) -> list[list[Plane]]:
    """Return the planes of each channel, ordered by channel index."""
    series: dict[int, list[Plane]] = {}
    for frame in picture.list_frames():
        for plane in picture.list_planes(frame):
            series.setdefault(plane.channel, []).append(plane)
    return [series[channel] for channel in sorted(series)]


def sample_patches(
    picture: Picture,
    planes: Sequence[Plane],
    region: Rect | None = None,
    *,
    hole: Mask | None = None,
) -> Array:
    """Sample float patches (N, h, w, C) from one channel's `planes`.

    Pixels in `hole`, fully transparent pixels and those with the no-data value are NaN.
    """
    region = Rect.from_shape(picture.size) if region is None else region
    selected_planes = [
        planes[i] for i in _distribute_indices(len(planes), min(len(planes), _MAX_PLANES))
    ]
    patch_regions = distribute_patches(region, _PIXEL_BUDGET // len(selected_planes), _PATCH_SIZE)
    samples = [(plane, patch_region) for plane in selected_planes for patch_region in patch_regions]
    precision = get_float_dtype(picture.pixels)
    patches = np.array(
        [picture.get_plane(plane)[patch_region.slices] for plane, patch_region in samples],
        precision,
    )
    for patch, (plane, patch_region) in zip(patches, samples, strict=True):
        if (missing := find_missing_pixels(picture, plane, patch_region)) is not None:
            patch[missing] = np.nan
        if hole is not None:
            patch[hole[patch_region.slices]] = np.nan
    return patches


def find_missing_pixels(picture: Picture, plane: Plane, region: Rect) -> Mask | None:
    """Return where `region` is transparent or declared as no data; None if it cannot be."""
    alpha, nodata = picture.get_alpha(plane.frame), picture.metadata.nodata
    missing = None if alpha is None else alpha[region.slices] == 0
    if nodata is not None:
        is_nodata = (picture.get_plane(plane)[region.slices] == nodata).any(axis=2)
        missing = is_nodata if missing is None else missing | is_nodata
    return missing


def distribute_patches(region: Rect, pixel_budget: int, patch_size: int) -> list[Rect]:
    """Return `region` if it fits `pixel_budget`, otherwise a grid of patches that does."""
    if region.size <= pixel_budget:
        return [region]
    height, width = region.shape
    patch_height, patch_width = min(height, patch_size), min(width, patch_size)
    count = max(pixel_budget // (patch_height * patch_width), 1)
    rows = min(max(round(math.sqrt(count * height / width)), 1), height // patch_height, count)
    columns = min(count // rows, width // patch_width)
    return [
        Rect(
            region.top + y,
            region.left + x,
            region.top + y + patch_height,
            region.left + x + patch_width,
        )
        for y in _distribute_indices(height - patch_height + 1, rows)
        for x in _distribute_indices(width - patch_width + 1, columns)
    ]


def split_into_blocks(patches: Array, size: int) -> Array:
    """Return a view (N, rows, columns, size, size, ...) of `patches` (N, h, w, ...).

    Incomplete blocks at the bottom and right are left out.
    """
    count, rows, columns = len(patches), patches.shape[1] // size, patches.shape[2] // size
    cropped = patches[:, : rows * size, : columns * size]
    return cropped.reshape(count, rows, size, columns, size, *patches.shape[3:]).swapaxes(2, 3)


def select_finite(values: Array) -> Array:
    """Return the finite `values` as a flat array, which may be a view."""
    values = values.ravel()
    is_finite = np.isfinite(values)
    return values if is_finite.all() else values[is_finite]


def _distribute_indices(length: int, count: int) -> list[int]:
    return [int((i + 0.5) * length / count) for i in range(count)]

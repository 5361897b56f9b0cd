"""Sections, maximum projections and intensity profiles of a stack, read one plane at a time."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.regions import PolygonRegion
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.steering import compute_luminance
from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import POSITION_AXIS, Frame, Picture

Point = tuple[float, float]
"""x and y. The top-left pixel spans (0, 0) to (1, 1)."""
FrameSourceFactory = Callable[[Frame], PixelSource]

_POINTS_PER_READ = 256
_TILE_SIZE = 1024


class Sections(NamedTuple):
    """Three orthogonal images of a volume."""

    xy: Array
    """(H, W, S)."""
    xz: Array
    """(depth, W, S)."""
    yz: Array
    """(H, depth, S)."""


def list_depth_axes(picture: Picture) -> list[str]:
    """Return the stack axes along which neighboring planes are related, with Z first."""
    axes = [
        axis
        for axis, length in zip(picture.axes, picture.stack_shape, strict=False)
        if length > 1 and axis not in ("C", POSITION_AXIS)
    ]
    return sorted(axes, key=lambda axis: axis != "Z")


def replace_axis_index(picture: Picture, frame: Frame, axis: str, index: int) -> Frame:
    """Return `frame` with `index` on `axis`; unchanged if `picture` has no such axis."""
    return tuple(
        index if name == axis else value for name, value in zip(picture.axes, frame, strict=False)
    )


def list_frames_along(picture: Picture, frame: Frame, axis: str) -> list[Frame]:
    """Return the frames that differ from `frame` only on `axis`."""
    indices = range(picture.get_axis_size(axis))
    return [replace_axis_index(picture, frame, axis, index) for index in indices]


def compute_axis_coordinates(picture: Picture, axis: str) -> tuple[Array, str]:
    """Return the coordinate of each plane along `axis`, and the axis label with its unit."""
    indices, acquisition = np.arange(picture.get_axis_size(axis)), picture.metadata.acquisition
    if acquisition and axis == "T" and len(acquisition.frame_times) == len(indices):
        return np.subtract(acquisition.frame_times, acquisition.frame_times[0]), "time (s)"
    if acquisition and axis == "T" and acquisition.frame_interval:
        return indices * acquisition.frame_interval, "time (s)"
    if acquisition and axis == "Z" and acquisition.z_spacing:
        return indices * abs(acquisition.z_spacing), "z (µm)"
    return indices + 1, {"T": "frame", "Z": "slice"}.get(axis, "plane")


def extract_sections(
    sources: Iterable[PixelSource], x: int, y: int, z: int
) -> Generator[None, None, Sections]:
    """Return the sections through the voxel (`x`, `y`, `z`); `z` indexes `sources`."""
    rows, columns = [], []
    for index, source in enumerate(sources):
        height, width = source.bounds.shape
        rows.append(source.read_region(Rect(y, 0, y + 1, width)))
        columns.append(source.read_region(Rect(0, x, height, x + 1)))
        if index == z:
            plane = source.read_region(source.bounds)
        yield
    return Sections(plane, np.vstack(rows), np.hstack(columns))


def project_maximum(sources: Iterable[PixelSource]) -> Generator[None, None, Sections]:
    """Return the maximum along each of the three axes, skipping NaN."""
    rows, columns = [], []
    maximum: Array | None = None
    for source in sources:
        pixels = source.read_region(source.bounds)
        rows.append(np.fmax.reduce(pixels, axis=0))
        columns.append(np.fmax.reduce(pixels, axis=1))
        maximum = pixels if maximum is None else np.fmax(maximum, pixels)
        yield
    assert maximum is not None
    return Sections(maximum, np.stack(rows), np.stack(columns, axis=1))


def sample_line(source: PixelSource, start: Point, end: Point) -> Array:
    """Return the bilinearly interpolated luminance at even steps of at most one pixel.

    The result includes both ends, and is NaN outside the image.
    """
    points = np.linspace(start, end, int(np.ceil(np.hypot(*np.subtract(end, start)))) + 1)
    size = np.array(source.bounds.shape[::-1])
    values = np.full(len(points), np.nan)
    inside_indices = np.flatnonzero(((points >= 0) & (points <= size)).all(axis=1))
    for first in range(0, len(inside_indices), _POINTS_PER_READ):
        indices = inside_indices[first : first + _POINTS_PER_READ]
        centers = np.clip(points[indices] - 0.5, 0, size - 1)
        low, high = np.floor(centers).astype(int), np.ceil(centers).astype(int)
        (left, top), (right, bottom) = low.min(axis=0).tolist(), (high.max(axis=0) + 1).tolist()
        luminance = compute_luminance(source.read_region(Rect(top, left, bottom, right)))
        (x0, y0), (x1, y1) = (low - (left, top)).T, (high - (left, top)).T
        x_weight, y_weight = (centers - low).T
        upper, lower = (
            luminance[y, x0] * (1 - x_weight) + luminance[y, x1] * x_weight for y in (y0, y1)
        )
        values[indices] = upper * (1 - y_weight) + lower * y_weight
    return values


def measure_region_means(
    create_source: FrameSourceFactory, frames: Sequence[Frame], region: PolygonRegion
) -> Generator[None, None, Array]:
    """Return the mean luminance of the finite pixels of `region` in each frame, or NaN."""
    sums, counts = np.zeros((2, len(frames)))
    bounds = region.bounds.intersect_with(create_source(frames[0]).bounds)
    for tile in bounds.iter_tiles(_TILE_SIZE, _TILE_SIZE):
        is_inside = region.rasterize_tile(tile)
        for index, frame in enumerate(frames):
            luminance = compute_luminance(create_source(frame).read_region(tile))
            is_selected = is_inside & np.isfinite(luminance)
            sums[index] += luminance.sum(dtype=float, where=is_selected)
            counts[index] += is_selected.sum()
            yield
    means: Array = sums / np.where(counts, counts, np.nan)
    return means

"""The dominant orientation of a region, and the measurements at a single pixel."""

import os
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.overview import TensorField
from srf_studio.analysis.regions import PolygonRegion
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.steering import (
    compute_clique_normals,
    compute_derivatives,
    compute_derivatives_margin,
    compute_steered_filters,
)
from srf_studio.analysis.tables import write_table
from srf_studio.analysis.tensor import (
    Gradient,
    Orientation,
    Tensor,
    check_rho,
    compute_mean_tensor,
    compute_tensor_margin,
)
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Frame, Picture

_TILE_SIZE = 512
COLUMNS = ("region", "x", "y", "width", "height", "angle (°)", "coherence", "energy")


class Measurement(NamedTuple):
    """The quantities of `Orientation` for a region; NaN if it has no pixel to measure."""

    angle: float
    coherence: float
    energy: float


class ProbeResult(NamedTuple):
    x: int
    y: int
    orientation: Measurement
    responses: dict[str, float]
    """The orthogonal and the aligned derivative."""
    filters: tuple[Array, Array]
    """The 2×3 filter weights that produce `responses`."""


@dataclass(frozen=True)
class MeasurementOptions:
    """The tensor's filters, and the thresholds that select the pixels of a region to measure."""

    rho: float = 1.0
    gradient: Gradient = "smoothed"
    min_coherence: float = 0.0
    min_energy: float = 0.0
    """A fraction of the frame's maximum energy."""

    def __post_init__(self) -> None:
        check_rho(self.rho)
        for name in ("min_coherence", "min_energy"):
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise InvalidInputError(f"{name} must be a number from 0 to 1; got {value}.")

    @property
    def has_thresholds(self) -> bool:
        return bool(self.min_coherence or self.min_energy)

    @property
    def matches_steering(self) -> bool:
        """Whether every pixel is measured, with the filters that steer the SRF."""
        return self.gradient == "smoothed" and not self.has_thresholds


class FrameMeasurer:
    """Measures regions of one frame, tile by tile."""

    def __init__(self, source: PixelSource, options: MeasurementOptions) -> None:
        self._source, self._options = source, options

    def compute_orientation(self, tile: Rect) -> Orientation:
        """Return the orientation maps of `tile`, for the window `options.rho`."""
        return self._compute_tensor(tile, self._options.rho).compute_orientation()

    def select_pixels(self, maps: Orientation) -> Mask:
        """Return where `maps` reach both thresholds."""
        return (maps.coherence >= self._options.min_coherence) & (maps.energy >= self._min_energy)

    def compute_field(self, region: Rect, step: int) -> TensorField:
        """Return the mean tensor of each cell of `step` pixels, with 0 for unselected pixels."""
        components = np.zeros((3, *(-(-length // step) for length in region.shape)), np.float32)
        tile_size = max(_TILE_SIZE, step)
        for tile in region.iter_tiles(tile_size, tile_size):
            tensor = self._compute_tensor(tile, self._options.rho)
            is_selected = self.select_pixels(tensor.compute_orientation())
            field = TensorField(tile, 1, Tensor(*(part * is_selected for part in tensor)))
            cells = Rect(*(-(-edge // step) for edge in tile.relative_to(region)))
            components[:, *cells.slices] = (
                field.downsample_to_step(step) if step > 1 else field
            ).tensor
        return TensorField(region, step, Tensor(*components))

    def measure_polygon(
        self, region: PolygonRegion
    ) -> Generator[None, None, tuple[Measurement, int]]:
        """Return the measurement of the selected pixels in `region`, and their count."""
        sums, count = np.zeros(3), 0
        for tile in self._iter_tiles(region.bounds):
            products = np.array(self._compute_tensor(tile, 0))
            is_selected = np.isfinite(products[0]) & region.rasterize_tile(tile)
            if self._options.has_thresholds:
                is_selected &= self.select_pixels(self.compute_orientation(tile))
            sums += products.sum(axis=(1, 2), dtype=np.float64, where=is_selected)
            count += int(is_selected.sum())
            yield
        means = sums / count if count else sums * np.nan
        return Measurement(*map(float, Tensor(*means).compute_orientation())), count

    @cached_property
    def _min_energy(self) -> float:
        if not self._options.min_energy:
            return 0.0
        return self._options.min_energy * max(
            float(np.nanmax(self.compute_orientation(tile).energy, initial=0))
            for tile in self._iter_tiles(self._source.bounds)
        )

    def _iter_tiles(self, region: Rect) -> Iterator[Rect]:
        return region.intersect_with(self._source.bounds).iter_tiles(_TILE_SIZE, _TILE_SIZE)

    def _compute_tensor(self, tile: Rect, rho: float) -> Tensor:
        gradient = self._options.gradient
        pixels, slices = self._source.read_with_margin(tile, compute_tensor_margin(rho, gradient))
        return compute_mean_tensor(pixels, rho, gradient).crop_components(*slices)


def format_frame_suffix(picture: Picture, frame: Frame) -> str:
    """Return the 1-based indices of `frame`, such as " T=3 Z=1", to append to a region name."""
    return "".join(f" {axis}={index + 1}" for axis, index in zip(picture.axes, frame, strict=False))


def export_measurements(
    source: PixelSource,
    regions: Iterable[PolygonRegion],
    options: MeasurementOptions,
    path: str | os.PathLike[str],
) -> Generator[None, None, None]:
    """Measure `regions`, and write them as CSV."""
    rows, measurer = [], FrameMeasurer(source, options)
    for region in regions:
        rect = region.bounds.intersect_with(source.bounds)
        measurement, _ = yield from measurer.measure_polygon(region)
        rows.append((region.name, rect.left, rect.top, *rect.shape[::-1], *measurement))
    write_table(path, COLUMNS, rows)


def measure_orientation_at(
    source: PixelSource, x: int, y: int, rho: float, gradient: Gradient
) -> Measurement:
    measurer = FrameMeasurer(source, MeasurementOptions(rho, gradient))
    orientation = measurer.compute_orientation(Rect(y, x, y + 1, x + 1))
    return Measurement(*(part.item() for part in orientation))


def probe_pixel(
    source: PixelSource, x: int, y: int, rho: float, gradient: Gradient = "smoothed"
) -> ProbeResult:
    """Measure one pixel. `gradient` applies to the orientation, but not to the steering."""
    pixels, inner_slices = source.read_with_margin(
        Rect(y, x, y + 1, x + 1), compute_derivatives_margin(rho)
    )
    tensor = compute_mean_tensor(pixels, rho)
    derivatives = compute_derivatives(pixels, tensor)
    cos, sin = (part[inner_slices].item() for part in compute_clique_normals(tensor))
    return ProbeResult(
        x,
        y,
        measure_orientation_at(source, x, y, rho, gradient),
        {
            name: getattr(derivatives, name)[inner_slices].item()
            for name in ("orthogonal", "aligned")
        },
        compute_steered_filters(cos, sin),
    )

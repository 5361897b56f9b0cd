"""Denoise one tile: solve for its residual, then subtract that from the pixels."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.picture import Frame, Picture, Plane
from srf_studio.restore.blending import Residual, apply_change, compute_change
from srf_studio.restore.channel_solver import ChannelSolver, create_channel_solver
from srf_studio.restore.cross_plane.series import PlaneSeries
from srf_studio.restore.cross_plane.solver import BlockSolver, uses_neighboring_planes
from srf_studio.restore.hot_pixels import remove_hot_pixels
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.plane_statistics import cast_to_dtype
from srf_studio.restore.residual_limit import limit_residual
from srf_studio.restore.rounding import ROUNDING_BLOCK_SIZE, round_unbiased
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.solving import Iterate, advance_in_lockstep, attach_rms_change
from srf_studio.restore.tiles import read_window
from srf_studio.restore.tone_bias import compute_tone_correction


class SolvedTile(NamedTuple):
    frame: Frame
    region: Rect
    residuals: Sequence[Residual]

    def sum_energies(self) -> list[float]:
        """Return each plane's energy, summed over `region`. A scalar counts for each pixel."""
        return [
            float(energy[self.region.relative_to(window).slices].sum(dtype=float))
            if isinstance(energy, np.ndarray)
            else energy * self.region.size
            for _, window, _, energy, *_ in self.residuals
        ]

    @property
    def maps(self) -> dict[str, Array]:
        """The first plane's diagnostic maps, cropped to `region`."""
        first = self.residuals[0]
        inner_slices = self.region.relative_to(first.window).slices
        return {name: values[..., *inner_slices] for name, values in first.maps.items()}


def compute_total_energy(tiles: Sequence[SolvedTile]) -> float:
    """Return the energy of the region that `tiles` cover, independently of how it is split."""
    pixel_count, total = sum(tile.region.size for tile in tiles), 0.0
    sums = np.sum([tile.sum_energies() for tile in tiles], axis=0)
    for residual, value in zip(tiles[0].residuals, sums.tolist(), strict=True):
        if residual.is_squared_change:
            total += (value / pixel_count) ** 0.5
        else:
            total += value if isinstance(residual.energy, np.ndarray) else value / pixel_count
    return total


class TileDenoiser:
    def __init__(
        self,
        picture: Picture,
        settings: DenoiseSettings,
        statistics_cache: StatisticsCache,
        mask: Mask | None,
        dtype: np.dtype[np.generic],
    ) -> None:
        self._picture, self._settings, self._dtype = picture, settings, dtype
        self._bounds = Rect.from_shape(picture.size)
        self._statistics_cache, self._mask = statistics_cache, mask
        self._solvers: dict[int, ChannelSolver | None] = {}
        self._series: dict[int, PlaneSeries] = {}
        self._series_lock = threading.Lock()

    def get_solvers(self, frame: Frame) -> list[tuple[Plane, ChannelSolver]]:
        """Return each plane of `frame` that has noise to remove, with its solver."""
        planes = self._picture.list_planes(frame) if self._settings.strength else []
        for plane in planes:
            if plane.channel not in self._solvers:
                self._solvers[plane.channel] = create_channel_solver(
                    self._statistics_cache, plane.channel, self._settings, self._mask
                )
        return [(plane, solver) for plane in planes if (solver := self._solvers[plane.channel])]

    def group_frames(self, frames: Sequence[Frame]) -> list[list[Frame]]:
        """Split `frames` into groups that share work if `solve_frames` gets them together."""
        solvers = self.get_solvers(frames[0]) if frames else []
        series = solvers and self._get_series(solvers[0][0].channel, solvers[0][1])
        return series.group_frames(frames) if series else [[frame] for frame in frames]

    def iterate_tile(self, frame: Frame, region: Rect) -> Iterator[SolvedTile]:
        """Yield the tile after each iteration, advancing all its planes in lockstep."""
        iterators = [
            filter(None, self._iterate_residuals(plane, solver, region, {}, yield_iterations=True))
            for plane, solver in self.get_solvers(frame)
        ]
        return (
            SolvedTile(frame, region, residuals) for residuals in advance_in_lockstep(iterators)
        )

    def solve_frames(self, frames: Sequence[Frame], region: Rect) -> Iterator[SolvedTile | None]:
        """Yield the solved tile of each frame, and None at each cancellation point before it."""
        block_solvers: dict[int, BlockSolver] = {}
        for frame in frames:
            residuals: dict[int, Residual] = {}
            for plane, solver in self.get_solvers(frame):
                for residual in self._iterate_residuals(
                    plane, solver, region, block_solvers, yield_iterations=False
                ):
                    if residual is not None:
                        residuals[plane.channel] = residual
                    yield None
            yield SolvedTile(frame, region, list(residuals.values()))

    def read_pixels(self, frame: Frame, region: Rect) -> Array:
        """Return a copy of the input's `region` in the output dtype."""
        pixels = self._picture.get_frame(frame)[region.slices]
        return pixels.copy() if pixels.dtype == self._dtype else cast_to_dtype(pixels, self._dtype)

    def blend_tile(self, tile: SolvedTile) -> Array:
        frame, region, residuals = tile
        pixels = self.read_pixels(frame, region)
        for residual, (plane, solver) in zip(residuals, self.get_solvers(frame), strict=True):
            blended_region = self._get_blended_region(region, solver)
            blended = self._blend_plane(residual, blended_region, solver)
            pixels[..., plane.samples] = blended[region.relative_to(blended_region).slices]
        return pixels

    def _get_blended_region(self, region: Rect, solver: ChannelSolver) -> Rect:
        """Extend `region` to whole rounding blocks, so that it is rounded as in the whole image."""
        block_size = ROUNDING_BLOCK_SIZE if solver.preserves_intensity else 1
        return region.align_to_grid(block_size).intersect_with(self._bounds)

    def _blend_plane(self, residual: Residual, region: Rect, solver: ChannelSolver) -> Array:
        source = self._picture.get_plane(residual.plane)[region.slices]
        change = compute_change(residual, region, self._settings, solver)
        values = apply_change(source, change, solver.statistics)
        if (nodata := self._picture.metadata.nodata) is not None and source.dtype.kind != "f":
            # A valid pixel must not be rounded to the no-data value.
            is_near = (np.abs(values - nodata) < 1) & (source != nodata)
            limits = np.iinfo(source.dtype.name)
            below, above = nodata - 1, nodata + 1
            is_above = (values[is_near] > nodata) | (below < limits.min)
            values[is_near] = np.where(is_above & (above <= limits.max), above, below)
        if solver.preserves_intensity:
            return round_unbiased(values, self._dtype, region[:2], residual.plane.frame)
        return cast_to_dtype(values, self._dtype)

    def _iterate_residuals(
        self,
        plane: Plane,
        solver: ChannelSolver,
        region: Rect,
        block_solvers: dict[int, BlockSolver],
        *,
        yield_iterations: bool,
    ) -> Iterator[Residual | None]:
        """Yield None at a cancellation point. `block_solvers` is a cache for `region`."""
        window = (
            self._get_blended_region(region, solver)
            .expand_by(solver.margin)
            .align_to_grid(solver.denoiser.alignment)
            .intersect_with(self._bounds)
        )
        noisy, missing = read_window(self._picture, plane, window, solver.statistics)
        observed = noisy = noisy[: solver.noise.channels]
        if series := self._get_series(plane.channel, solver):
            observed = series.remove_pattern(observed, window)
        observed = self._repair_hot_pixels(observed, solver)
        excess = None if observed is noisy else noisy - observed

        def create_residual(iterate: Iterate, *, is_strict: bool) -> Residual:
            values = observed - iterate.estimate
            limit_residual(
                observed[0],
                values,
                solver.noise,
                is_strict=is_strict,
                keeps_points=not solver.statistics.is_measurement,
            )
            if solver.removes_tone_bias:
                black = -solver.statistics.black * solver.statistics.gain
                values -= compute_tone_correction(iterate.estimate, values, black)
            if missing is not None:
                values[:, missing] = 0
            gain = solver.statistics.gain
            energy = iterate.convert_energy(gain)
            residual = Residual(
                plane, window, values, energy, iterate.maps, observed, excess, missing
            )
            if iterate.squared_change is None:
                return residual
            energy = np.divide(iterate.squared_change, gain**2, dtype=float)
            return residual._replace(energy=energy, is_squared_change=True)

        has_neighbors = series is not None and len(series.find_block(plane.frame).members) > 1
        iterate = Iterate(observed)
        if yield_iterations or not has_neighbors:
            # The papers' methods keep their published behavior, except for gross errors.
            is_strict = self._settings.method == "adaptive" and solver.has_accurate_noise
            for iterate in solver.denoiser.solve_window(
                observed, yield_iterations=yield_iterations
            ):
                yield create_residual(iterate, is_strict=is_strict)
        if series and has_neighbors:
            block, block_solver = series.find_block(plane.frame), block_solvers.get(plane.channel)
            if block_solver is None or not block_solver.has_frame(plane.frame):
                block_solver = BlockSolver(series, block, window, solver, self._settings)
                block_solvers[plane.channel] = block_solver
            estimate, change = yield from block_solver.solve_frame(plane.frame, observed)
            iterate = attach_rms_change(replace(iterate, estimate=estimate), iterate.estimate)
            yield create_residual(iterate, is_strict=False)._replace(spot_weight=change)

    def _get_series(self, channel: int, solver: ChannelSolver) -> PlaneSeries | None:
        if not uses_neighboring_planes(self._picture, self._settings):
            return None
        with self._series_lock:
            if channel not in self._series:
                self._series[channel] = PlaneSeries(
                    self._picture,
                    self._statistics_cache.series[channel],
                    solver,
                    partial(self._repair_hot_pixels, solver=solver),
                )
            return self._series[channel]

    def _repair_hot_pixels(self, noisy: Array, solver: ChannelSolver) -> Array:
        is_automatic = self._settings.hot_pixels is None
        is_color_photo = len(noisy) == 3 and not solver.preserves_intensity
        if solver.noise.white or not (
            is_color_photo if is_automatic else self._settings.hot_pixels
        ):
            return noisy
        return remove_hot_pixels(noisy, solver.noise, single_color_only=is_automatic)

"""Denoise a preview region or a whole image, in parallel tiles."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from srf_studio.analysis.noise import NoiseProfile
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.picture import Frame, ImageLike, Picture
from srf_studio.core.scratch import is_file_backed
from srf_studio.core.threads import imap_cancellable, map_parallel
from srf_studio.restore.blending import strip_blend_settings
from srf_studio.restore.masks import validate_mask
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.methods import find_method
from srf_studio.restore.plane_statistics import cast_to_dtype
from srf_studio.restore.progress import (
    ProgressGenerator,
    ProgressUpdate,
    assemble_tiles,
    create_heartbeat,
    insert_heartbeats,
    run_to_completion,
)
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.solving import advance_in_lockstep
from srf_studio.restore.tile_denoiser import SolvedTile, TileDenoiser, compute_total_energy
from srf_studio.restore.tiles import plan_parallel_tiles, sort_by_distance, split_evenly

_MAX_UNTILED_PIXELS = 300_000
_MAX_CACHED_PIXELS = 4_000_000
_MAX_STREAMING_WORKERS = 3  # Each holds the networks' activations for one tile.


class _CachedSolve(NamedTuple):
    settings: DenoiseSettings
    frame: Frame
    region: Rect
    tiles: list[SolvedTile]


class Denoiser:
    """Denoises one image with fixed settings.

    Estimates and results have the given `dtype`, by default the image's. `mask` only selects
    the tiles and the noise to measure; the caller blends with it.
    """

    def __init__(
        self,
        picture: Picture,
        settings: DenoiseSettings,
        *,
        mask: ImageLike | None = None,
        statistics_cache: StatisticsCache | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.picture, self.settings = picture, settings
        self._mask: Mask | None = None if mask is None else validate_mask(mask, picture)
        self._image_bounds = Rect.from_shape(picture.size)
        self._statistics_cache = statistics_cache or StatisticsCache(picture)
        self._dtype = picture.pixels.dtype if dtype is None else np.dtype(dtype)
        self._tile_denoiser = self._create_tile_denoiser()
        self._solve_cache: list[_CachedSolve] = []

    def with_settings(self, settings: DenoiseSettings) -> "Denoiser":
        """Return a denoiser for `settings` that shares the statistics and the solve cache."""
        other = copy(self)
        other.settings = settings
        other._tile_denoiser = other._create_tile_denoiser()
        return other

    def _create_tile_denoiser(self) -> TileDenoiser:
        return TileDenoiser(
            self.picture, self.settings, self._statistics_cache, self._mask, self._dtype
        )

    @property
    def noise(self) -> NoiseProfile:
        """The noise that is removed, in the image's units."""
        cache = self._statistics_cache
        channels = (cache.get_noise(i, self.settings, self._mask) for i in range(len(cache.series)))
        return NoiseProfile(channels=tuple(channels), dtype=self.picture.pixels.dtype.name)

    @property
    def preserves_intensity(self) -> bool:
        """Whether local sums are kept, by the setting or as decided from the data."""
        cache = self._statistics_cache
        return any(
            cache.should_preserve_intensity(i, self.settings) for i in range(len(cache.series))
        )

    def iterate_region(
        self, region: Rect, frame: Frame = (), *, yield_iterations: bool = True
    ) -> ProgressGenerator[Array]:
        """Denoise `region` of `frame`, and return the pixels it has in the whole-image result."""
        region = region.intersect_with(self._image_bounds)
        updates = (
            insert_heartbeats(self._iterate_solvers(frame, region), 1, self.picture, frame)
            if yield_iterations
            else self._compute_preview(frame, region)
        )
        with closing(updates):
            for update in updates:
                if update.region == region:
                    pixels = update.estimate
                yield update
        return pixels

    def iterate_image(self) -> ProgressGenerator[Picture]:
        """Denoise the image, yielding iterations if it is one small frame and tiles otherwise."""
        frames = self.picture.list_frames()
        if self._image_bounds.size > _MAX_UNTILED_PIXELS or len(frames) > 1:
            return self.iterate_tiles()
        return assemble_tiles(
            self.iterate_region(self._image_bounds, frames[0]), self._cast_picture()
        )

    def compute_result(self) -> Picture:
        return run_to_completion(self.iterate_tiles())

    def iterate_tiles(
        self, frames: Sequence[Frame] | None = None, priority_region: Rect | None = None
    ) -> ProgressGenerator[Picture]:
        """Denoise `frames` in parallel tiles, starting nearest to `priority_region`."""
        frames = self.picture.list_frames() if frames is None else frames
        return assemble_tiles(self.iterate_updates(frames, priority_region), self._cast_picture())

    def _cast_picture(self) -> Picture:
        pixels = self.picture.pixels
        return self.picture.with_pixels(
            pixels if pixels.dtype == self._dtype else cast_to_dtype(pixels, self._dtype)
        )

    def iterate_updates(
        self, frames: Sequence[Frame], priority_region: Rect | None
    ) -> ProgressGenerator[None]:
        """Like `iterate_tiles`, without assembling a result."""

        def denoise_tiles(task: tuple[list[Frame], Rect]) -> Iterator[list[ProgressUpdate]]:
            updates: list[ProgressUpdate] = []
            for tile in self._tile_denoiser.solve_frames(*task):
                if tile:
                    pixels = self._tile_denoiser.blend_tile(tile)
                    updates.append(ProgressUpdate(0, 0, tile.frame, tile.region, pixels))
                yield updates

        tasks, groups = [], self._tile_denoiser.group_frames(frames)
        for group in groups:
            tile_regions = self._plan_tiles(group[0], self._image_bounds, len(groups))
            if priority_region:
                tile_regions = sort_by_distance(tile_regions, priority_region)
            tasks += [(group, tile_region) for tile_region in tile_regions]
        completed_count, total_count = 0, sum(len(group) for group, _ in tasks)
        max_worker_count = _MAX_STREAMING_WORKERS if is_file_backed(self.picture.pixels) else None
        with closing(imap_cancellable(denoise_tiles, tasks, max_worker_count)) as results:
            for updates in results:
                if updates is None:
                    yield create_heartbeat(completed_count, total_count, self.picture, frames[0])
                for update in updates or ():
                    completed_count += 1
                    yield replace(update, completed_count=completed_count, total_count=total_count)

    def _compute_preview(self, frame: Frame, region: Rect) -> ProgressGenerator[None]:
        tile_regions, key = (
            self._plan_tiles(frame, region),
            (strip_blend_settings(self.settings), frame, region),
        )
        tiles = next(
            (cached.tiles for cached in self._solve_cache[:] if tile_regions and cached[:3] == key),
            None,
        )
        if tiles is None:
            tiles = []
            results = imap_cancellable(
                partial(self._tile_denoiser.solve_frames, [frame]), tile_regions
            )
            with closing(results):
                for tile in results:
                    if tile is None:
                        yield create_heartbeat(0, 1, self.picture, frame)
                    else:
                        tiles.append(tile)
            self._cache_solve(frame, region, tiles)
        yield ProgressUpdate(1, 1, frame, region, self._assemble_pixels(frame, region, tiles))

    def _iterate_solvers(self, frame: Frame, region: Rect) -> Iterator[ProgressUpdate]:
        iterators = [
            self._tile_denoiser.iterate_tile(frame, tile_region)
            for tile_region in self._plan_tiles(frame, region)
        ]
        if not iterators:
            yield ProgressUpdate(1, 1, frame, region, self._assemble_pixels(frame, region, []), 0.0)
            return
        total_count = max(
            solver.denoiser.iteration_count for _, solver in self._tile_denoiser.get_solvers(frame)
        )
        for completed_count, tiles in enumerate(advance_in_lockstep(iterators), 1):
            pixels, maps = (
                self._assemble_pixels(frame, region, tiles),
                _assemble_maps(region, tiles),
            )
            energy = compute_total_energy(tiles)
            yield ProgressUpdate(
                completed_count,
                max(total_count, completed_count),
                frame,
                region,
                pixels,
                energy,
                maps,
            )
        self._cache_solve(frame, region, tiles)

    def _plan_tiles(self, frame: Frame, region: Rect, frame_count: int = 1) -> list[Rect]:
        """Return the tiles of `region` that need denoising, given `frame_count` frames to run."""
        if region.size == 0 or not (solvers := self._tile_denoiser.get_solvers(frame)):
            return []
        solver = max((solver for _, solver in solvers), key=lambda solver: solver.alignment)
        tile_size = solver.denoiser.tile_size
        if not find_method(self.settings.method, "denoise").is_multithreaded:
            tile_regions = plan_parallel_tiles(
                region, tile_size, solver.alignment, solver.margin, frame_count
            )
        elif region.size > _MAX_UNTILED_PIXELS:
            tile_regions = split_evenly(region, tile_size, solver.alignment)
        else:
            tile_regions = [region]
        return [
            tile_region
            for tile_region in tile_regions
            if self._mask is None or self._mask[tile_region.slices].any()
        ]

    def _assemble_pixels(self, frame: Frame, region: Rect, tiles: Sequence[SolvedTile]) -> Array:
        pixels = self._tile_denoiser.read_pixels(frame, region)
        for tile, tile_values in zip(
            tiles, map_parallel(self._tile_denoiser.blend_tile, tiles), strict=True
        ):
            pixels[tile.region.relative_to(region).slices] = tile_values
        return pixels

    def _cache_solve(self, frame: Frame, region: Rect, tiles: list[SolvedTile]) -> None:
        if tiles and region.size <= _MAX_CACHED_PIXELS:
            self._solve_cache[:] = [
                _CachedSolve(strip_blend_settings(self.settings), frame, region, tiles)
            ]


def _assemble_maps(region: Rect, tiles: Sequence[SolvedTile]) -> dict[str, Array]:
    maps = {
        name: np.zeros((*tile_values.shape[:-2], *region.shape), tile_values.dtype)
        for name, tile_values in tiles[0].maps.items()
    }
    for tile in tiles:
        for name, tile_values in tile.maps.items():
            maps[name][..., *tile.region.relative_to(region).slices] = tile_values
    return maps

"""Inpaint an image by running a method's solver on each hole group and its margin."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.smooth_fill import fill_smoothly
from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Frame, ImageLike, Picture, Plane
from srf_studio.files.masks import check_size_matches
from srf_studio.restore.halo import find_halo
from srf_studio.restore.holes import (
    HoleGroup,
    compute_union_bounds,
    find_hole_groups,
)
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.masks import check_has_known_pixels, validate_mask
from srf_studio.restore.methods import find_method
from srf_studio.restore.plane_statistics import PlaneStatistics, cast_to_dtype
from srf_studio.restore.progress import (
    ProgressGenerator,
    ProgressUpdate,
    assemble_tiles,
    insert_heartbeats,
    run_tile_tasks,
    run_to_completion,
)
from srf_studio.restore.solving import InpaintSolver, Iterate, advance_in_lockstep
from srf_studio.restore.tiles import Window, read_window

_MAX_ITERATED_TASKS = 4
_MIN_SOURCE_SIZE = 8
_CELL_SIZE = 512


class _TileTask(NamedTuple):
    frame: Frame
    group: HoleGroup
    window: Rect
    solver: InpaintSolver


class Inpainter:
    """Inpaints one image with fixed settings. The same `mask` applies to every frame."""

    def __init__(self, picture: Picture, mask: ImageLike, settings: InpaintSettings) -> None:
        self.picture, self.settings = picture, settings
        self._mask = validate_mask(mask, picture)
        self._method = find_method(settings.method, "inpaint").load_module()
        self._statistics_cache: dict[tuple[Frame, int], PlaneStatistics] = {}

    def iterate_image(self) -> ProgressGenerator[Picture]:
        return assemble_tiles(self.iterate_updates(), self.picture)

    def compute_result(self) -> Picture:
        return run_to_completion(
            assemble_tiles(self.iterate_updates(yield_iterations=False), self.picture)
        )

    def iterate_updates(
        self, frames: Sequence[Frame] | None = None, *, yield_iterations: bool = True
    ) -> ProgressGenerator[None]:
        """Yield updates without copying the image.

        They are iterations if `yield_iterations` is set and there are at most
        `_MAX_ITERATED_TASKS` tasks, and completed groups otherwise; with `yield_iterations`, these
        follow a first estimate of the largest wide holes.
        """
        frames = self.picture.list_frames() if frames is None else frames
        tasks = [_TileTask(frame, *plan) for plan in self._group_plans for frame in frames]
        if not yield_iterations or len(tasks) > _MAX_ITERATED_TASKS:
            if yield_iterations:
                estimates = self._iterate_first_estimates(tasks)
                yield from insert_heartbeats(estimates, len(tasks), self.picture, frames[0])
            yield from self._process_tiles(tasks)
        elif tasks:
            total_count = sum(task.solver.iteration_count for task in tasks)
            yield from insert_heartbeats(
                self._iterate_solvers(tasks, total_count), total_count, self.picture, frames[0]
            )

    @cached_property
    def _group_plans(self) -> list[tuple[HoleGroup, Rect, InpaintSolver]]:
        """Each hole group in order of phase, with the window that its solver reads."""
        check_has_known_pixels(self._mask)
        source_bounds = self._find_source_bounds()
        statistics = self._get_statistics(
            self.picture.list_planes(self.picture.list_frames()[0])[0]
        )
        plans = []
        for group in find_hole_groups(self._mask):
            create_solver = self._method.create_inpaint_solver
            if group.is_wide or self.settings.has_constraints:
                create_solver = getattr(self._method, "create_wide_inpaint_solver", create_solver)
            solver = create_solver(self.settings, statistics)
            window = group.region.expand_by(solver.get_margin(group.width))
            window = compute_union_bounds([window, source_bounds or window])
            window = window.intersect_with(Rect.from_shape(self.picture.size))
            if self.settings.has_constraints:
                solver = create_solver(self.settings.crop_to_window(window), statistics)
            plans.append((group, window, solver))
        return plans

    def _find_source_bounds(self) -> Rect | None:
        if (source := self.settings.source) is None:
            return None
        check_size_matches("source", source.size, self.picture.size)
        bounds = source.region
        usable = source.to_array(bounds) * ~self._mask[bounds.slices]
        kernel = np.ones((_MIN_SOURCE_SIZE,) * 2, np.uint8)
        if not (bounds.size and cv2.erode(usable, kernel, borderValue=[0]).any()):
            raise InvalidInputError(
                f"source must contain a square of {_MIN_SOURCE_SIZE}×{_MIN_SOURCE_SIZE} pixels"
                " outside the mask."
            )
        return bounds

    def _get_statistics(self, plane: Plane) -> PlaneStatistics:
        key = plane.frame, plane.channel
        if key not in self._statistics_cache:
            self._statistics_cache[key] = PlaneStatistics.from_plane(
                self.picture, plane, self._mask
            )
        return self._statistics_cache[key]

    def _iterate_solvers(
        self, tasks: list[_TileTask], total_count: int
    ) -> Iterator[ProgressUpdate]:
        completed_fills, completed_count = _CompletedFills(), 0
        for task in tasks:
            for update in self._solve_task(task, completed_fills, yield_iterations=True):
                completed_count += 1
                completed_fills.paste_into(update)
                yield replace(
                    update,
                    completed_count=completed_count,
                    total_count=max(total_count, completed_count),
                )
            completed_fills.add_fill(task.group, update)

    def _iterate_first_estimates(self, tasks: list[_TileTask]) -> Iterator[ProgressUpdate]:
        wide_tasks = [task for task in tasks if task.group.is_wide and task.frame == tasks[0].frame]
        wide_tasks.sort(key=lambda task: -task.group.region.size)
        for task in wide_tasks[:_MAX_ITERATED_TASKS]:
            update = next(self._solve_task(task, _CompletedFills(), yield_iterations=True))
            yield replace(update, total_count=len(tasks), energy=None)

    def _process_tiles(self, tasks: list[_TileTask]) -> ProgressGenerator[None]:
        completed_fills, completed_count = _CompletedFills(), 0
        solve_task = partial(
            self._solve_task, completed_fills=completed_fills, yield_iterations=False
        )
        for _, phase_tasks in groupby(tasks, lambda task: task.group.phase):
            with closing(run_tile_tasks(solve_task, list(phase_tasks), self.picture)) as updates:
                for update in updates:
                    if update.region.size:
                        completed_fills.paste_into(update)
                        completed_fills.add_fill(tasks[completed_count].group, update)
                        completed_count += 1
                    yield replace(update, completed_count=completed_count, total_count=len(tasks))

    def _solve_task(
        self, task: _TileTask, completed_fills: "_CompletedFills", *, yield_iterations: bool
    ) -> Iterator[ProgressUpdate]:
        frame, region, hole = task.frame, task.group.region, task.group.hole
        inner_slices = region.relative_to(task.window).slices
        planes = self.picture.list_planes(frame)
        windows = [self._read_context(task, plane, completed_fills) for plane in planes]
        # Clip to the range of the surrounding values, so a constant region is filled exactly.
        value_ranges = [
            [bound(known, axis=(1, 2), keepdims=True) for bound in (np.min, np.max)]
            for known, _ in windows
        ]
        iterators = [
            # If the whole window is masked, transparent or NaN, only the smooth fill is available.
            iter([Iterate(known)])
            if missing is None or missing.all()
            else task.solver.solve_window(known, missing, yield_iterations=yield_iterations)
            for known, missing in windows
        ]
        for iterates in advance_in_lockstep(iterators):
            pixels = self.picture.get_frame(frame)[region.slices].copy()
            for plane, iterate, value_range in zip(planes, iterates, value_ranges, strict=True):
                estimate = iterate.estimate[:, *inner_slices].clip(*value_range)
                values = self._get_statistics(plane).from_working(estimate)
                pixels[..., plane.samples] = np.where(
                    hole[..., None], cast_to_dtype(values, pixels.dtype), pixels[..., plane.samples]
                )
            energy = sum(
                float(np.sum(iterate.convert_energy(self._get_statistics(plane).gain), dtype=float))
                for plane, iterate in zip(planes, iterates, strict=True)
            )
            maps = {
                name: values[..., *inner_slices].copy() for name, values in iterates[0].maps.items()
            }
            yield ProgressUpdate(0, 0, frame, region, pixels, energy, maps)

    def _read_context(
        self, task: _TileTask, plane: Plane, completed_fills: "_CompletedFills"
    ) -> Window:
        """Read the task's window, with halos as missing and earlier phases' fills as known."""
        statistics, window = self._get_statistics(plane), task.window
        hole = self._mask[window.slices]
        known, missing = read_window(self.picture, plane, window, statistics, hole)
        assert missing is not None
        if getattr(self._method, "EXCLUDES_HALO", False):
            with_halo = missing | find_halo(known, hole)
            if not (with_halo.all() or np.array_equal(with_halo, missing)):
                known, missing = fill_smoothly(known, with_halo), with_halo
        for group, pixels, slices, window_slices in completed_fills.find_overlaps(
            task.frame, window
        ):
            if group.phase < task.group.phase:
                fill = statistics.to_working(pixels[slices][..., plane.samples])
                np.copyto(known[:, *window_slices], fill, where=group.hole[slices])
                missing[window_slices] &= ~group.hole[slices]
        return Window(known, missing)


class _CompletedFills:
    """The completed fills, indexed by frame and grid cell."""

    def __init__(self) -> None:
        self._fills: dict[tuple[Frame, Rect], list[tuple[HoleGroup, Array]]] = {}

    def add_fill(self, group: HoleGroup, update: ProgressUpdate) -> None:
        for cell in _iterate_cells(update.region):
            self._fills.setdefault((update.frame, cell), []).append((group, update.estimate))

    def find_overlaps(
        self, frame: Frame, region: Rect
    ) -> Iterator[tuple[HoleGroup, Array, tuple[slice, slice], tuple[slice, slice]]]:
        """Yield each overlapping fill, and the overlap's slices in the fill and in `region`."""
        for cell in _iterate_cells(region):
            for group, pixels in self._fills.get((frame, cell), ()):
                overlap = group.region.intersect_with(region).intersect_with(cell)
                if overlap.size:
                    slices = overlap.relative_to(group.region).slices
                    yield group, pixels, slices, overlap.relative_to(region).slices

    def paste_into(self, update: ProgressUpdate) -> None:
        """Reapply the fills that `update` would otherwise overwrite with the original pixels."""
        for group, pixels, slices, update_slices in self.find_overlaps(update.frame, update.region):
            np.copyto(
                update.estimate[update_slices], pixels[slices], where=group.hole[slices][..., None]
            )


def _iterate_cells(region: Rect) -> Iterator[Rect]:
    return region.align_to_grid(_CELL_SIZE).iter_tiles(_CELL_SIZE, _CELL_SIZE)

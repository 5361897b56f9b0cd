"""The interface between an operation and the pipeline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.parameters import Parameters
from srf_studio.core.picture import Frame, Picture
from srf_studio.operations.buffer import ImageBuffer
from srf_studio.operations.spec import ImageSpec
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.progress import ProgressGenerator, ProgressUpdate, run_tile_tasks
from srf_studio.restore.tiles import sort_by_distance, split_evenly

ParametersT = TypeVar("ParametersT", bound=Parameters)


@dataclass(frozen=True, eq=False)
class RenderRequest:
    """The input of an operation, and the part of its output to compute."""

    source: Picture
    """The input of the pipeline's first node."""
    input_buffer: ImageBuffer
    output_spec: ImageSpec
    dtype: np.dtype[Any]
    """The dtype to yield, for an operation that rounds its own output. Floats are always valid."""
    frames: Sequence[Frame]
    region: Rect
    """The required part of the output. Pixels yielded outside it are ignored."""
    mask: Mask | None
    """The hole, or the pixels whose blend weight is not zero."""
    preview_region: Rect | None
    """The part of the output to compute first."""
    yield_iterations: bool
    """Whether the consumer displays intermediate estimates."""

    @property
    def picture(self) -> Picture:
        """The whole input, with all its frames. It must not be modified."""
        return self.input_buffer.picture

    @property
    def input_spec(self) -> ImageSpec:
        return self.input_buffer.spec

    @property
    def cache(self) -> dict[Any, Any]:
        """Storage for measurements of the input, shared by all operations and parameter values."""
        return self.input_buffer.cache

    @property
    def statistics_cache(self) -> StatisticsCache:
        """The input's intensity range and noise."""
        if StatisticsCache not in self.cache:
            self.cache[StatisticsCache] = StatisticsCache(self.picture)
        statistics_cache: StatisticsCache = self.cache[StatisticsCache]
        return statistics_cache

    def read_pixels(self, frame: Frame, region: Rect) -> Array:
        """Return a new (H, W, S) float array of the input, without earlier nodes' rounding."""
        return self.input_buffer.read_pixels(frame, region)

    def read_exact_pixels(self, frame: Frame, region: Rect) -> Array:
        """Like `read_pixels`, but in the input's dtype if that is lossless."""
        if self.input_buffer.remainder is None:
            return self.picture.get_frame(frame)[region.slices].copy()
        return self.read_pixels(frame, region)

    def process_tiles(
        self,
        compute_tile: Callable[[Frame, Rect], Array],
        tile_size: int = 512,
        alignment: int = 1,
    ) -> ProgressGenerator[None]:
        """Yield `compute_tile(frame, tile)`, (H, W, S), for each required tile, run in parallel."""

        def run_task(task: tuple[Frame, Rect]) -> Iterator[ProgressUpdate]:
            yield ProgressUpdate(0, 0, *task, compute_tile(*task))

        tiles = [
            tile
            for tile in split_evenly(self.region, tile_size, alignment)
            if self.mask is None or self.mask[tile.slices].any()
        ]
        if self.preview_region is not None:
            tiles = sort_by_distance(tiles, self.preview_region)
        tasks = [(frame, tile) for frame in self.frames for tile in tiles]
        return run_tile_tasks(run_task, tasks, self.picture)


@dataclass(frozen=True)
class Operation(Generic[ParametersT]):
    """An image operation. The pipeline adds masks, opacity, rounding, caching and the history.

    Parameters
    ----------
    label : str
        The name in the window, in title case.
    parameter_type : type
        A subclass of `Parameters`.
    render : callable
        `render(request, parameters)` yields the output as `ProgressUpdate` regions, in image units.
        A later update overrides an earlier one, and pixels that none covers keep the input's value.
    mask_role : {"blend", "hole", "none"}, default "blend"
        "blend" mixes the output into the input by the mask. "hole" requires a mask, and `render`
        changes only its pixels. "none" allows no mask, opacity or frame selection; only such an
        operation may change the geometry or the dtype, and it must yield every required pixel.
    describe_output : callable, optional
        `describe_output(input_spec, parameters)` returns the output's `ImageSpec`, or raises
        `InvalidInputError` if the parameters don't suit the input. It must be fast.
    preserves_intensity : callable, optional
        `preserves_intensity(request, parameters)` returns whether rounding must keep local sums.
    estimate_parameters : callable, optional
        `estimate_parameters(picture)` returns automatic parameters.
    """

    label: str
    parameter_type: type[ParametersT]
    render: Callable[[RenderRequest, ParametersT], Iterator[ProgressUpdate]]
    mask_role: Literal["blend", "hole", "none"] = "blend"
    describe_output: Callable[[ImageSpec, ParametersT], ImageSpec] | None = None
    preserves_intensity: Callable[[RenderRequest, ParametersT], bool] | None = None
    estimate_parameters: Callable[[Picture], ParametersT] | None = None

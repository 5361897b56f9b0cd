"""Region-wise pixel access, so that time and memory are proportional to the region's size."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.picture import Frame, ImageLike, Picture
from srf_studio.core.threads import imap_parallel

MeasureFunction = Callable[[Array], Sequence[Array]]
"""Computes (H, W) maps from (H, W, S) samples."""


class Progress(NamedTuple):
    completed_count: int
    total_count: int


def get_measured_samples(picture: Picture) -> slice:
    """Return the slice of all samples except alpha and extra samples."""
    planes = picture.list_planes((0,) * len(picture.stack_shape))
    return slice(planes[0].samples.start, planes[-1].samples.stop)


@dataclass(frozen=True)
class PixelSource:
    bounds: Rect
    read_region: Callable[[Rect], Array]
    """Returns the (H, W, S) samples of a region inside `bounds`. The result is read-only."""

    @classmethod
    def from_picture(cls, picture: Picture, frame: Frame = ()) -> Self:
        pixels = picture.get_frame(frame)[..., get_measured_samples(picture)]
        return cls(Rect.from_shape(pixels.shape), lambda region: pixels[region.slices])

    def read_with_margin(self, region: Rect, margin: int) -> tuple[Array, tuple[slice, slice]]:
        """Return `region` plus `margin`, clipped to `bounds`, and the slices of `region` in it."""
        context = region.expand_by(margin).intersect_with(self.bounds)
        return self.read_region(context), region.relative_to(context).slices

    def exclude_hole(self, hole: Mask) -> Self:
        """Return a source with NaN in `hole`, which all measurements skip."""

        def read_masked_region(region: Rect) -> Array:
            pixels, missing = self.read_region(region), hole[region.slices]
            if not missing.any():
                return pixels
            pixels = pixels.astype(np.float32)
            pixels[missing] = np.nan
            return pixels

        return replace(self, read_region=read_masked_region)

    def fill_maps(
        self, maps: Array, measure: MeasureFunction, margin: int
    ) -> Generator[Progress, None, None]:
        """Write the output of `measure` to (N, H, W) `maps` tile by tile, to limit memory use."""
        tile_size = max(512, 8 * margin)
        tiles = list(self.bounds.iter_tiles(tile_size, tile_size))

        def measure_tile(tile: Rect) -> None:
            pixels, inner_slices = self.read_with_margin(tile, margin)
            for values, part in zip(maps, measure(pixels), strict=True):
                values[tile.slices] = part[inner_slices]

        if len(tiles) == 1:
            measure_tile(self.bounds)
            yield Progress(1, 1)
            return
        with closing(imap_parallel(measure_tile, tiles)) as finished:
            for completed_count, _ in enumerate(finished, 1):
                yield Progress(completed_count, len(tiles))


def measure_frames(
    image: ImageLike, map_count: int, measure: MeasureFunction, margin: int
) -> Array:
    """Return `map_count` float32 maps, each with the stack axes, height and width of `image`."""
    picture = Picture.from_image(image)
    maps = np.empty((map_count, *picture.stack_shape, *picture.size), np.float32)
    for frame in picture.list_frames():
        for _ in PixelSource.from_picture(picture, frame).fill_maps(
            np.moveaxis(maps, 0, -3)[frame], measure, margin
        ):
            pass
    return maps

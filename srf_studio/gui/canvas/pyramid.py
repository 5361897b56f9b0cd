"""A multi-resolution pyramid of one frame, in the image's dtype, with copy-on-write patches."""

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect

_BLOCK_SIZE = 256
_STRIP_HEIGHT = 256
_MAX_TOP_LEVEL_SIZE = 256


def get_level_shape(shape: tuple[int, ...], level: int) -> tuple[int, int]:
    return -(-shape[0] >> level), -(-shape[1] >> level)


def scale_rect_to_level(region: Rect, level: int) -> Rect:
    """Return the rect that covers `region` at pyramid level `level`."""
    return Rect(*(edge >> level for edge in region.align_to_grid(1 << level)))


def compute_bounding_rect(*regions: Rect) -> Rect:
    """Return the smallest rect that contains all `regions`."""
    tops, lefts, bottoms, rights = zip(*regions, strict=True)
    return Rect(min(tops), min(lefts), max(bottoms), max(rights))


def _downsample_pixels(pixels: Array, levels: int) -> Array:
    """Downsample `pixels` by averaging square blocks of size 2**levels."""
    if levels == 0:
        return pixels
    height, width = get_level_shape(pixels.shape, levels)
    native = pixels.dtype in (np.uint8, np.uint16, np.int16, np.float32, np.float64)
    source = pixels if native else pixels.astype(np.float64)
    groups = [
        cv2.resize(source[..., first : first + 4], (width, height), interpolation=cv2.INTER_AREA)
        for first in range(0, pixels.shape[2], 4)
    ]
    return np.dstack(groups).astype(pixels.dtype, copy=False)


class _CopyOnWriteArray:
    """A read-only base array, plus copies of the blocks that have been written."""

    def __init__(self, base: Array) -> None:
        self.base = base
        self.blocks: dict[Rect, Array] = {}

    def read_region(self, region: Rect, stride: int = 1) -> Array:
        pixels = self.base[region.slices][::stride, ::stride].copy()
        for block in self._get_overlapping_blocks(region) if self.blocks else ():
            if (patch := self.blocks.get(block)) is not None:
                overlap = block.intersect_with(region)
                top, left, bottom, right = (
                    -(-edge // stride) for edge in overlap.relative_to(region)
                )
                y = region.top + top * stride - block.top
                x = region.left + left * stride - block.left
                sampled = patch[y::stride, x::stride]
                pixels[top:bottom, left:right] = sampled[: bottom - top, : right - left]
        return pixels

    def write_region(self, region: Rect, pixels: Array) -> None:
        for block in self._get_overlapping_blocks(region):
            if block not in self.blocks:
                self.blocks[block] = self.base[block.slices].copy()
            overlap = block.intersect_with(region)
            target = self.blocks[block][overlap.relative_to(block).slices]
            target[...] = pixels[overlap.relative_to(region).slices]

    def _get_overlapping_blocks(self, region: Rect) -> list[Rect]:
        return list(
            region.align_to_grid(_BLOCK_SIZE)
            .intersect_with(Rect.from_shape(self.base.shape))
            .iter_tiles(_BLOCK_SIZE, _BLOCK_SIZE)
        )


class Pyramid:
    """Level n is downsampled by 2**n. Only even levels are stored, which adds 1/15 in memory.

    Unless `is_built`, coarser levels are subsampled instead of averaged. Reads are thread-safe.
    """

    def __init__(self, pixels: Array, *coarser_levels: Array) -> None:
        self.bounds = Rect.from_shape(pixels.shape)
        self._levels = [_CopyOnWriteArray(level) for level in (pixels, *coarser_levels)]

    @property
    def pixels(self) -> Array:
        """The (H, W, S) base array, without patches."""
        return self._levels[0].base

    @property
    def is_built(self) -> bool:
        return bool(max(self._levels[-1].base.shape[:2]) <= _MAX_TOP_LEVEL_SIZE)

    def build_levels(self) -> "Pyramid":
        """Return a new pyramid of the base array, without patches, with averaged levels."""
        pyramid = Pyramid(self.pixels)
        while not pyramid.is_built:
            larger = pyramid._levels[-1].base
            smaller = np.empty((*get_level_shape(larger.shape, 2), larger.shape[2]), larger.dtype)
            for strip in Rect.from_shape(larger.shape).iter_tiles(_STRIP_HEIGHT, larger.shape[1]):
                smaller[scale_rect_to_level(strip, 2).slices] = _downsample_pixels(
                    larger[strip.slices], 2
                )
            pyramid._levels.append(_CopyOnWriteArray(smaller))
        return pyramid

    def read_region(self, region: Rect, level: int = 0) -> Array:
        """Return a copy of `region` (in level 0 coordinates), downsampled by 2**level."""
        levels = self._levels
        stored_index = min(level // 2, len(levels) - 1)
        source = levels[stored_index]
        level_region = scale_rect_to_level(
            region.align_to_grid(1 << level).intersect_with(self.bounds), 2 * stored_index
        )
        remaining_levels = level - 2 * stored_index
        if remaining_levels > 1 and max(source.base.shape[:2]) > _MAX_TOP_LEVEL_SIZE:
            return source.read_region(level_region, stride=1 << remaining_levels)
        return _downsample_pixels(source.read_region(level_region), remaining_levels)

    @property
    def patched_region(self) -> Rect | None:
        """The bounding rect of all pasted blocks, or None if there are none."""
        blocks = self._levels[0].blocks
        return compute_bounding_rect(*blocks) if blocks else None

    def copy(self) -> "Pyramid":
        pyramid = Pyramid(self.pixels)
        pyramid.copy_from(self)
        return pyramid

    def copy_from(self, source: "Pyramid") -> None:
        """Share the base arrays of `source` and copy its patches; later pastes are independent."""
        levels = [_CopyOnWriteArray(level.base) for level in source._levels]
        for copy, level in zip(levels, source._levels, strict=True):
            copy.blocks = {region: block.copy() for region, block in level.blocks.items()}
        self._levels = levels

    def paste_region(self, region: Rect, pixels: Array) -> None:
        self._levels[0].write_region(region, pixels)
        self._update_coarser_levels(region)

    def replace_base(self, pixels: Array, *changed_regions: Rect) -> None:
        """Replace the base array with `pixels`, which may differ only in `changed_regions`."""
        self._levels[0] = _CopyOnWriteArray(pixels)
        for region in changed_regions:
            self._update_coarser_levels(region)

    def _update_coarser_levels(self, region: Rect) -> None:
        for larger, smaller in zip(self._levels, self._levels[1:], strict=False):
            region = region.align_to_grid(4).intersect_with(Rect.from_shape(larger.base.shape))
            pixels = _downsample_pixels(larger.read_region(region), 2)
            region = scale_rect_to_level(region, 2)
            smaller.write_region(region, pixels)


def create_patched_pyramid(base: Array, region: Rect, pixels: Array) -> Pyramid:
    """Return a pyramid of `base` with `pixels` in `region`. `base` is not copied."""
    if region.shape == base.shape[:2]:
        return Pyramid(pixels).build_levels()
    pyramid = Pyramid(base)
    pyramid.paste_region(region, pixels)
    return pyramid

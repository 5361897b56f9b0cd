"""Deconvolve an image or a stack in overlapping blocks."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.picture import Frame, Picture, Plane
from srf_studio.core.threads import imap_cancellable
from srf_studio.restore.channel_deconvolver import ALIGNMENT, ChannelDeconvolver
from srf_studio.restore.deconvolution_settings import find_depth_axis
from srf_studio.restore.progress import ProgressGenerator, ProgressUpdate, create_heartbeat
from srf_studio.restore.sample_range import PixelReader
from srf_studio.restore.solving import advance_in_lockstep
from srf_studio.restore.tiles import plan_parallel_tiles, sort_by_distance, split_evenly

_PRIOR_MARGIN = 24
_MAX_PSF_MARGIN = 96
_TILE_SIZE, _MIN_VOLUME_TILE_SIZE = 640, 192
_BLOCK_VOXELS = 6_000_000
_MAX_BLOCK_DEPTH = 96
_SCALING_STEPS = 3


class Block(NamedTuple):
    volume: tuple[Frame, ...]
    """All frames along Z for a 3-D PSF, otherwise a single frame."""
    depths: range
    """The indices in `volume` to compute."""
    region: Rect


class _SolvedBlock(NamedTuple):
    block: Block
    pixels: Array
    """(Z, H, W, S) floats."""
    missing: dict[int, Mask]
    """(Z, H, W), by channel."""
    change: float
    """The RMS change of the samples in the last iteration."""


class Deconvolver:
    def __init__(
        self, picture: Picture, read_pixels: PixelReader, channels: Sequence[ChannelDeconvolver]
    ) -> None:
        self._picture, self._read_pixels, self._channels = picture, read_pixels, channels
        depth_radius, *radii = np.max([channel.psf_radii for channel in channels], axis=0).tolist()
        self._depth_axis = find_depth_axis(picture) if depth_radius else None
        self._depth_margin = 2 * depth_radius
        self._margin = min(2 * max(radii), max(*radii, _MAX_PSF_MARGIN)) + _PRIOR_MARGIN

    @property
    def preserves_intensity(self) -> bool:
        return any(channel.background is not None for channel in self._channels)

    def plan_blocks(
        self, frames: Sequence[Frame], region: Rect, mask: Mask | None, priority: Rect | None = None
    ) -> list[Block]:
        """Cover `region` of `frames` where `mask` is set; in each volume, start near `priority`."""
        depths_by_volume: dict[tuple[Frame, ...], list[int]] = {}
        for frame in frames:
            volume = self._get_volume(frame)
            depths_by_volume.setdefault(volume, []).append(volume.index(frame))
        if self._depth_axis is None:
            tiles = plan_parallel_tiles(region, _TILE_SIZE, ALIGNMENT, self._margin, len(frames))
        else:
            tile_size = math.isqrt(_BLOCK_VOXELS // min(len(volume), _MAX_BLOCK_DEPTH))
            tiles = split_evenly(region, max(tile_size, _MIN_VOLUME_TILE_SIZE), ALIGNMENT)
        tiles = [tile for tile in tiles if mask is None or mask[tile.slices].any()]
        return [
            Block(volume, range(start, min(start + _MAX_BLOCK_DEPTH, max(depths) + 1)), tile)
            for volume, depths in depths_by_volume.items()
            for start in range(min(depths), max(depths) + 1, _MAX_BLOCK_DEPTH)
            for tile in (sort_by_distance(tiles, priority) if priority else tiles)
        ]

    def solve_blocks(self, blocks: Sequence[Block]) -> ProgressGenerator[None]:
        """Yield each block as it completes; and again if its volume's total is rescaled."""
        completed_count, solved_blocks = 0, []

        def create_updates(solved: _SolvedBlock) -> Iterator[ProgressUpdate]:
            volume, depths, region = solved.block
            for depth, pixels in zip(depths, solved.pixels, strict=True):
                yield ProgressUpdate(completed_count, len(blocks), volume[depth], region, pixels)

        with closing(imap_cancellable(self._iterate_block, blocks)) as results:
            for result in results:
                if result is None:
                    frame = blocks[0].volume[0]
                    yield create_heartbeat(completed_count, len(blocks), self._picture, frame)
                    continue
                completed_count += 1
                solved_blocks.append(result)
                next_volumes = [block.volume for block in blocks[completed_count:][:1]]
                if self.preserves_intensity and next_volumes == [result.block.volume]:
                    yield from create_updates(result._replace(pixels=result.pixels.copy()))
                    continue
                self._restore_totals(solved_blocks)
                while solved_blocks:
                    yield from create_updates(solved_blocks.pop())

    def iterate_blocks(
        self, blocks: Sequence[Block], region: Rect, iteration_count: int
    ) -> Iterator[ProgressUpdate]:
        """Yield `region` after each iteration. `blocks` share their volume and depths."""
        volume, depths, _ = blocks[0]
        iterators = [self._iterate_block(block) for block in blocks]
        for count, solved_blocks in enumerate(advance_in_lockstep(iterators), 1):
            self._restore_totals(solved_blocks)
            change = float(np.mean([solved.change for solved in solved_blocks]))
            for index, depth in enumerate(depths):
                pixels = self._read_pixels(volume[depth], region)
                for solved in solved_blocks:
                    pixels[solved.block.region.relative_to(region).slices] = solved.pixels[index]
                yield ProgressUpdate(count, iteration_count, volume[depth], region, pixels, change)

    def _get_volume(self, frame: Frame) -> tuple[Frame, ...]:
        if (axis := self._depth_axis) is None:
            return (frame,)
        depths = range(self._picture.stack_shape[axis])
        return tuple((*frame[:axis], depth, *frame[axis + 1 :]) for depth in depths)

    def _iterate_block(self, block: Block) -> Iterator[_SolvedBlock]:
        picture, (volume, depths, region) = self._picture, block
        window = region.expand_by(self._margin).align_to_grid(ALIGNMENT)
        window = window.intersect_with(Rect.from_shape(picture.size))
        start = max(depths.start - self._depth_margin, 0)
        frames = volume[start : depths.stop + self._depth_margin]
        inner = (
            np.s_[depths.start - start : depths.stop - start],
            *region.relative_to(window).slices,
        )
        pixels = np.array([self._read_pixels(frame, window) for frame in frames])
        planes, iterators, previous, missing = picture.list_planes(frames[0]), [], [], {}
        for plane in planes:
            samples, plane_missing = self._convert_to_samples(plane, frames, window, pixels)
            iterators.append(self._channels[plane.channel].iterate_window(samples, plane_missing))
            previous.append(samples)
            missing[plane.channel] = plane_missing[inner]
        for estimates in zip(*iterators, strict=True):
            result = pixels[inner].copy()
            for plane, estimate in zip(planes, estimates, strict=True):
                for index, samples in enumerate(estimate[:, *inner].swapaxes(0, 1)):
                    self._channels[plane.channel].sample_range.write_samples(
                        samples, result[index, ..., plane.samples], missing[plane.channel][index]
                    )
            pairs = zip(estimates, previous, strict=True)
            change = math.sqrt(np.mean([np.square(new - old).mean() for new, old in pairs]))
            previous = list(estimates)
            yield _SolvedBlock(block, result, missing, change)

    def _convert_to_samples(
        self, plane: Plane, frames: Sequence[Frame], window: Rect, pixels: Array
    ) -> tuple[Array, Mask]:
        convert = self._channels[plane.channel].sample_range.convert_to_samples
        converted = [
            convert(self._picture, plane._replace(frame=frame), window, frame_pixels)
            for frame, frame_pixels in zip(frames, pixels, strict=True)
        ]
        samples, missing = zip(*converted, strict=True)
        return np.stack(samples, axis=1), np.array(missing)

    def _restore_totals(self, solved_blocks: Sequence[_SolvedBlock]) -> None:
        """If the blocks cover their volume, scale measurements in place to the input's total."""
        volume = solved_blocks[0].block.volume
        voxel_count = sum(math.prod(solved.pixels.shape[:3]) for solved in solved_blocks)
        if voxel_count < len(volume) * math.prod(self._picture.size):
            return
        for plane in self._picture.list_planes(volume[0]):
            if (background := self._channels[plane.channel].background) is not None:
                for sample in range(plane.samples.start, plane.samples.stop):
                    self._restore_total(solved_blocks, plane.channel, sample, background)

    def _restore_total(
        self, solved_blocks: Sequence[_SolvedBlock], channel: int, sample: int, offset: float
    ) -> None:
        ceiling, expected_total, parts = self._channels[channel].sample_range.ceiling, 0.0, []
        for (volume, depths, region), pixels, missing, _ in solved_blocks:
            for depth, values, is_missing in zip(depths, pixels, missing[channel], strict=True):
                original = self._read_pixels(volume[depth], region)[..., sample]
                expected_total += (original[~is_missing] - offset).sum(dtype=float)
                parts.append((values[..., sample], ~is_missing))
        for _ in range(_SCALING_STEPS):  # Each step may clip more values at `ceiling`.
            total = free_total = 0.0
            for values, known in parts:
                total += (values - offset).sum(dtype=float, where=known)
                free_total += (values - offset).sum(dtype=float, where=known & (values < ceiling))
            if free_total <= 0 or total == expected_total:
                return
            factor = max(1 + (expected_total - total) / free_total, 0)
            for values, known in parts:
                scaled = (values - offset) * factor + offset
                np.minimum(scaled, ceiling, out=values, where=known & (values < ceiling))

"""A bounded random sample of tiles from the noisy images, with a noise model for each channel."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.color import convert_from_opponent
from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Picture, Plane
from srf_studio.learn.adaptation.spectrum import (
    MAX_SYNTHESIS_SIZE,
    PATCH_SIZE,
    NoiseModel,
    fit_noise_model,
)
from srf_studio.learn.training import TrainingUpdate
from srf_studio.restore.channel_solver import ChannelSolver, create_channel_solver
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.tiles import read_window

_MAX_TILE_COUNT = 64
_VALIDATION_INTERVAL = 4
# The variance of a frame difference over that of a frame, and over that of the noise.
_MAX_RELATED_RATIO, _MAX_STATIC_RATIO = 0.8, 1.25

_PlaneSource = tuple[Picture, Plane]


class NoisyTile(NamedTuple):
    pixels: Array
    """Gray or RGB samples in working units, (H, W, C)."""
    repeat: Array | None
    """The same scene with independent noise, from a static series."""
    noise: NoiseModel
    solver: ChannelSolver
    """The decisions for the first image that has this tile's channel."""


class TileSplit(NamedTuple):
    training: list[NoisyTile]
    validation: list[NoisyTile]
    image_count: int


class _Channel:
    """A channel of all images of one layout and dtype. They share the first one's value range."""

    def __init__(self, solver: ChannelSolver) -> None:
        self.solver = solver
        self.unpaired: _PlaneSource | None = None

    def pair_plane(self, source: _PlaneSource) -> Iterator[list[_PlaneSource]]:
        """Yield consecutive planes in disjoint pairs, or alone if their sizes differ."""
        if self.unpaired and self.unpaired[0].size == source[0].size:
            yield [self.unpaired, source]
            self.unpaired = None
        else:
            yield from [[self.unpaired]] if self.unpaired else []
            self.unpaired = source


def collect_tiles(
    pictures: Iterable[Picture], rng: np.random.Generator
) -> Generator[TrainingUpdate, None, TileSplit]:
    """Read `pictures` once, keeping few in memory. The split is empty if there is no noise."""
    channels: dict[object, _Channel] = {}
    reservoir: list[tuple[_Channel, list[Array]]] = []
    image_count = candidate_count = 0

    def sample_regions(channel: _Channel, sources: list[_PlaneSource]) -> None:
        nonlocal candidate_count
        for region in _split_plane(sources[0][0].size):
            index = int(rng.integers(candidate_count + 1))
            candidate_count += 1
            is_full = len(reservoir) == _MAX_TILE_COUNT
            if is_full and index >= _MAX_TILE_COUNT:
                continue
            if frames := _read_frames(sources, region, channel.solver):
                reservoir[index : index + is_full] = [(channel, frames)]

    for picture in pictures:
        _check_size(picture)
        image_count += 1
        cache = StatisticsCache(picture)
        for index, planes in enumerate(cache.series):
            key = index, picture.samples, picture.pixels.dtype
            if key not in channels and (
                solver := create_channel_solver(cache, index, DenoiseSettings(), None)
            ):
                channels[key] = _Channel(solver)
            for plane in planes if key in channels else ():
                for sources in channels[key].pair_plane((picture, plane)):
                    sample_regions(channels[key], sources)
                yield TrainingUpdate(0, 0, "Reading the images")
    if image_count == 0:
        raise InvalidInputError("noisy_images must contain at least one image.")
    for channel in channels.values():
        if channel.unpaired:
            sample_regions(channel, [channel.unpaired])
    return TileSplit(*_split_tiles(reservoir), image_count)


def _check_size(picture: Picture) -> None:
    height, width = picture.size
    if min(height, width) < PATCH_SIZE or max(height, width) < 2 * PATCH_SIZE:
        raise InvalidInputError(
            f"Each noisy image must be at least {2 * PATCH_SIZE} × {PATCH_SIZE} pixels; "
            f"got {width} × {height}."
        )


def _split_plane(size: tuple[int, int]) -> list[Rect]:
    """Return at least two equal tiles, so that one can be held out."""
    counts = [math.ceil(length / MAX_SYNTHESIS_SIZE) for length in size]
    if counts == [1, 1]:
        counts[size[1] > size[0]] = 2
    height, width = (length // count for length, count in zip(size, counts, strict=True))
    return list(Rect(0, 0, height * counts[0], width * counts[1]).iter_tiles(height, width))


def _read_frames(sources: list[_PlaneSource], region: Rect, solver: ChannelSolver) -> list[Array]:
    """Return `region` of each of `sources` that has no missing pixels there."""
    windows = (read_window(picture, plane, region, solver.statistics) for picture, plane in sources)
    frames = [
        convert_from_opponent(channels[: solver.noise.channels])
        for channels, missing in windows
        if missing is None
    ]
    # The opponent transform's rounding would hide the samples that are clipped at 0 or 255.
    return [np.rint(frame) for frame in frames] if is_8_bit(solver) else frames


def is_8_bit(solver: ChannelSolver) -> bool:
    return bool(solver.statistics.pixels.dtype == np.uint8)


def _split_tiles(
    reservoir: list[tuple[_Channel, list[Array]]],
) -> tuple[list[NoisyTile], list[NoisyTile]]:
    """Return the training and validation tiles. The noise is fitted to the former alone."""
    frames_by_channel: dict[_Channel, list[list[Array]]] = defaultdict(list)
    for channel, frames in reservoir:
        frames_by_channel[channel].append(frames)
    training: list[NoisyTile] = []
    validation: list[NoisyTile] = []
    for channel, groups in frames_by_channel.items():
        held_out = groups[1::_VALIDATION_INTERVAL]
        del groups[1::_VALIDATION_INTERVAL]
        if noise := fit_noise_model(
            [item for frames in groups for item in _list_observations(frames)]
        ):
            for tiles, selected in ((training, groups), (validation, held_out)):
                for frames in selected:
                    tiles += _create_tiles(frames, noise, channel.solver)
    return training, validation


def _compute_difference(frames: list[Array]) -> Array | None:
    """Return the difference of two frames, with the noise level of one; None for duplicates."""
    if len(frames) < 2 or np.array_equal(frames[0], frames[1]):
        return None
    difference: Array = (frames[0] - frames[1]) * 0.5**0.5
    return difference


def _list_observations(frames: list[Array]) -> list[tuple[Array, Array]]:
    """Return the frames' difference if that cancels most of the scene, else the frames."""
    difference = _compute_difference(frames)
    if difference is not None and difference.var() < _MAX_RELATED_RATIO * frames[0].var():
        return [(frames[0], difference)]
    return [(frame, frame) for frame in frames]


def _create_tiles(frames: list[Array], noise: NoiseModel, solver: ChannelSolver) -> list[NoisyTile]:
    difference = _compute_difference(frames)
    variance = noise.variance * noise.compute_variance_factors(frames[0]).mean()
    is_static = (
        difference is not None and np.square(difference).mean() < _MAX_STATIC_RATIO * variance
    )
    return [
        NoisyTile(frame, frames[1 - index] if is_static else None, noise, solver)
        for index, frame in enumerate(frames)
    ]

"""One channel's planes as a series: which ones are neighbors, and how they are aligned."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.noise import measure_noise
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.picture import Frame, Picture, Plane
from srf_studio.restore.channel_solver import ChannelSolver
from srf_studio.restore.cross_plane.filters import extract_finest_band, extract_structure_band
from srf_studio.restore.cross_plane.fixed_pattern import estimate_fixed_pattern
from srf_studio.restore.cross_plane.photometry import fit_photometry
from srf_studio.restore.cross_plane.registration import (
    PlaneFeatures,
    compute_similarity,
    estimate_shift,
)
from srf_studio.restore.tiles import read_window, split_evenly

_BLOCK_LENGTH = 18
"""So many consecutive planes share one registration and one temporal mean."""
_CONTEXT_LENGTH = 12  # The planes on either side of a block that its mean includes.
_SERIES_AXES = "TZIQ"  # I and Q are unlabeled pages. Channels and positions are never neighbors.
_SAMPLE_SIZE, _MAX_SAMPLE_CANDIDATES = 512, 16
_MIN_SIMILARITY, _MIN_Z_SIMILARITY = 0.45, 0.3  # Registration raises that of unrelated planes.
_MIN_NOISE_RATIO = 0.5
_MIN_CORRELATED_RATIO = 1.12


class Member(NamedTuple):
    """A plane that shows `gain` × the block's scene + `offset`, displaced by `shift`."""

    frame: Frame
    shift: Array
    gain: float = 1.0
    offset: float = 0.0

    @property
    def pixel_shift(self) -> tuple[int, int]:
        """Planes are moved by whole pixels only, which keeps their noise white."""
        return round(self.shift[0]), round(self.shift[1])

    @property
    def subpixel_shift(self) -> Array:
        return np.subtract(self.shift, self.pixel_shift)


class Block(NamedTuple):
    indices: range
    """The positions in the series of the planes to denoise."""
    members: dict[int, Member]
    """By position, in ascending order: those planes and their context."""


def list_series_axes(picture: Picture) -> list[int]:
    """Return the stack axes along which planes may be related. An animation has none."""
    return [
        axis
        for axis, length in enumerate(picture.stack_shape)
        if picture.axes[axis] in _SERIES_AXES and length > 1 and not picture.metadata.durations
    ]


class PlaneSeries:
    """Thread-safe. It measures one sample region, so all tiles and previews agree."""

    def __init__(
        self,
        picture: Picture,
        planes: Sequence[Plane],
        solver: ChannelSolver,
        repair_hot_pixels: Callable[[Array], Array],
    ) -> None:
        self._picture, self._solver, self._repair_hot_pixels = picture, solver, repair_hot_pixels
        self._plane, self._bounds = planes[len(planes) // 2], Rect.from_shape(picture.size)
        self._links: dict[tuple[Frame, Frame], bool] = {}
        self._blocks: dict[Frame, Block] = {}
        self._pattern: Array | None = None
        self._sample = self._select_sample()
        self._pattern = estimate_fixed_pattern(
            self._read_luminance, [plane.frame for plane in planes], self._sample, self._bounds
        )
        self.correlation_gain = 1.0
        """The noise's power at low frequencies over that at the highest."""
        axes = list_series_axes(picture)
        self.axis = max(axes, key=self._score_axis) if len(axes) > 1 else axes[0]
        self.correlation_gain = self._measure_correlation_gain()

    def remove_pattern(self, channels: Array, region: Rect) -> Array:
        """Return (C, H, W) `channels` of `region` without the fixed pattern of the luminance."""
        if self._pattern is not None:
            channels = channels.copy()
            channels[0] -= self._pattern[region.slices]
        return channels

    def read_region(self, frame: Frame, region: Rect) -> tuple[Array, Mask]:
        """Return (C, H, W) values, mirrored beyond the image, and where they are valid."""
        inner, is_valid = region.intersect_with(self._bounds), np.zeros(region.shape, bool)
        if inner.size == 0:
            return np.zeros((self._solver.noise.channels, *region.shape), np.float32), is_valid
        plane = self._plane._replace(frame=frame)
        channels, missing = read_window(self._picture, plane, inner, self._solver.statistics)
        channels = self._repair_hot_pixels(
            self.remove_pattern(channels[: self._solver.noise.channels], inner)
        )
        top, left, bottom, right = inner.relative_to(region)
        is_valid[top:bottom, left:right] = True if missing is None else ~missing
        if inner != region:
            pads = top, region.shape[0] - bottom, left, region.shape[1] - right
            channels = np.array(
                [cv2.copyMakeBorder(c, *pads, cv2.BORDER_REFLECT) for c in channels]
            )
        return channels, is_valid

    def read_member(self, member: Member, region: Rect) -> tuple[Array, Mask]:
        """Like `read_region`, for a `region` in the coordinates of the member's block."""
        return self.read_region(member.frame, region.translate_by(*member.pixel_shift))

    def group_frames(self, frames: Sequence[Frame]) -> list[list[Frame]]:
        """Return `frames` in sorted groups, none of which splits a block."""
        groups: dict[Frame, list[Frame]] = {}
        for frame in frames:
            key = _replace_index(frame, self.axis, frame[self.axis] // _BLOCK_LENGTH)
            groups.setdefault(key, []).append(frame)
        return list(map(sorted, groups.values()))

    def find_block(self, frame: Frame) -> Block:
        """Return the block of `frame`. It ends at any pair of unrelated planes."""
        if frame not in self._blocks:
            block = self._create_block(frame)
            self._blocks.update({block.members[index].frame: block for index in block.indices})
        return self._blocks[frame]

    def _create_block(self, frame: Frame) -> Block:
        index, length = frame[self.axis], self._picture.stack_shape[self.axis]
        start = index - index % _BLOCK_LENGTH
        is_registered = self._is_registered(self.axis)
        min_similarity = _MIN_SIMILARITY if is_registered else _MIN_Z_SIMILARITY
        features: dict[Frame, PlaneFeatures] = {}

        def get_features(frame: Frame) -> PlaneFeatures:
            if frame not in features:
                features[frame] = self._compute_features(frame)
            return features[frame]

        def is_linked(index: int) -> bool:
            pair = self._get_pair(frame, self.axis, index)
            if pair not in self._links:
                similarity = self._compare_frames(pair, self.axis, get_features)
                self._links[pair] = similarity >= min_similarity
            return self._links[pair]

        first = last = index
        while first > max(start - _CONTEXT_LENGTH, 0) and is_linked(first - 1):
            first -= 1
        while last + 1 < min(start + _BLOCK_LENGTH + _CONTEXT_LENGTH, length) and is_linked(last):
            last += 1
        indices = range(max(start, first), min(start + _BLOCK_LENGTH, last + 1))
        frames = {i: _replace_index(frame, self.axis, i) for i in range(first, last + 1)}
        members = [Member(other, np.zeros(2)) for other in frames.values()]
        if first < last and is_registered:
            anchor = get_features(frames[indices[len(indices) // 2]])
            members = [Member(f, estimate_shift(anchor, get_features(f))) for f in frames.values()]
            fits = fit_photometry(self.read_member(member, self._sample) for member in members)
            members = [Member(m.frame, m.shift, *fit) for m, fit in zip(members, fits, strict=True)]
        return Block(indices, dict(zip(frames, members, strict=True)))

    def _is_registered(self, axis: int) -> bool:
        """Along Z, displacement and contrast are properties of the specimen."""
        return self._picture.axes[axis] != "Z"

    def _read_luminance(self, frame: Frame, region: Rect) -> Array:
        luminance: Array = self.read_region(frame, region)[0][0]
        return luminance

    def _compute_features(self, frame: Frame) -> PlaneFeatures:
        return PlaneFeatures.from_plane(self._read_luminance(frame, self._sample))

    def _get_pair(self, frame: Frame, axis: int, index: int) -> tuple[Frame, Frame]:
        return _replace_index(frame, axis, index), _replace_index(frame, axis, index + 1)

    def _list_sample_pairs(self, axis: int) -> list[tuple[Frame, Frame]]:
        pair_count = self._picture.stack_shape[axis] - 1
        indices = sorted({pair_count * quarter // 4 for quarter in (1, 2, 3)})
        return [self._get_pair(self._plane.frame, axis, index) for index in indices]

    def _select_sample(self) -> Rect:
        """Return the tile with the most structure."""
        tiles = split_evenly(self._bounds, _SAMPLE_SIZE, 1)
        return max(
            tiles[:: -(-len(tiles) // _MAX_SAMPLE_CANDIDATES)],
            key=lambda tile: extract_structure_band(
                self._read_luminance(self._plane.frame, tile)
            ).std(),
        )

    def _score_axis(self, axis: int) -> float:
        """Return about how many planes along `axis` show the same structure."""
        similarity = np.median(
            [
                self._compare_frames(pair, axis, self._compute_features)
                for pair in self._list_sample_pairs(axis)
            ]
        )
        return min(self._picture.stack_shape[axis], 1 / max(1 - float(similarity), 1e-3))

    def _compare_frames(
        self, pair: tuple[Frame, Frame], axis: int, get_features: Callable[[Frame], PlaneFeatures]
    ) -> float:
        """Return the similarity of `pair`; 0 if it does not differ by the noise to remove."""
        temporal_sigma = extract_finest_band(self._read_difference(pair)).std()
        noise = self._solver.noise
        ratio = temporal_sigma / (noise.levels[0, 0] * min(noise.factors))
        # Duplicate planes share their noise, and the network would ignore too low a given sigma.
        if ratio < _MIN_NOISE_RATIO or (noise.white and ratio > 1 / _MIN_NOISE_RATIO):
            return 0
        first, second = map(get_features, pair)
        shift = estimate_shift(first, second) if self._is_registered(axis) else np.zeros(2)
        return compute_similarity(first, second, shift, self.correlation_gain)

    def _read_difference(self, pair: tuple[Frame, Frame]) -> Array:
        """Return the difference in the sample region, scaled to the noise of one plane."""
        first, second = (self._read_luminance(frame, self._sample) for frame in pair)
        difference: Array = (first - second) * 0.5**0.5
        return difference

    def _measure_correlation_gain(self) -> float:
        """Texture inflates the estimate from planes, and motion that from their differences."""
        noise = self._solver.noise
        if noise.levels[1, 0] < _MIN_CORRELATED_RATIO * noise.levels[0, 0]:
            return 1
        differences = np.array(list(map(self._read_difference, self._list_sample_pairs(self.axis))))
        ratio = min(
            levels[1, 0] / (levels[0, 0] + 1e-30)
            for levels in (noise.levels, measure_noise(differences[..., None]).levels)
        )
        # The power keeps rising below the second scale.
        return float(ratio**3) if ratio >= _MIN_CORRELATED_RATIO else 1


def _replace_index(frame: Frame, axis: int, index: int) -> Frame:
    return (*frame[:axis], index, *frame[axis + 1 :])

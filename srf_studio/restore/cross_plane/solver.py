"""Denoise one window of the planes of a series.

Where nothing changes, the result is the denoised mean of a whole block of registered planes.
Elsewhere it is that of the `stack` network, which sees nine planes.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Frame, Picture
from srf_studio.fields.stack_field import GROUP_SIZE, denoise_plane_group
from srf_studio.restore.blending import restore_sample_intensities
from srf_studio.restore.channel_solver import ChannelSolver
from srf_studio.restore.cross_plane.series import Block, Member, PlaneSeries, list_series_axes
from srf_studio.restore.cross_plane.temporal_mean import (
    GRID_SIZE,
    compute_temporal_mean,
    shift_planes,
)
from srf_studio.restore.methods import find_method
from srf_studio.restore.residual_limit import limit_residual
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.solving import DenoiseSolver

_MAX_NETWORK_CORRELATION_GAIN = 8.0  # The network was trained on nearly white noise.
_EXTRA_SMOOTHING = 0.25  # The noise fraction that each unit of strength above 1 also removes.


class CrossPlaneEstimate(NamedTuple):
    values: Array
    """(C, H, W)."""
    change: Array
    """(H, W): 0 where `values` come from the temporal mean, and 1 where the specimen changes."""


def uses_neighboring_planes(picture: Picture, settings: DenoiseSettings) -> bool:
    return (
        settings.cross_plane
        and "cross_plane" in find_method(settings.method, "denoise").options
        and settings.model is None
        and settings.iterations is None
        and bool(list_series_axes(picture))
    )


class BlockSolver:
    """Keeps what the planes of one block share within `window`. It belongs to one thread."""

    def __init__(
        self,
        series: PlaneSeries,
        block: Block,
        window: Rect,
        solver: ChannelSolver,
        settings: DenoiseSettings,
    ) -> None:
        self._series, self._block, self._window = series, block, window
        self._solver, self._settings = solver, settings
        # In the block's coordinates, this covers `window` in each of its planes.
        shifts = np.array([block.members[index].pixel_shift for index in block.indices])
        start, end = window[:2] - shifts.max(axis=0), window[2:] - shifts.min(axis=0)
        self._region = Rect(*start.tolist(), *end.tolist()).align_to_grid(GRID_SIZE)
        self._static: CrossPlaneEstimate | None = None
        self._group: dict[int, Array] = {}

    def has_frame(self, frame: Frame) -> bool:
        index = frame[self._series.axis]
        return index in self._block.indices and self._block.members[index].frame == frame

    def solve_frame(
        self, frame: Frame, observed: Array
    ) -> Generator[None, None, CrossPlaneEstimate]:
        """Return the estimate of the window's `observed` values; yield at cancellation points."""
        if self._static is None:
            self._static = yield from self._solve_static()
        index = frame[self._series.axis]
        member = self._block.members[index]
        static = shift_planes(self._static.values, member.subpixel_shift)
        values = self._crop_to_window(static, member) * np.float32(member.gain)
        values[0] += member.offset
        change = self._crop_to_window(self._static.change, member)
        if change.any():
            values += change * (self._solve_dynamic(index, observed, self._static.change) - values)
        return CrossPlaneEstimate(values, change)

    def _solve_static(self) -> Generator[None, None, CrossPlaneEstimate]:
        members = list(self._block.members.values())
        mean, change = yield from compute_temporal_mean(self._series, members, self._region)
        noise_fraction = len(members) ** -0.5
        noise = self._solver.noise.scale_levels(noise_fraction)
        residual = mean - self._denoise_plane(mean, noise_fraction)
        limit_residual(mean[0], residual, noise, is_strict=False, keeps_points=False)
        if self._solver.preserves_intensity:
            residual = restore_sample_intensities(
                mean, residual, self._solver._replace(noise=noise)
            )
        return CrossPlaneEstimate(mean - residual, change)

    def _solve_dynamic(self, index: int, observed: Array, change: Array) -> Array:
        """Return an estimate of the window that is valid where the block's `change` is not 0."""
        if len(observed) > 1 or self._series.correlation_gain > _MAX_NETWORK_CORRELATION_GAIN:
            return self._denoise_plane(observed, 1)
        members, strength = self._block.members, max(self._settings.strength, 1)
        if index not in self._group:
            start, first = index - index % GROUP_SIZE, min(members)
            positions = np.arange(start - GROUP_SIZE, start + 2 * GROUP_SIZE)
            mirrored = np.pad(list(members), 2 * GROUP_SIZE, "reflect")
            planes = [
                self._series.read_member(members[position], self._region)[0][0]
                for position in mirrored[positions - first + 2 * GROUP_SIZE]
            ]
            noise_level = self._solver.noise.sigma / strength
            estimates = denoise_plane_group(np.array(planes), noise_level, change > 0)
            self._group = dict(enumerate(estimates, start))
        estimate = self._crop_to_window(self._group[index][None], members[index])
        if strength > 1:  # The network measures the noise itself, so it cannot be told of more.
            return self._denoise_plane(estimate, _EXTRA_SMOOTHING * (strength - 1) / strength)
        return estimate

    def _denoise_plane(self, channels: Array, noise_fraction: float) -> Array:
        """Run the per-plane network on `channels`, which have that fraction of a plane's noise."""
        statistics = replace(self._solver.statistics, floor=-math.inf, ceiling=math.inf)
        noise = self._solver.noise.scale_levels(noise_fraction)
        method = find_method(self._settings.method, "denoise").load_module()
        denoiser: DenoiseSolver = method.create_denoiser(self._settings, statistics, noise)
        *_, last = denoiser.solve_window(channels, yield_iterations=False)
        return last.estimate

    def _crop_to_window(self, values: Array, member: Member) -> Array:
        region = self._region.translate_by(*member.pixel_shift)
        return values[..., *self._window.relative_to(region).slices]

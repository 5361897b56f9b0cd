"""Deconvolve a window of one channel, with the noise model and prior chosen for all of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from srf_studio.analysis.color import convert_from_opponent, convert_to_opponent
from srf_studio.analysis.noise import PlaneNoise
from srf_studio.analysis.patches import sample_patches
from srf_studio.analysis.shot_noise import UNIT_SHOT_NOISE, ShotNoise, fit_shot_noise
from srf_studio.core.arrays import Array, Mask
from srf_studio.core.picture import RGB, Picture
from srf_studio.core.threads import map_parallel
from srf_studio.fields.linear_operators import create_convolution
from srf_studio.fields.splitting import (
    DataTerm,
    GaussianDataTerm,
    LinearLightDataTerm,
    PoissonDataTerm,
    compute_sigma_schedule,
    iterate_splitting,
)
from srf_studio.files.levels import compute_default_levels
from srf_studio.restore.deconvolution_settings import DeconvolutionSettings, create_psf
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.methods import find_method
from srf_studio.restore.plane_statistics import WORKING_WHITE
from srf_studio.restore.sample_range import SampleRange
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.solving import DenoiseSolver

ALIGNMENT = 8
"""Windows start and end on this grid, so that a network's strides agree between them."""
# In working units. No PSF is exact, so even an image without noise is fitted only this closely.
_MIN_EXPLICIT_SIGMA, _MIN_MEASURED_SIGMA = 0.25, 0.5
_MIN_MOTION_PATH_SIGMA = 4.0  # A drawn path is off by about a pixel, which would otherwise ring.
_SPARSE_DATA_SIGMA = 1.5
_MIN_AMPLITUDE_SIGMA, _MAX_AMPLITUDE_SIGMA = 1.0, 20.0
_MAX_WHITE_COUNT = 65_535
_QUANTIZATION_SIGMA = 12**-0.5
_PHOTO_FORMATS = ("JPEG", "WebP", "AVIF", "HEIC", "RAW")
_MAX_CORRELATED_RATIO = 3
_CLIPPING_FRACTION = 0.985  # Of white. Compression scatters clipped values.
_JPEG_BLOCK_SIZE = 8
_MIN_BLOCK_EDGE_RATIO = 1.25


class ChannelDeconvolver:
    """Samples are in working units, or in photon counts for the Poisson data term."""

    background: float | None = None
    """Set for measurements: the value above which the total intensity must be preserved."""

    def __init__(
        self,
        statistics_cache: StatisticsCache,
        channel: int,
        settings: DeconvolutionSettings,
        max_value: float,
    ) -> None:
        picture, planes = statistics_cache.picture, statistics_cache.series[channel]
        self.psf = create_psf(settings, picture, planes)
        statistics = statistics_cache.get_statistics(channel)
        patches = sample_patches(picture, planes)
        peak = float(patches.max(initial=statistics.white, where=np.isfinite(patches)))
        # Deconvolution recovers values above a clipping level.
        working = SampleRange.from_statistics(picture, statistics)._replace(ceiling=max_value)
        self._clipping_level: float | None = None
        if is_linear_light := _is_blurred_in_linear_light(picture, settings):
            working = working._replace(
                black=0, unit=max(statistics.white, working.unit) / WORKING_WHITE
            )
        shot_noise = None if is_linear_light else _select_shot_noise(patches, settings)
        self._is_poisson = shot_noise is not None
        if shot_noise is not None:
            gain, offset = shot_noise
            unit = max(gain, (min(statistics.white, peak) - offset) / _MAX_WHITE_COUNT)
            self.sample_range = working._replace(black=offset, unit=unit)
            self.background = max(offset, working.floor)
            sigma = WORKING_WHITE / 2 / math.sqrt(max((peak - offset) / unit, 1))
            self._sigma = min(max(sigma, _MIN_AMPLITUDE_SIGMA), _MAX_AMPLITUDE_SIGMA)
        else:
            sigma, min_sigma = settings.sigma or 0, _MIN_EXPLICIT_SIGMA
            if settings.sigma is None:
                sigma = _measure_sigma(statistics_cache, channel, patches)
                is_drawn = settings.motion_path is not None
                min_sigma = _MIN_MOTION_PATH_SIGMA if is_drawn else _MIN_MEASURED_SIGMA
            if picture.pixels.dtype.kind != "f":
                sigma = max(sigma, _QUANTIZATION_SIGMA)
            # The working range of sparse bright objects spans only the background's noise.
            sparse_unit = min((peak - working.black) / WORKING_WHITE, sigma / _SPARSE_DATA_SIGMA)
            self.sample_range = working._replace(unit=max(working.unit, sparse_unit))
            self._sigma = max(sigma / self.sample_range.unit, min_sigma)
            denoise_settings = DenoiseSettings(sigma=settings.sigma)
            if is_linear_light:
                white = max(peak, compute_default_levels(picture).white)
                self._clipping_level = _CLIPPING_FRACTION * white / self.sample_range.unit
            elif working.floor == 0 and statistics_cache.is_measurement(channel, denoise_settings):
                self.background = 0
        self._schedule = compute_sigma_schedule(self._sigma, settings.iterations)
        create_denoiser = partial(
            find_method(settings.method, "denoise").load_module().create_denoiser,
            DenoiseSettings(method=settings.method, model=settings.model),
            replace(statistics, floor=-math.inf, ceiling=math.inf),
        )
        self._denoisers: list[DenoiseSolver] = [
            create_denoiser(PlaneNoise.create_gaussian(level, patches.shape[3]))
            for level in self._schedule
        ]

    @property
    def psf_radii(self) -> list[int]:
        """The radius of the PSF along Z, Y and X."""
        return [size // 2 for size in (1, *self.psf.shape)[-3:]]

    def iterate_window(self, samples: Array, missing: Mask) -> Iterator[Array]:
        """Yield each iteration's estimate of (C, Z, H, W) `samples`, ignoring `missing` pixels."""
        steps = 1, ALIGNMENT, ALIGNMENT
        padding = [
            (radius, step * cv2.getOptimalDFTSize(-(-(size + 2 * radius) // step)) - size - radius)
            for size, radius, step in zip(missing.shape, self.psf_radii, steps, strict=True)
        ]
        inner_slices = [
            slice(before, before + size)
            for (before, _), size in zip(padding, missing.shape, strict=True)
        ]
        padded, observed = np.pad(samples, [(0, 0), *padding], "edge"), np.pad(~missing, padding)
        data_term = self._create_data_term(padded, observed)

        def denoise_planes(values: Array, iteration: int) -> Array:
            planes = list(values[:, inner_slices[0]].swapaxes(0, 1))
            denoised = map_parallel(partial(self._denoise_plane, iteration), planes)
            values[:, inner_slices[0]] = np.stack(denoised, axis=1)
            return values

        for estimate in iterate_splitting(data_term, denoise_planes, self._schedule):
            yield data_term.convert_to_values(estimate)[:, *inner_slices]

    def _create_data_term(self, samples: Array, observed: Mask) -> DataTerm:
        blur = create_convolution(self.psf, observed.shape[-self.psf.ndim :])
        if self._clipping_level is not None:
            return LinearLightDataTerm(blur, samples, observed, self._sigma, self._clipping_level)
        if not self._is_poisson:
            return GaussianDataTerm(blur, samples, observed, self._sigma)
        black, unit, _, ceiling = self.sample_range
        max_count = (ceiling - black) / unit
        return PoissonDataTerm(blur, samples.clip(0), observed, self._sigma, max_count)

    def _denoise_plane(self, iteration: int, samples: Array) -> Array:
        # A denoiser's errors differ between reflections, so alternating them averages the errors.
        reflection = np.s_[:, :: 1 - 2 * (iteration & 1), :: 1 - (iteration & 2)]
        channels = convert_to_opponent(np.moveaxis(samples[reflection], 0, 2))
        *_, last = self._denoisers[iteration].solve_window(channels, yield_iterations=False)
        return np.moveaxis(convert_from_opponent(last.estimate), 2, 0)[reflection]


def _is_blurred_in_linear_light(picture: Picture, settings: DeconvolutionSettings) -> bool:
    if settings.blur_space != "auto" or settings.noise_model == "poisson":
        return settings.blur_space == "linear-light"
    metadata = picture.metadata
    is_color_photo = picture.samples[:3] == RGB and metadata.format in _PHOTO_FORMATS
    return is_color_photo and (bool(metadata.exif) or metadata.format == "RAW")


def _measure_sigma(statistics_cache: StatisticsCache, channel: int, patches: Array) -> float:
    """Return the noise at the finest scale; at coarser ones a blurred image is mostly signal.

    Compression and demosaicing remove the finest noise, so after them the coarser scales count.
    """
    noise = statistics_cache.get_noise(channel, DenoiseSettings())
    finest_sigma = float(np.linalg.norm(noise.levels[0]))
    source_format = statistics_cache.picture.metadata.format
    if source_format in _PHOTO_FORMATS or _has_block_edges(patches):
        return min(max(noise.sigma, finest_sigma), _MAX_CORRELATED_RATIO * finest_sigma)
    return finest_sigma


def _has_block_edges(patches: Array) -> bool:
    """Return whether every eighth column has more fine detail, as JPEG compression leaves."""
    if patches.shape[2] < 8 * _JPEG_BLOCK_SIZE:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        detail = np.abs(np.diff(patches.mean(3), 3))
    columns = detail.sum(1, where=np.isfinite(detail))
    columns = columns[:, : columns.shape[1] // _JPEG_BLOCK_SIZE * _JPEG_BLOCK_SIZE]
    phases = np.median(columns.reshape(len(columns), -1, _JPEG_BLOCK_SIZE), axis=1)
    return bool(phases.max(1).sum() > _MIN_BLOCK_EDGE_RATIO * np.median(phases, axis=1).sum())


def _select_shot_noise(patches: Array, settings: DeconvolutionSettings) -> ShotNoise | None:
    """Return the noise for the Poisson data term, or None for the Gaussian one."""
    if settings.noise_model == "poisson":
        return fit_shot_noise(patches) or UNIT_SHOT_NOISE
    if settings.noise_model == "gaussian" or settings.sigma is not None:
        return None
    shot_noise = fit_shot_noise(patches)
    # A photo's tone curve distorts its shot noise.
    return shot_noise if patches.shape[3] == 1 or shot_noise == UNIT_SHOT_NOISE else None

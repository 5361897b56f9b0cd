"""Everything that is decided once for all planes of a channel, before its tiles are denoised."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.noise import PlaneNoise
from srf_studio.core.arrays import Mask
from srf_studio.fields.model_file import Content, load_model
from srf_studio.restore.data_kind import classify_content
from srf_studio.restore.intensity import INTENSITY_MARGIN
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.methods import find_method
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.rounding import ROUNDING_BLOCK_SIZE
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.solving import MIN_NOISE_SIGMA, DenoiseSolver

# The models know the noise of 8-bit images. Weaker noise in deeper data is scaled up to this σ.
_MIN_WORKING_SIGMA = 1.5
_MAX_NEUTRAL_CHROMA_RATIO = 1e-3


class ChannelSolver(NamedTuple):
    denoiser: DenoiseSolver
    noise: PlaneNoise
    """In working units. It has one channel if only the luminance of an RGB plane is solved."""
    statistics: PlaneStatistics
    preserves_intensity: bool
    has_custom_model: bool = False
    """Whether the model has learned noise that `noise` may not describe."""
    is_spot_field: bool = False
    removes_tone_bias: bool = False

    @property
    def has_accurate_noise(self) -> bool:
        """Whether `noise` holds everywhere. In measurement data, rare bright objects exceed it."""
        if self.has_custom_model:
            return False
        return self.noise.white or (self.noise.is_near_white and not self.statistics.is_measurement)

    @property
    def model_content(self) -> Content:
        return classify_content(self.noise, is_measurement=self.statistics.has_measurement_content)

    @property
    def margin(self) -> int:
        return max(self.denoiser.margin, INTENSITY_MARGIN * self.preserves_intensity)

    @property
    def alignment(self) -> int:
        return math.lcm(
            self.denoiser.alignment, ROUNDING_BLOCK_SIZE if self.preserves_intensity else 1
        )


def create_channel_solver(
    cache: StatisticsCache, channel: int, settings: DenoiseSettings, mask: Mask | None
) -> ChannelSolver | None:
    """Return the solver for `channel`, or None if it has no noise."""
    preserves_intensity = cache.should_preserve_intensity(channel, settings)
    statistics, noise = cache.get_statistics(channel), cache.get_noise(channel, settings, mask)
    if statistics.is_neutral and noise.white:
        noise = PlaneNoise.create_gaussian(noise.sigma, 1)
    elif statistics.is_neutral or _has_no_chroma_noise(noise):
        noise = noise.extract_luminance()
    working_sigma = noise.sigma * statistics.gain
    if working_sigma < MIN_NOISE_SIGMA:
        return None
    if working_sigma < _MIN_WORKING_SIGMA and statistics.pixels.dtype != np.uint8:
        span = (statistics.white - statistics.black) * working_sigma / _MIN_WORKING_SIGMA
        statistics = replace(statistics, white=statistics.black + span)
    statistics = replace(
        statistics,
        is_measurement=cache.is_measurement(channel, settings),
        has_measurement_content=cache.has_measurement_content(channel, settings),
    )
    noise = noise.rescale_intensity(statistics.gain, statistics.black)
    noise = noise.scale_levels(max(settings.strength, 1))
    # Removing the bias of clipping would change the intensity.
    unclipped = replace(statistics, floor=-math.inf, ceiling=math.inf)
    method = find_method(settings.method, "denoise").load_module()
    denoiser = method.create_denoiser(
        settings, unclipped if preserves_intensity else statistics, noise
    )
    has_custom_model = settings.model is not None and load_model(settings.model).knows_user_noise
    is_spot_field = preserves_intensity and cache.is_spot_field(channel)
    removes_tone_bias = (
        noise.channels == 3
        and not preserves_intensity
        and cache.should_remove_tone_bias(channel, settings)
    )
    return ChannelSolver(
        denoiser,
        noise,
        statistics,
        preserves_intensity,
        has_custom_model,
        is_spot_field,
        removes_tone_bias,
    )


def _has_no_chroma_noise(noise: PlaneNoise) -> bool:
    levels = np.array(noise.typical)
    return bool(np.all(levels[:2, 1:] <= _MAX_NEUTRAL_CHROMA_RATIO * levels[0, 0]))

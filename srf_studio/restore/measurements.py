"""An image's plane statistics and noise estimates, computed lazily and cached."""

import threading
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from operator import call
from typing import Any, TypeVar

import cv2
import numpy as np

from srf_studio.analysis.noise import NoiseProfile, PlaneNoise, measure_noise
from srf_studio.analysis.patches import group_planes_by_channel, sample_patches
from srf_studio.analysis.profile_units import convert_noise_units
from srf_studio.analysis.shot_noise import has_low_counts
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Picture, Plane
from srf_studio.core.threads import map_parallel
from srf_studio.restore.data_kind import has_measurement_content, has_measurement_layout
from srf_studio.restore.faint_spots import detect_spot_field
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.tone_bias import detect_tone_bias

ValueT = TypeVar("ValueT")

_MIN_MASK_PIXELS, _SMALL_MASK_PIXELS = 10 * 10, 48 * 48
_SURROUNDING_WIDTH = 24
# A mask's noise is used if it exceeds the image's by the first ratio, or by the second without
# being coarser, as texture would be.
_CERTAIN_NOISE_RATIO, _LIKELY_NOISE_RATIO = 2.5, 1.25


class StatisticsCache:
    """Keyed by channel index. All planes of a channel share values, so a series doesn't flicker.

    Threads can compute different measurements at the same time.
    """

    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}
        self._masked_noise: dict[int, tuple[Mask, PlaneNoise | None]] = {}
        self._latest_patches: tuple[int, Array] | None = None

    @cached_property
    def series(self) -> list[list[Plane]]:
        return group_planes_by_channel(self.picture)

    def get_statistics(self, channel: int) -> PlaneStatistics:
        def measure_statistics() -> PlaneStatistics:
            planes = self.series[channel]
            pixels = self.picture.get_plane(planes[len(planes) // 2])
            is_counts = pixels.dtype == np.uint8 and self._has_low_counts(channel)
            return PlaneStatistics.from_pixels(
                pixels, patches=self._get_patches(channel), is_counts=is_counts
            )

        return self._compute_once(("statistics", channel), measure_statistics)

    def should_preserve_intensity(self, channel: int, settings: DenoiseSettings) -> bool:
        """Return whether denoising keeps local sums, by the setting or as decided from the data.

        A denoiser asks this first, so the first call makes all its measurements, in parallel.
        """

        def resolve_setting() -> bool:
            setting = settings.preserve_intensity
            return self.is_measurement(channel, settings) if setting is None else setting

        def measure_content() -> None:
            self.get_statistics(channel)
            if resolve_setting():
                self.is_spot_field(channel)
            else:
                self.should_remove_tone_bias(channel, settings)

        tasks: list[Callable[[], object]] = [measure_content]
        if settings.sigma is None:
            tasks.insert(0, partial(self._get_measured_noise, channel))
        self._compute_once(("prefetch", channel), partial(map_parallel, call, tasks))
        return resolve_setting()

    def is_measurement(self, channel: int, settings: DenoiseSettings) -> bool:
        """Return whether the intensities are quantities, judging by the layout or the content."""
        sample_count = self.picture.get_plane(self.series[channel][0]).shape[2]
        return has_measurement_layout(
            self.picture, sample_count, has_explicit_sigma=settings.sigma is not None
        ) or self.has_measurement_content(channel, settings)

    def has_measurement_content(self, channel: int, settings: DenoiseSettings) -> bool:
        has_explicit_sigma = settings.sigma is not None
        return self._compute_once(
            ("content", channel, has_explicit_sigma),
            lambda: has_measurement_content(
                self.picture,
                self._get_patches(channel),
                partial(self._get_measured_noise, channel),
                partial(self._has_low_counts, channel),
                has_explicit_sigma=has_explicit_sigma,
            ),
        )

    def should_remove_tone_bias(self, channel: int, settings: DenoiseSettings) -> bool:
        # The papers' methods keep their published behavior, and white noise has no skew.
        if settings.method != "adaptive" or settings.sigma is not None:
            return False

        def detect_bias() -> bool:
            patches, gain = self._get_patches(channel), self.get_statistics(channel).gain
            return patches.shape[3] == 3 and detect_tone_bias(patches, gain)

        return self._compute_once(("tone bias", channel), detect_bias)

    def is_spot_field(self, channel: int) -> bool:
        def detect_spots() -> bool:
            statistics, patches = self.get_statistics(channel), self._get_patches(channel)
            luminance = np.einsum("nyxc->nyx", patches) / patches.shape[3]
            return detect_spot_field(
                (luminance - statistics.black) * statistics.gain,
                (statistics.zero_level - statistics.black) * statistics.gain,
            )

        return self._compute_once(("spots", channel), detect_spots)

    def get_noise(
        self, channel: int, settings: DenoiseSettings, mask: Mask | None = None
    ) -> PlaneNoise:
        """Return the noise in image units: `settings.sigma`, `settings.noise` or an estimate.

        The estimate comes from inside `mask` if the rest of the image has already been denoised.
        """
        sample_count = self.picture.get_plane(self.series[channel][0]).shape[2]
        if settings.sigma is not None:
            return PlaneNoise.create_gaussian(float(settings.sigma), sample_count)
        measured = self._get_measured_noise(channel)
        if (profile := settings.noise) is not None:
            self._check_profile_layout(profile, sample_count)
            return convert_noise_units(
                profile.channels[channel], profile.dtype, measured, self.picture.pixels.dtype
            )
        masked = None if mask is None else self._get_masked_noise(channel, mask)
        return masked if masked and _is_noisier(masked, measured) else measured

    def _get_masked_noise(self, channel: int, mask: Mask) -> PlaneNoise | None:
        """Return the noise inside `mask`, or None if it is too small to tell from texture."""
        with self._get_lock("masked noise"):
            cached_mask, noise = self._masked_noise.get(channel, (None, None))
            if cached_mask is not mask:
                noise = self._measure_masked_noise(channel, mask)
                self._masked_noise[channel] = mask, noise
            return noise

    def _measure_masked_noise(self, channel: int, mask: Mask) -> PlaneNoise | None:
        if (pixel_count := np.count_nonzero(mask)) < _MIN_MASK_PIXELS:
            return None
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        region = Rect(top, left, top + height, left + width)
        sample_region = partial(sample_patches, self.picture, self.series[channel])
        noise = measure_noise(sample_region(region, hole=~mask))
        if pixel_count >= _SMALL_MASK_PIXELS:
            return noise
        # A small mask may lie wholly in a texture, which then also surrounds it.
        region = region.expand_by(_SURROUNDING_WIDTH).intersect_with(Rect.from_shape(mask.shape))
        return (
            noise if _is_noisier(noise, measure_noise(sample_region(region, hole=mask))) else None
        )

    def _get_measured_noise(self, channel: int) -> PlaneNoise:
        return self._compute_once(
            ("noise", channel), lambda: measure_noise(self._get_patches(channel))
        )

    def _has_low_counts(self, channel: int) -> bool:
        return self._compute_once(
            ("counts", channel), lambda: has_low_counts(self._get_patches(channel))
        )

    def _get_patches(self, channel: int) -> Array:
        """Only the latest channel's patches are kept, since there may be hundreds of channels."""
        with self._get_lock("patches"):
            if self._latest_patches is None or self._latest_patches[0] != channel:
                self._latest_patches = channel, sample_patches(self.picture, self.series[channel])
            return self._latest_patches[1]

    def _compute_once(self, key: Hashable, compute_value: Callable[[], ValueT]) -> ValueT:
        with self._get_lock(key):
            if key not in self._values:
                self._values[key] = compute_value()
            value: ValueT = self._values[key]
            return value

    def _get_lock(self, key: Hashable) -> threading.Lock:
        return self._locks.setdefault(key, threading.Lock())

    def _check_profile_layout(self, profile: NoiseProfile, sample_count: int) -> None:
        profile_layout = _describe_layout(len(profile.channels), profile.channels[0].channels)
        image_layout = _describe_layout(len(self.series), sample_count)
        if profile_layout != image_layout or any(
            noise.channels != sample_count for noise in profile.channels
        ):
            raise InvalidInputError(
                f"The noise profile is for {profile_layout}, but the image has {image_layout}."
            )


def _is_noisier(masked: PlaneNoise, whole: PlaneNoise) -> bool:
    fine_ratio, coarse_ratio = np.linalg.norm(masked.levels[:2], axis=1) / (
        np.linalg.norm(whole.levels[:2], axis=1) + 1e-150
    )
    is_coarser = coarse_ratio > 1.1 * fine_ratio
    return bool(fine_ratio > (_CERTAIN_NOISE_RATIO if is_coarser else _LIKELY_NOISE_RATIO))


def _describe_layout(channel_count: int, sample_count: int) -> str:
    return (
        f"{channel_count} {'RGB' if sample_count == 3 else 'gray'} "
        f"channel{'s' * (channel_count != 1)}"
    )

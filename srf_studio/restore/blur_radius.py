"""Estimate an image's blur from a bounded sample of its most detailed parts."""

import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Picture, Plane
from srf_studio.fields.detail import MAX_RADIUS, estimate_blur_radius
from srf_studio.fields.model_file import load_model
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.plane_statistics import WORKING_WHITE
from srf_studio.restore.resolution import SAMPLE_LIMITS, measure_sample_range
from srf_studio.restore.sample_range import SampleRange
from srf_studio.restore.settings import DenoiseSettings

_SHARP_RADIUS = 0.6
"""An image with a smaller estimate is sharp. Chosen on training images."""
_PATCH_SIZE = 192
_PATCH_COUNT = 12
_MAX_PLANE_COUNT = 7
_MIN_ROW_STRIDE = 8
_MAX_SCANNED_PIXELS = 4_000_000
_MIN_REGION_SIZE = 16


def measure_blur_radius(statistics_cache: StatisticsCache, channel: int, region: Rect) -> float:
    """Return the blur radius of the sharpest edges in `region`, or 0 if they are sharp."""
    if min(region.shape) < _MIN_REGION_SIZE:
        return 0
    picture, planes = statistics_cache.picture, statistics_cache.series[channel]
    sample_range = measure_sample_range(statistics_cache, channel)
    stride = -(-len(planes) // _MAX_PLANE_COUNT)
    planes = planes[stride // 2 :: stride]
    locations = [(plane, region) for plane in planes]
    if region.size * len(planes) > _PATCH_COUNT * _PATCH_SIZE**2:
        locations = _select_patches(picture, planes, sample_range, region)
    patches = []
    for plane, rect in locations:
        pixels = picture.get_frame(plane.frame)[rect.slices].astype(float)
        samples, _ = sample_range.convert_to_samples(picture, plane, rect, pixels)
        patches.append(samples.clip(*SAMPLE_LIMITS))
    if not any(np.ptp(patch, axis=(1, 2)).any() for patch in patches):
        return 0
    if sample_range.unit > 1 / statistics_cache.get_statistics(channel).gain:
        patches = _denoise_patches(patches)
    radius = estimate_blur_radius(load_model(None, "blur"), [patch.mean(0) for patch in patches])
    return min(radius, MAX_RADIUS) if radius >= _SHARP_RADIUS else 0


def _denoise_patches(patches: list[Array]) -> list[Array]:
    """Denoise and stretch (C, H, W) `patches`; strong noise would bias the estimate."""
    pictures = (Picture.from_image(np.moveaxis(patch, 0, 2)) for patch in patches)
    results = [Denoiser(picture, DenoiseSettings()).compute_result() for picture in pictures]
    gain = WORKING_WHITE / max(1, *(np.ptp(result.pixels) for result in results))
    return [np.moveaxis(result.pixels, 2, 0) * gain for result in results]


def _select_patches(
    picture: Picture, planes: list[Plane], sample_range: SampleRange, region: Rect
) -> list[tuple[Plane, Rect]]:
    """Return the patches with the most fine detail; a uniform sample could miss a small subject."""
    stride = max(region.size * len(planes) // _MAX_SCANNED_PIXELS, _MIN_ROW_STRIDE)
    rects = [
        rect
        for rect in region.iter_tiles(_PATCH_SIZE, _PATCH_SIZE)
        if min(rect.shape) >= _MIN_REGION_SIZE
    ]

    def compute_detail(patch: tuple[Plane, Rect]) -> float:
        rows = picture.get_plane(patch[0])[patch[1].slices][::stride].astype(float)
        with np.errstate(over="ignore", invalid="ignore"):
            values = (rows[..., rows.shape[2] // 2] - sample_range.black) / sample_range.unit
            curvature = np.diff(values[:, ::2].clip(*SAMPLE_LIMITS), 2)
        return float(np.nansum(np.square(curvature * curvature)))

    patches = [(plane, rect) for plane in planes for rect in rects]
    return sorted(patches, key=compute_detail)[-_PATCH_COUNT:]

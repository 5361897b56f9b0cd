"""Run methods on one region to compare times and scores, or to estimate uncertainty."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from srf_studio.analysis.metrics import compute_psnr, compute_ssim
from srf_studio.analysis.source import get_measured_samples
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.picture import Picture
from srf_studio.files.levels import compute_default_levels
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.inpainting import Inpainter
from srf_studio.restore.progress import ProgressGenerator
from srf_studio.restore.settings import DenoiseSettings

if TYPE_CHECKING:
    from srf_studio.restore.posterior import Posterior

Settings = DenoiseSettings | InpaintSettings
_WARM_UP_SIZE = 24
_MAX_SAMPLE_COUNT, _MAX_SAMPLE_BYTES = 8, 256 << 20


class ComparisonResult(NamedTuple):
    method: str
    """Empty for the input."""
    pixels: Array
    """Shape (H, W, S), covering `ComparisonCase.region`."""
    seconds: float | None
    scores: tuple[float, float] | None
    """PSNR and SSIM."""


@dataclass(frozen=True, eq=False)
class ComparisonCase:
    """A region of a single-frame image, and the settings to restore it with."""

    picture: Picture
    region: Rect
    settings: Settings
    mask: Mask | None = None
    """Covers the whole image; used for inpainting."""
    reference: Picture | None = None

    def compare_methods(
        self, methods: Sequence[str]
    ) -> Generator[ComparisonResult | None, None, None]:
        """Yield the input's result, then each method's; yield None while a method runs."""
        yield self._create_result("", self.picture.get_frame()[self.region.slices].copy(), None)
        for method in methods:
            warm_up_run, updates = self._create_runs(self.settings.with_method(method))
            # The warm-up excludes model loading and noise estimation from the timing.
            with closing(warm_up_run):
                yield from (None for _ in warm_up_run)
            pixels, start_time = (
                self.picture.get_frame()[self.region.slices].copy(),
                time.perf_counter(),
            )
            with closing(updates):
                for update in updates:
                    overlap = update.region.intersect_with(self.region)
                    if overlap.size:
                        overlap_pixels = update.estimate[overlap.relative_to(update.region).slices]
                        pixels[overlap.relative_to(self.region).slices] = overlap_pixels
                    yield None
            yield self._create_result(method, pixels, time.perf_counter() - start_time)

    def iterate_posterior(self) -> ProgressGenerator["Posterior[Picture]"]:
        """Sample the posterior of the cropped region. Updates use whole-image coordinates."""
        from srf_studio.restore.posterior import iterate_posterior

        region = self.region
        crop = self.picture.with_pixels(self.picture.pixels[region.slices])
        mask = None if self.mask is None else self.mask[region.slices]
        # The mean, the standard deviation and all samples are in memory at once.
        sample_count = min(max(_MAX_SAMPLE_BYTES // crop.pixels.nbytes, 1), _MAX_SAMPLE_COUNT)
        updates = iterate_posterior(crop, self.settings, mask=mask, keep=sample_count)
        with closing(updates):
            while True:
                try:
                    update = next(updates)
                except StopIteration as stop:
                    posterior: Posterior[Picture] = stop.value
                    return posterior
                yield replace(update, region=update.region.translate_by(region.top, region.left))

    def _create_runs(
        self, settings: Settings
    ) -> tuple[ProgressGenerator[object], ProgressGenerator[object]]:
        warm_up_region = Rect(0, 0, _WARM_UP_SIZE, _WARM_UP_SIZE)
        if isinstance(settings, DenoiseSettings):
            denoiser = Denoiser(self.picture, settings)
            return (
                denoiser.iterate_region(warm_up_region, yield_iterations=False),
                denoiser.iterate_region(self.region, yield_iterations=False),
            )
        hole = np.zeros(self.picture.size, bool)
        hole[self.region.slices] = self.mask is not None and self.mask[self.region.slices]
        sample = Picture.from_image(
            np.random.default_rng(0).integers(0, 255, warm_up_region.shape, np.uint8)
        )
        return (
            Inpainter(sample, np.eye(_WARM_UP_SIZE, dtype=bool), settings).iterate_updates(
                yield_iterations=False
            ),
            Inpainter(self.picture, hole, settings).iterate_updates(yield_iterations=False),
        )

    def _create_result(self, method: str, pixels: Array, seconds: float | None) -> ComparisonResult:
        if self.reference is None:
            return ComparisonResult(method, pixels, seconds, None)
        samples, (black, white) = (
            get_measured_samples(self.picture),
            compute_default_levels(self.reference),
        )
        pair = pixels[..., samples], self.reference.get_frame()[*self.region.slices, samples]
        scores = compute_psnr(*pair, peak=white - black), compute_ssim(*pair, peak=white - black)
        return ComparisonResult(method, pixels, seconds, scores)

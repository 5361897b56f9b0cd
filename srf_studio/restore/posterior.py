"""Posterior sampling with the scene-aware model: a restoration and its per-pixel uncertainty."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Generic, NamedTuple

import numpy as np

from srf_studio.analysis.color import FROM_OPPONENT
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import ImageLike, ImageT, Picture, Plane
from srf_studio.fields.sampling import SAMPLING_SCHEDULES
from srf_studio.restore.field_settings import FieldSettings
from srf_studio.restore.holes import find_hole_groups
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.masks import check_has_known_pixels, validate_mask
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.methods.scene_aware import (
    SceneDenoiser,
    SceneSampler,
    measure_plane,
)
from srf_studio.restore.plane_statistics import PlaneStatistics, cast_to_dtype
from srf_studio.restore.progress import (
    ModelPath,
    ProgressCallback,
    ProgressGenerator,
    ProgressReporter,
    ProgressUpdate,
    insert_heartbeats,
    run_to_completion,
)
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.tiles import read_window, split_evenly

_TILE_SIZE = 512
_NON_WHITE_NOISE_WARNING = (
    "The measured noise is not the white noise that this model assumes, "
    "so the true uncertainty is larger than shown."
)


@dataclass(frozen=True, eq=False)
class Posterior(Generic[ImageT]):
    mean: ImageT
    """The minimum mean squared error estimate, with the input's type, shape and dtype."""
    std: Array
    """The standard deviation of each value in image units: float32, with the input's shape."""
    samples: list[ImageT]
    """Images drawn from the posterior."""
    warning: str | None = None
    """Why `std` is unreliable, or None."""


class _SamplingRegion(NamedTuple):
    """Pixels that are sampled together."""

    region: Rect
    write_mask: Mask | bool
    """The pixels of `region` to write; True for all."""


def sample_posterior(
    image: ImageT,
    *,
    sigma: float | None = None,
    mask: ImageLike | None = None,
    seed: int = 0,
    keep: int = 0,
    method: str = "sa-mrf",
    model: ModelPath | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Posterior[ImageT]:
    """Estimate the posterior mean and standard deviation by Gibbs sampling.

    Parameters
    ----------
    image : Picture or ndarray
        The observed image. It is not modified.
    sigma : float, optional
        The standard deviation of white Gaussian noise, in image units. If omitted, the noise is
        estimated when there is no `mask`, and unmasked pixels are exact when there is one.
    mask : Picture or ndarray, optional
        Shape (H, W). Non-zero pixels are inpainted.
    seed : int, default 0
        The seed of the random number generator.
    keep : int, default 0
        The number of samples to return; at most one per sweep.
    method : {"sa-mrf", "generic-mrf"}, default "sa-mrf"
        The prior.
    model : str or path-like, optional
        A model file for `method`. Defaults to the bundled model.
    progress : callable, optional
        Called as `progress(completed_count, total_count, estimate)` after each sweep.
    **settings
        Other fields of `DenoiseSettings`, or of `InpaintSettings` given `mask` without `sigma`.

    Returns
    -------
    Posterior
        `mean` and each of `samples` have the type, shape and dtype of `image`. `std` is a float32
        array in image units. `warning` is a message if the noise is not white, and otherwise None.

    Raises
    ------
    InvalidInputError
        If a setting is invalid, `method` does not support sampling, or `mask` has the wrong size
        or covers every pixel.
    """
    settings |= {"method": method, "seed": seed, "model": None if model is None else Path(model)}
    is_noise_free = mask is not None and sigma is None
    resolved_settings = (
        InpaintSettings(**settings) if is_noise_free else DenoiseSettings(sigma=sigma, **settings)
    )
    picture = Picture.from_image(image)
    report_progress = ProgressReporter(picture, progress).report_update if progress else None
    result = run_to_completion(
        iterate_posterior(picture, resolved_settings, mask=mask, keep=keep), report_progress
    )
    if isinstance(image, Picture):
        return result
    samples = [sample.pixels for sample in result.samples]
    return Posterior(result.mean.pixels, result.std, samples, result.warning)


def iterate_posterior(
    picture: Picture, settings: FieldSettings, *, mask: ImageLike | None = None, keep: int = 4
) -> ProgressGenerator[Posterior[Picture]]:
    """Yield the running mean after each sweep of each region. `mask` marks holes."""
    if not (isinstance(keep, int) and keep >= 0):
        raise InvalidInputError(f"keep must be an integer of 0 or more, not {keep!r}.")
    hole = None if mask is None else validate_mask(mask, picture)
    if hole is not None:
        check_has_known_pixels(hole)
    settings = settings.with_changes(quality="best")
    sweep_count = settings.iterations or SAMPLING_SCHEDULES["best"].sweep_count
    if isinstance(settings, DenoiseSettings):
        parts = [
            _SamplingRegion(tile, True)
            for tile in split_evenly(Rect.from_shape(picture.size), _TILE_SIZE, 1)
        ]
    else:
        parts = (
            []
            if hole is None
            else [_SamplingRegion(group.region, group.hole) for group in find_hole_groups(hole)]
        )
    mean, *samples = (
        picture.with_pixels(picture.pixels.copy()) for _ in range(min(keep, sweep_count) + 1)
    )
    result = Posterior(mean, np.zeros(picture.pixels.shape, np.float32), samples)
    planes = [plane for frame in picture.list_frames() for plane in picture.list_planes(frame)]
    total_count, statistics_cache, plane_noises = (
        len(planes) * len(parts) * sweep_count,
        StatisticsCache(picture),
        [],
    )

    def iterate_sweeps() -> Iterator[ProgressUpdate]:
        counter = count(1)
        for plane in planes:
            statistics, noise = measure_plane(statistics_cache, plane, settings, hole)
            plane_noises.append(noise)
            sampler = SceneSampler(settings, statistics, noise)
            for part in parts:
                for change in _sample_region(
                    picture, plane, part, hole, statistics, sampler, result
                ):
                    estimate = mean.get_frame(plane.frame)[part.region.slices].copy()
                    yield ProgressUpdate(
                        next(counter), total_count, plane.frame, part.region, estimate, change
                    )

    yield from insert_heartbeats(iterate_sweeps(), total_count, picture, planes[0].frame)
    is_noise_white = all(noise is None or noise.is_near_white for noise in plane_noises)
    return result if is_noise_white else replace(result, warning=_NON_WHITE_NOISE_WARNING)


def _sample_region(
    picture: Picture,
    plane: Plane,
    part: _SamplingRegion,
    hole: Mask | None,
    statistics: PlaneStatistics,
    sampler: SceneSampler,
    result: Posterior[Picture],
) -> Iterator[float]:
    """Write one region of `result`, and yield the change in the mean after each sweep."""
    window = part.region.expand_by(SceneDenoiser.margin).intersect_with(
        Rect.from_shape(picture.size)
    )
    inner_slices = part.region.relative_to(window).slices
    masked = np.zeros(window.shape, bool) if hole is None else hole[window.slices]
    channels, missing = read_window(picture, plane, window, statistics, masked)
    # Transparent and non-finite pixels are preserved unless they are masked.
    written = np.logical_and(
        part.write_mask, True if missing is None else (masked | ~missing)[inner_slices]
    )

    def write_pixels(target: Picture, pixels: Array) -> None:
        values = cast_to_dtype(pixels, target.pixels.dtype)
        np.copyto(target.get_plane(plane)[part.region.slices], values, where=written[..., None])

    sampling = sampler.create_sampling(channels, missing)
    sample_sweeps = np.linspace(
        sampler.iteration_count, 0, len(result.samples), False, dtype=int
    ).tolist()
    for sweep, change in enumerate(sampling.iterate_sweeps(), 1):
        write_pixels(result.mean, statistics.from_working(sampling.mean[:, *inner_slices]))
        if sweep in sample_sweeps:
            sample = result.samples[sample_sweeps.index(sweep)]
            write_pixels(sample, statistics.from_working(sampling.sample[:, *inner_slices]))
        yield change
    # The opponent channels are independent, so their variances add.
    mixing = FROM_OPPONENT**2 if len(channels) == 3 else np.ones((1, 1))
    variance = np.einsum("sc,cyx->yxs", mixing, sampling.variance[:, *inner_slices])
    write_pixels(picture.with_pixels(result.std), np.sqrt(variance) / statistics.gain)

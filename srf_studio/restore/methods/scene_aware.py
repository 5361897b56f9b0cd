"""The methods of Gong et al.: sa-mrf and generic-mrf.

The scene is classified on a rough restoration: the SRF's result, with holes filled smoothly. A
preview of part of a large image differs from the export by the sampling noise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.noise import PlaneNoise
from srf_studio.analysis.scene import compute_dense_sift, compute_word_histogram
from srf_studio.core.arrays import Array, Mask
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Frame, Picture, Plane
from srf_studio.fields.model_file import load_model
from srf_studio.fields.observations import Observation
from srf_studio.fields.potentials import ScaleMixture
from srf_studio.fields.sampling import SAMPLING_SCHEDULES, PosteriorSampler
from srf_studio.fields.scene_model import CLUSTER_COUNTS, SceneModel
from srf_studio.fields.steered_inference import create_denoising_optimizer
from srf_studio.fields.steered_model import SteeredModel
from srf_studio.restore.field_settings import FieldSettings
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.solving import MIN_NOISE_SIGMA, Iterate

# Removing all the noise would also remove faint texture, and bias scenes toward smooth clusters.
_PREFILTER_NOISE_FRACTION = 0.9
# The narrowest scales trap a chain in flat patches, oversmoothing and underestimating variance.
# The next two constants improve mixing; they were tuned on training images.
_VARIANCE_FLOOR = 0.3
_INITIAL_NOISE_FRACTION = 0.1


class SceneAnalysis(NamedTuple):
    """The scene descriptor of one image, and the prior selected from it."""

    word_frequencies: Array
    """The relative frequency of each visual word in the vocabulary."""
    cluster_weights: Array
    """The weight of each cluster."""
    filters: Array
    cluster_potentials: list[list[ScaleMixture]]
    """Each cluster's potential for each filter."""
    blended_potentials: list[ScaleMixture]


class SceneSampler:
    """Samples the prior selected for a scene. Without `noise`, pixels outside a hole are exact."""

    def __init__(
        self, settings: FieldSettings, statistics: PlaneStatistics, noise: PlaneNoise | None
    ) -> None:
        if settings.method not in CLUSTER_COUNTS:
            raise InvalidInputError(
                f"Only {' and '.join(CLUSTER_COUNTS)} can be sampled, not {settings.method}."
            )
        self._model = SceneModel.from_file(load_model(settings.model, settings.method))
        self._prefilter_model = SteeredModel.from_file(load_model(None, "srf"))
        self._seed = settings.seed
        self._sigmas = [0.0] * 3 if noise is None else _compute_white_sigmas(noise)
        plan = SAMPLING_SCHEDULES[settings.quality]
        self.iteration_count = settings.iterations or plan.sweep_count
        self._plan = plan._replace(sweep_count=self.iteration_count)
        self._word_frequencies = self._compute_word_frequencies(statistics)
        self._cluster_weights = self._model.compute_cluster_weights(self._word_frequencies)
        if settings.cluster is not None and len(self._cluster_weights) > 1:
            if settings.cluster >= len(self._cluster_weights):
                raise InvalidInputError(
                    f"cluster must be below {len(self._cluster_weights)}, not {settings.cluster}."
                )
            self._cluster_weights = np.eye(len(self._cluster_weights))[settings.cluster]

    def get_analysis(self) -> SceneAnalysis:
        *clusters, blended = (
            self._model.create_experts(blend).potentials
            for blend in (*np.eye(len(self._cluster_weights)), self._cluster_weights)
        )
        return SceneAnalysis(
            self._word_frequencies, self._cluster_weights, self._model.filters, clusters, blended
        )

    def create_sampling(self, channels: Array, hole: Mask | None) -> PosteriorSampler:
        indices = range(len(channels))
        contrasts = map(self._prefilter_model.get_contrast, indices)
        priors = [
            self._model.create_experts(self._cluster_weights, contrast, _VARIANCE_FLOOR)
            for contrast in contrasts
        ]
        observations = [Observation(channels[i], self._sigmas[i], hole) for i in indices]
        # Initializing the chain at a denoised estimate shortens the burn-in.
        initial_estimate = create_denoising_optimizer(
            self._prefilter_model, channels, self._sigmas, "fast"
        ).run_all_phases()
        initial_estimate += _INITIAL_NOISE_FRACTION * (channels - initial_estimate)
        return PosteriorSampler(priors, observations, initial_estimate, self._plan, self._seed)

    def _iterate_estimates(self, channels: Array, hole: Mask | None) -> Iterator[Iterate]:
        sampling = self.create_sampling(channels, hole)
        for change in sampling.iterate_sweeps():
            yield Iterate(sampling.mean, change)

    def _compute_word_frequencies(self, statistics: PlaneStatistics) -> Array:
        # Downsampling a large image to `statistics.scene` has already reduced its noise.
        noise_reduction_factor = min(statistics.pixels.shape[0] / statistics.scene.shape[0], 4)
        sigma = _PREFILTER_NOISE_FRACTION * self._sigmas[0] / noise_reduction_factor
        prefilter = create_denoising_optimizer(
            self._prefilter_model, statistics.scene[None], [sigma], "fast"
        )
        return compute_word_histogram(
            compute_dense_sift(prefilter.run_all_phases()[0]), self._model.vocabulary
        )


def _compute_white_sigmas(noise: PlaneNoise) -> list[float]:
    """Return the per-channel sigma of the white noise that approximates `noise`."""
    levels = noise.levels[0] if noise.is_near_white else noise.levels[:2].mean(axis=0)
    return [level if level > MIN_NOISE_SIGMA else 0.0 for level in levels.tolist()]


class SceneDenoiser(SceneSampler):
    tile_size = 512
    margin = 24
    alignment = 1

    def solve_window(self, noisy: Array, *, yield_iterations: bool) -> Iterator[Iterate]:
        return self._iterate_estimates(noisy, None)


class SceneInpaintSolver(SceneSampler):
    def get_margin(self, hole_width: float) -> int:
        return 4

    def solve_window(
        self, known: Array, hole: Mask, *, yield_iterations: bool
    ) -> Iterator[Iterate]:
        return self._iterate_estimates(known, hole)


def create_denoiser(
    settings: DenoiseSettings, statistics: PlaneStatistics, noise: PlaneNoise
) -> SceneDenoiser:
    return SceneDenoiser(settings, statistics, noise)


def create_inpaint_solver(
    settings: InpaintSettings, statistics: PlaneStatistics
) -> SceneInpaintSolver:
    return SceneInpaintSolver(settings, statistics, None)


def measure_plane(
    statistics_cache: StatisticsCache, plane: Plane, settings: FieldSettings, hole: Mask | None
) -> tuple[PlaneStatistics, PlaneNoise | None]:
    """Return the statistics of `plane` and, for `DenoiseSettings`, its noise in working units."""
    statistics = PlaneStatistics.from_plane(statistics_cache.picture, plane, hole)
    if not isinstance(settings, DenoiseSettings):
        return statistics, None
    noise = statistics_cache.get_noise(plane.channel, settings)
    return statistics, noise.rescale_intensity(statistics.gain, statistics.black)


def analyze_scene(
    picture: Picture, settings: FieldSettings, frame: Frame = (), mask: Mask | None = None
) -> SceneAnalysis:
    """Analyze the first plane of `frame`. `mask` marks holes."""
    statistics, noise = measure_plane(
        StatisticsCache(picture), picture.list_planes(frame)[0], settings, mask
    )
    return SceneSampler(settings, statistics, noise).get_analysis()

"""The methods of Roth and Black 2007: srf, generative-srf, pairwise and non-steerable.

One tensor steers the three opponent channels, and the chroma potentials are narrower. Correlated
noise is removed on coarser pyramid levels first. Where the noise varies with luminance, each
pixel's data weight follows it. Holes are filled with the denoising potentials.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import cv2
import numpy as np

from srf_studio.analysis.noise_profile import PlaneNoise
from srf_studio.analysis.tensor import compute_tensor_margin
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.fields.model_file import load_model
from srf_studio.fields.steered_inference import (
    DENOISING_PHASES,
    DENOISING_RHO,
    INPAINTING_PHASES,
    INPAINTING_RHO,
    MAX_DATA_WEIGHT,
    MapOptimizer,
    Phase,
    count_default_iterations,
    create_denoising_optimizer,
    create_inpainting_optimizer,
)
from srf_studio.fields.steered_model import SteeredModel
from srf_studio.restore.field_settings import FieldSettings
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.solving import Iterate

# The solver's effective receptive radius, in pixels.
_SOLVER_RADIUS = 7
# The maximum ratio of each channel's noise between successive scales; any excess is signal.
_MAX_NOISE_GROWTH = np.array([[2.2, 3, 3], [1.15, 2.5, 2.5], [1, 1.6, 1.6]])
_REFLECT_PADDING = 3
_MAX_UNIFORM_DATA_WEIGHT = 1.1
_VALUES_PER_YIELD = 5_000_000


class _SteerableSolver:
    def __init__(self, settings: FieldSettings, phases: Sequence[Phase], rho: float) -> None:
        self._model = SteeredModel.from_file(load_model(settings.model, settings.method))
        self._rho = settings.rho or rho
        self._quality, self._st_update = settings.quality, settings.st_update
        self.iteration_count = settings.iterations or count_default_iterations(phases)
        self._tensor_radius = compute_tensor_margin(
            self._rho * max(phase.window for phase in phases)
        )

    def _iterate_estimates(
        self, descent: MapOptimizer, padding: int, *, yield_iterations: bool
    ) -> Iterator[Iterate]:
        inner_slices = Rect.from_shape(descent.estimate.shape[1:]).expand_by(-padding).slices
        estimate, last_tensor, maps = descent.estimate[:, *inner_slices], None, {}
        yield_every = max(_VALUES_PER_YIELD // descent.estimate.size, 1)
        iterations = islice(descent.iterate_phases(st_update=self._st_update), self.iteration_count)
        for completed_count, _ in enumerate(iterations, 1):
            if yield_iterations:
                if descent.tensor is not None and descent.tensor is not last_tensor:
                    last_tensor, maps = (
                        descent.tensor,
                        {"tensor": np.stack(descent.tensor)[:, *inner_slices]},
                    )
                yield Iterate(
                    estimate, descent.compute_energies(self.iteration_count)[inner_slices], maps
                )
            elif completed_count == self.iteration_count or completed_count % yield_every == 0:
                yield Iterate(estimate)


class SteerableDenoiser(_SteerableSolver):
    """Removes spatially correlated noise first, coarse to fine on an image pyramid."""

    def __init__(self, settings: DenoiseSettings, noise: PlaneNoise) -> None:
        super().__init__(settings, DENOISING_PHASES[settings.quality], DENOISING_RHO)
        self._alpha = settings.alpha
        factors = np.interp(np.arange(256), noise.knot_luminances, noise.knot_factors)
        data_weight = np.minimum((factors.max() / factors) ** 2, MAX_DATA_WEIGHT).astype(np.float32)
        self._data_weight_by_luminance = (
            data_weight if data_weight.max() > _MAX_UNIFORM_DATA_WEIGHT else None
        )
        self._sigmas = _compute_pyramid_sigmas(noise.levels * factors.max())
        self.alignment = 2 ** (len(self._sigmas) - 1)
        # Coarser levels are smoothed less, so the margin grows sublinearly with their pixel size.
        self.margin = 4 * math.ceil(
            (self._tensor_radius + _SOLVER_RADIUS) * self.alignment**0.6 / 4
        )
        self.tile_size = 256 if self.alignment == 1 else 512

    def solve_window(self, noisy: Array, *, yield_iterations: bool) -> Iterator[Iterate]:
        return self._iterate_estimates(
            self._create_descent(noisy, 0, self._quality), 0, yield_iterations=yield_iterations
        )

    def _remove_coarse_noise(self, noisy: Array, level: int) -> Array:
        if level + 1 == len(self._sigmas):
            return noisy
        height, width = noisy.shape[1:]
        padded = np.pad(noisy, ((0, 0), (0, height % 2), (0, width % 2)), "edge")
        coarse = _resize_channels(padded, 0.5, cv2.INTER_AREA)
        clean = self._create_descent(coarse, level + 1, "fast").run_all_phases()
        change: Array = _resize_channels(clean - coarse, 2, cv2.INTER_CUBIC)[:, :height, :width]
        return noisy + change

    def _create_descent(self, noisy: Array, level: int, quality: str) -> MapOptimizer:
        noisy, sigmas = self._remove_coarse_noise(noisy, level), self._sigmas[level].tolist()
        return create_denoising_optimizer(
            self._model,
            noisy,
            sigmas,
            quality,
            rho=self._rho,
            alpha=self._alpha,
            data_weight=self._compute_data_weight(noisy[0]),
        )

    def _compute_data_weight(self, luminance: Array) -> Array | None:
        if self._data_weight_by_luminance is None:
            return None
        levels = cv2.convertScaleAbs(cv2.blur(np.maximum(luminance, 0), (5, 5)))
        return cv2.LUT(levels, self._data_weight_by_luminance)


def _compute_pyramid_sigmas(measured_levels: Array) -> Array:
    """Return each channel's sigma at each pyramid level, up to the last with significant noise."""
    levels = np.maximum.accumulate(measured_levels)
    for scale, growth in enumerate(_MAX_NOISE_GROWTH, 1):
        levels[scale] = np.minimum(levels[scale], levels[scale - 1] * growth[: levels.shape[1]])
    # Smoothing at one level reaches well into the next one's frequencies.
    levels[:-1] = (levels[:-1] + levels[1:]) / 2
    # It also removes what white noise of its strength would put into the coarser levels.
    excess = np.sqrt(np.diff(levels**2, axis=0, prepend=0))
    noisy_levels = np.flatnonzero((excess > 0.5 * levels).any(axis=1))
    sigmas: Array = excess / 2 ** np.arange(len(levels))[:, None]
    return sigmas[: noisy_levels.max(initial=0) + 1]


def _resize_channels(channels: Array, factor: float, interpolation: int) -> Array:
    return np.stack([cv2.resize(c, None, None, factor, factor, interpolation) for c in channels])


class SteerableInpaintSolver(_SteerableSolver):
    def __init__(self, settings: InpaintSettings) -> None:
        super().__init__(settings, INPAINTING_PHASES[settings.quality], INPAINTING_RHO)

    def get_margin(self, hole_width: float) -> int:
        return self._tensor_radius + 2

    def solve_window(
        self, known: Array, hole: Mask, *, yield_iterations: bool
    ) -> Iterator[Iterate]:
        # Border pixels are in few cliques, so pad by reflection and fix the outermost pixels.
        mirrored = np.pad(
            known, ((0, 0), (_REFLECT_PADDING,) * 2, (_REFLECT_PADDING,) * 2), "reflect"
        )
        padded_hole = np.pad(np.pad(hole, _REFLECT_PADDING - 1, "reflect"), 1)
        descent = create_inpainting_optimizer(
            self._model, mirrored, padded_hole, self._quality, rho=self._rho
        )
        return self._iterate_estimates(descent, _REFLECT_PADDING, yield_iterations=yield_iterations)


def create_denoiser(
    settings: DenoiseSettings, statistics: PlaneStatistics, noise: PlaneNoise
) -> SteerableDenoiser:
    return SteerableDenoiser(settings, noise)


def create_inpaint_solver(
    settings: InpaintSettings, statistics: PlaneStatistics
) -> SteerableInpaintSolver:
    return SteerableInpaintSolver(settings)

"""Optimization of α by denoising training images (Roth and Black 2007, §5)."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from srf_studio.analysis.metrics import compute_psnr
from srf_studio.core.arrays import Array
from srf_studio.core.threads import imap_parallel
from srf_studio.fields.steered_inference import create_denoising_optimizer
from srf_studio.fields.steered_model import SIGMAS, SteeredModel
from srf_studio.learn.training import TrainingUpdate

_STEP_FACTORS = (1.3, 1.12, 1.06)
_BOUNDS = (1e-3, 100)
_MIN_GAIN_DB = 1e-3


def compute_mean_psnr(
    model: SteeredModel, images: Sequence[Array], sigma: float, quality: str
) -> float:
    """Return the mean PSNR of denoising (H, W) `images`, with noise seeded by image index."""

    def score_image(index: int) -> float:
        clean = images[index][None]
        noisy = clean + sigma * np.random.default_rng(index).standard_normal(clean.shape, "f4")
        estimate = create_denoising_optimizer(model, noisy, [sigma], quality).run_all_phases()
        return compute_psnr(np.clip(estimate, 0, 255), clean)

    return float(np.mean(list(imap_parallel(score_image, range(len(images))))))


def optimize_weightings(
    model: SteeredModel, images: Sequence[Array]
) -> Generator[TrainingUpdate, None, Array]:
    """Return `SteeredModel.weightings`. The search at each σ starts from the previous optimum."""

    def score_weighting(sigma: float, quality: str, row: Array) -> float:
        candidate_model = replace(model, weightings=np.tile(row, (len(SIGMAS), 1)))
        return compute_mean_psnr(candidate_model, images, sigma, quality)

    rows = []
    row = np.array([0.4, 0.4, 0.8])
    for level_number, sigma in enumerate(SIGMAS.tolist(), 1):
        # Tune "fast" first, since conjugate gradients start from the fixed-step result.
        for quality, columns in (("fast", (1, 2)), ("best", (0,))):
            for _ in _run_coordinate_ascent(partial(score_weighting, sigma, quality), row, columns):
                yield TrainingUpdate(level_number, len(SIGMAS), "Choosing α for each noise level")
        rows.append(row.copy())
    return np.array(rows)


def _run_coordinate_ascent(
    objective: Callable[[Array], float], point: Array, axes: Sequence[int]
) -> Iterator[None]:
    """Maximize `objective` by scaling `point` in place along `axes` by decreasing factors.

    Yield after each evaluation of a candidate.
    """
    best_value = objective(point)
    for step_factor, axis in product(_STEP_FACTORS, axes):
        start = point[axis]
        for factor in (1 / step_factor, step_factor):
            while True:
                candidate = point.copy()
                candidate[axis] = np.clip(point[axis] * factor, *_BOUNDS)
                value = objective(candidate)
                yield
                if not value > best_value + _MIN_GAIN_DB:
                    break
                point[:], best_value = candidate, value
            if point[axis] != start:
                break

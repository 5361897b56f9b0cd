"""Compare denoisers on noisy tiles, without clean images."""

from collections.abc import Sequence

import numpy as np

from srf_studio.analysis.noise import estimate_noise
from srf_studio.core.arrays import Array
from srf_studio.fields.model_file import ModelFile
from srf_studio.learn.adaptation.tiles import NoisyTile
from srf_studio.learn.networks.scenes import blur_image, resize_image
from srf_studio.pipeline.api import denoise

_PROBE_STEP = 0.1
_BLOCKS_PER_SIDE = 3
# A fraction of the noise variance. Signal in the fitted spectrum biases the estimate by about this.
_MIN_RISK_REDUCTION = 0.03
_MIN_STANDARD_ERRORS = 2


def denoise_tile(tile: NoisyTile, model: ModelFile, perturbation: Array | float = 0.0) -> Array:
    """Denoise `tile` plus `perturbation`, with the noise level of `tile` itself."""
    return denoise(
        tile.pixels + perturbation,
        model=model,
        noise=estimate_noise(tile.pixels),
        preserve_intensity=tile.solver.preserves_intensity,
    )


def estimate_block_risks(tile: NoisyTile, model: ModelFile, seed: int) -> Array:
    """Return the squared error in blocks of `tile` over the noise variance, plus a constant.

    With a repeat of the scene, this is the distance to it (Lehtinen et al. 2018). Otherwise it is
    Stein's unbiased risk estimate for the fitted noise, by a random probe (Ramani et al. 2008).
    """
    scene = blur_image(tile.pixels, 2)
    if tile.repeat is not None:
        risks = np.square(denoise_tile(tile, model) - tile.repeat)
    else:
        probe = tile.noise.sample_noise(np.random.default_rng(seed), scene)
        above, below = (denoise_tile(tile, model, sign * _PROBE_STEP * probe) for sign in (1, -1))
        risks = np.square((above + below) / 2 - tile.pixels) + probe * (above - below) / _PROBE_STEP
    variance = tile.noise.variance * float(tile.noise.compute_variance_factors(scene).mean())
    return resize_image(risks.mean(axis=2) / variance, _BLOCKS_PER_SIDE).ravel()


def measure_risk_reduction(before: Sequence[Array], after: Sequence[Array]) -> float | None:
    """Return the mean reduction of the block risks, or None if it is not significant."""
    reductions = np.concatenate(before) - np.concatenate(after)
    mean, standard_error = reductions.mean(), reductions.std(ddof=1) / len(reductions) ** 0.5
    is_significant = mean > _MIN_RISK_REDUCTION + _MIN_STANDARD_ERRORS * standard_error
    return float(mean) if is_significant else None

"""Convert a noise profile to the units of an image of another bit depth."""

import math
from itertools import product

import numpy as np

from srf_studio.analysis.noise_profile import PlaneNoise

_DEEP_WHITE_LEVELS = (65535, 4095)


def convert_noise_units(
    noise: PlaneNoise, source_dtype: str | None, measured: PlaneNoise, dtype: np.dtype[np.generic]
) -> PlaneNoise:
    """Return `noise`, from an image of `source_dtype`, in the units of an image of `dtype`.

    A dtype may have several customary white levels, and version 1 profiles name no dtype. Among
    the possible gains, the best match to the image's `measured` noise and luminance is used.
    """
    if source_dtype == dtype.name and dtype.kind != "f":
        return noise
    source_levels = _list_white_levels(np.dtype(source_dtype or float))
    gains = [
        target / source for source, target in product(source_levels, _list_white_levels(dtype))
    ]
    pairs = [
        (noise.sigma, measured.sigma),
        (np.abs(noise.knots).mean(), np.abs(measured.knots).mean()),
    ]
    log_ratios = [math.log(target / source) for source, target in pairs if source and target]

    def compute_mismatch(gain: float) -> float:
        # Unit gain is preferred: a profile is often used because the measurement differs from it.
        mismatch = np.mean(np.abs(np.subtract(log_ratios or [0], math.log(gain))))
        return float(mismatch) - 2 * (gain == 1)

    return noise.rescale_intensity(min(gains, key=compute_mismatch))


def _list_white_levels(dtype: np.dtype[np.generic]) -> tuple[int, ...]:
    if dtype.kind == "f":
        return (1, 255, *_DEEP_WHITE_LEVELS)
    return (255,) if dtype.itemsize == 1 else _DEEP_WHITE_LEVELS

"""Quantiles by sorting, which NumPy vectorizes. `numpy.quantile` takes several times as long."""

import numpy as np
from numpy.typing import ArrayLike

from srf_studio.core.arrays import Array


def compute_quantiles(values: Array, fractions: ArrayLike) -> Array:
    """Return `numpy.quantile(values, fractions, axis=0)` in float64, for finite `values`."""
    ordered = np.sort(values, axis=0)
    positions = np.multiply(fractions, len(ordered) - 1)
    indices = positions.astype(int)
    lower = ordered[indices].astype(float)
    upper = ordered[np.minimum(indices + 1, len(ordered) - 1)]
    weights = np.reshape(positions - indices, positions.shape + (1,) * (ordered.ndim - 1))
    quantiles: Array = lower + weights * (upper - lower)
    return quantiles

"""Validation of model arrays, required because compiled kernels do not check bounds."""

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.fields.model_file import ModelError, ModelFile


def get_validated_array(
    file: ModelFile, name: str, shape: tuple[int, ...], low: float, high: float
) -> Array:
    """Return array `name` as float64; raise `ModelError` unless it fits `shape` and the range."""
    array = np.asarray(file.arrays.get(name))
    if not (
        array.dtype.kind in "uif"
        and array.shape == shape
        and np.all((low <= array) & (array <= high))
    ):
        raise ModelError(
            f"This {file.kind} model is damaged: array {name!r} must have shape {shape} "
            f"and real values from {low:g} to {high:g}."
        )
    return array.astype(np.float64)

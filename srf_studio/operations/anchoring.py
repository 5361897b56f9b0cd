"""Map the masks and points in an operation's parameters into the geometry of its input."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from srf_studio.core.arrays import Array
from srf_studio.core.masks import MaskLayer
from srf_studio.files.masks import check_size_matches
from srf_studio.operations.spec import ImageSpec


def align_mask(mask: MaskLayer, spec: ImageSpec) -> MaskLayer:
    """Return `mask` in the geometry of `spec`, whose size it must have unless it is anchored."""
    if mask.transform is None:
        check_size_matches("mask", mask.size, spec.size)
    return spec.map_mask(mask, spec)


def align_points(points: ArrayLike, transform: Sequence[float] | None, spec: ImageSpec) -> Array:
    """Map (N, 2) pixel centers (row, column) from the image of `transform` to that of `spec`."""
    if transform is None:
        return np.asarray(points, float)
    matrix = spec.transform @ np.linalg.pinv(np.reshape([*transform, 0, 0, 1], (3, 3)))
    mapped: Array = (np.fliplr(points) + 0.5) @ matrix[:2, :2].T + matrix[:2, 2] - 0.5
    return np.fliplr(mapped)

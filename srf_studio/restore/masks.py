"""Validation of caller-supplied masks."""

import numpy as np

from srf_studio.core.arrays import Mask
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import ImageLike, Picture
from srf_studio.files.masks import check_size_matches, extract_mask


def validate_mask(mask: ImageLike, picture: Picture) -> Mask:
    """Return `convert_to_mask(mask)`, which must have the size of `picture`."""
    bits = convert_to_mask(mask)
    check_size_matches("mask", bits.shape, picture.size)
    return bits


def convert_to_mask(mask: ImageLike) -> Mask:
    """Return `mask` as an (H, W) boolean array, True where non-zero. Booleans are not copied."""
    mask = extract_mask(mask) if isinstance(mask, Picture) else np.asarray(mask)
    if mask.dtype.kind not in "buif" or mask.ndim != 2 or mask.size == 0:
        raise InvalidInputError(
            f"mask must be a numeric (H, W) array; got {mask.shape} of {mask.dtype}."
        )
    return mask.astype(bool, copy=False)


def check_has_known_pixels(hole: Mask) -> None:
    # Testing the first row usually avoids a pass over the whole mask.
    if hole[0].all() and hole.all():
        raise InvalidInputError("The mask covers everything, so nothing is left to fill from.")

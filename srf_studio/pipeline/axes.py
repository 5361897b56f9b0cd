"""Convert between arrays with named axes in any order and pictures."""

from collections.abc import Callable

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import ImageLike, Picture

_AXIS_NAMES = "TZCYXS"


def wrap_image(image: ImageLike, axes: str | None) -> tuple[Picture, Callable[[Array], Array]]:
    """Return `image` as a Picture, and a function that gives its pixels the order of `axes`."""
    if isinstance(image, Picture) and axes not in (None, image.axes):
        raise InvalidInputError(f"axes is {axes!r}, but the Picture has the axes {image.axes!r}.")
    if axes is None or isinstance(image, Picture):
        return Picture.from_image(image), lambda pixels: pixels
    names, pixels = str(axes).upper(), np.asarray(image)
    if len(set(names)) != len(names) or not {"Y", "X"} <= set(names) <= set(_AXIS_NAMES):
        raise InvalidInputError(
            f"axes must be distinct letters from {_AXIS_NAMES}, including Y and X, not {axes!r}."
        )
    if len(names) != pixels.ndim or pixels.size == 0:
        raise InvalidInputError(f"axes {axes!r} do not match an image of shape {pixels.shape}.")
    ordered_names = "".join(sorted(names, key="YXS".find))
    order = [names.index(name) for name in ordered_names]
    pixels = pixels.transpose(order)
    first_frame = Picture.from_image(pixels[(0,) * ordered_names.index("Y")])
    picture = Picture(pixels, ordered_names, first_frame.samples)
    return picture, lambda pixels: np.ascontiguousarray(pixels.transpose(np.argsort(order)))

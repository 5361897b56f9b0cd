"""Record axes and sample types as text, for formats that store only an array of gray planes."""

import math
import re
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.picture import Picture, Sample
from srf_studio.files.codecs.acquisitions import to_native_array

_SAMPLES_BY_CODE: dict[str, Sample] = {
    "y": "grey",
    "r": "red",
    "g": "green",
    "b": "blue",
    "a": "alpha",
    "e": "extra",
}


class PlaneLayout(NamedTuple):
    """The axes other than Y and X. As text, for example, "T3 Z5 S3 rgb"."""

    sizes: dict[str, int]
    """The stack axes in order, then S if there is a sample axis."""
    samples: tuple[Sample, ...]

    @classmethod
    def from_picture(cls, picture: Picture) -> Self:
        sizes = {axis: picture.get_axis_size(axis) for axis in picture.axes if axis not in "YX"}
        return cls(sizes, picture.samples)

    @classmethod
    def parse_text(cls, text: object, plane_count: int) -> Self | None:
        """Return the layout in `text`, or None unless it describes `plane_count` planes."""
        match = re.fullmatch(r"((?:[A-RT-WZ]\d+ )*(?:S\d+ )?)([yrgbae]+)", str(text).strip())
        if not match:
            return None
        sizes = {field[0]: int(field[1:]) for field in match[1].split()}
        is_valid = math.prod(sizes.values()) == plane_count and sizes.get("S", 1) == len(match[2])
        return cls(sizes, tuple(_SAMPLES_BY_CODE[c] for c in match[2])) if is_valid else None

    def __str__(self) -> str:
        codes = {sample: code for code, sample in _SAMPLES_BY_CODE.items()}
        sizes = "".join(f"{axis}{size} " for axis, size in self.sizes.items())
        return sizes + "".join(codes[sample] for sample in self.samples)

    def rebuild_picture(self, picture: Picture, planes: Array) -> Picture:
        """Invert `get_planes`: return `picture` with `planes` in this layout."""
        pixels = planes.reshape(*self.sizes.values(), *planes.shape[-2:])
        axes = "".join(self.sizes).removesuffix("S") + "YX"
        if "S" in self.sizes:
            pixels, axes = np.moveaxis(pixels, -3, -1), axes + "S"
        pixels = to_native_array(pixels)
        return replace(picture, pixels=pixels, axes=axes, samples=self.samples)


def get_planes(picture: Picture) -> Array:
    """Return a view of the pixels with the sample axis, if any, before Y and X."""
    return np.moveaxis(picture.pixels, -1, -3) if "S" in picture.axes else picture.pixels


def apply_layout_text(picture: Picture, text: object) -> Picture:
    """Give a stack of gray planes the layout in `text`, if that is valid for it."""
    layout = PlaneLayout.parse_text(text, math.prod(picture.stack_shape))
    return layout.rebuild_picture(picture, picture.pixels) if layout else picture

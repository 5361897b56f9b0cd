"""Build calibrated Pictures from the arrays of the scientific formats' readers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from srf_studio.core import scratch
from srf_studio.core.arrays import Array
from srf_studio.core.metadata import CENTIMETER, Acquisition, Metadata
from srf_studio.core.picture import POSITION_AXIS, RGB, Picture, Sample
from srf_studio.files.codecs.vendor_metadata import drop_unknown_positions
from srf_studio.files.errors import UnusableFileError
from srf_studio.files.formats import check_pixel_count


def check_image_sizes(images: Iterable[tuple[Mapping[str, int], np.dtype[Any]]]) -> None:
    """Apply the pixel limit to images given as (axis sizes, dtype), before decoding them.

    Of a stack that `allocate_stack` keeps in a scratch file, only one plane counts.
    """
    pixel_count = 0
    for sizes, dtype in images:
        is_file_backed = math.prod(sizes.values()) * dtype.itemsize > scratch.MAX_IN_MEMORY_BYTES
        axes = set("YX") if is_file_backed else set(sizes) - {"S"}
        pixel_count += math.prod(sizes.get(axis, 1) for axis in axes)
    check_pixel_count(pixel_count)


def create_image(
    pixels: Array,
    axes: str,
    acquisition: Acquisition,
    pixel_size: Sequence[float | None] = (None, None),
    significant_bits: int | None = None,
) -> Picture:
    """Return a Picture without the axes of length 1, with P first and Y, X and S last.

    `pixel_size` is the width and height in micrometers. The axis S holds RGB or RGBA.
    """
    sizes = dict(zip(axes, pixels.shape, strict=True))
    sizes = {axis: size for axis, size in sizes.items() if size != 1 or axis in "YX"}
    sizes |= {axis: 1 for axis in "YX" if axis not in sizes}
    order = sorted(sizes, key=lambda axis: (axis != POSITION_AXIS, "YXS".find(axis)))
    pixels = pixels.reshape(tuple(sizes.values())).transpose([*map(list(sizes).index, order)])
    sample_count = sizes.get("S", 1)
    samples: tuple[Sample, ...] = ("grey",) * sample_count
    if sample_count in (3, 4):
        samples = (*RGB, "alpha")[:sample_count]
    times = acquisition.frame_times if len(acquisition.frame_times) == sizes.get("T") else ()
    mean_interval = (times[-1] - times[0]) / (len(times) - 1) if times else None
    acquisition = replace(
        acquisition,
        z_spacing=to_positive_float(acquisition.z_spacing),
        frame_interval=to_positive_float(acquisition.frame_interval or mean_interval),
        frame_times=times,
        position_names=acquisition.position_names if any(acquisition.position_names) else (),
        stage_positions=drop_unknown_positions(acquisition.stage_positions),
    )
    is_narrow = pixels.dtype == np.uint16 and significant_bits in range(9, 16)
    metadata = Metadata(
        acquisition=acquisition, significant_bits=significant_bits if is_narrow else None
    )
    picture = Picture(to_native_array(pixels), "".join(order), samples, metadata)
    return apply_pixel_size(picture, pixel_size)


def apply_pixel_size(picture: Picture, pixel_size: Sequence[float | None]) -> Picture:
    """Set the resolution from a width and height in micrometers, if both are valid."""
    width, height = map(to_positive_float, pixel_size)
    if not (width and height):
        return picture
    return picture.with_metadata(resolution=(1e4 / width, 1e4 / height), resolution_unit=CENTIMETER)


def combine_images(images: list[Picture]) -> Picture:
    """Stack the images that match the first on the axis P; the rest become its other pages."""
    if not images:
        raise UnusableFileError("it has no images")
    first = images[0]
    positions = [i for i in images if i is first or are_positions(first, i)]
    if len(positions) > 1:
        acquisitions = [image.metadata.acquisition or Acquisition() for image in positions]
        names = tuple("".join(acquisition.position_names) for acquisition in acquisitions)
        stage_positions = drop_unknown_positions(a.stage_position for a in acquisitions)
        pixels = scratch.allocate_stack((len(positions), *first.pixels.shape), first.pixels.dtype)
        np.stack([image.pixels for image in positions], out=pixels)
        first = replace(first, pixels=pixels, axes=POSITION_AXIS + first.axes).with_metadata(
            acquisition=replace(
                acquisitions[0], position_names=names, stage_positions=stage_positions
            )
        )
    return first.with_other_pages(
        [image.with_metadata(is_independent=True) for image in images if image not in positions]
    )


def are_positions(first: Picture, second: Picture) -> bool:
    """Return whether one set of axes, calibration and channels describes both images."""

    def get_key(image: Picture) -> object:
        acquisition = image.metadata.acquisition or Acquisition()
        # Stage software rounds differently for each position.
        lengths = [*(image.metadata.pixel_size or ()), acquisition.z_spacing or 0]
        return (
            (image.pixels.shape, image.pixels.dtype, image.axes, acquisition.channel_names),
            [f"{length:.4g}" for length in lengths],
            f"{acquisition.frame_interval or 0:.2g}",
        )

    return POSITION_AXIS not in first.axes and get_key(first) == get_key(second)


def to_native_array(pixels: Array) -> Array:
    """Return `pixels` as a writable, contiguous array in the machine's byte order."""
    if pixels.dtype.kind not in "buif":
        raise UnusableFileError(f"its samples are of the type {pixels.dtype}")
    dtype = np.uint8 if pixels.dtype == bool else pixels.dtype.newbyteorder("=")
    if pixels.dtype == dtype and pixels.flags.c_contiguous and pixels.flags.writeable:
        return np.asarray(pixels)
    native = scratch.allocate_like(pixels, pixels.shape, dtype)
    native[...] = pixels
    return native


def to_positive_float(value: Any, factor: float = 1) -> float | None:
    """Return `value` times `factor`, or None unless that is a finite number above 0."""
    try:
        number = float(value) * factor
    except (TypeError, ValueError):
        return None
    return number if 0 < number < math.inf else None

"""The conversions of an export: size, bit depth, color space, compression and metadata."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from PIL.ExifTags import IFD, Base

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import GAIN_MAP
from srf_studio.core.picture import RGB, Picture
from srf_studio.files.color_spaces import COLOR_SPACES, SRGB
from srf_studio.files.exif_directories import Exif
from srf_studio.files.levels import Levels, compute_export_levels, get_full_scale, rescale_to_dtype
from srf_studio.files.tiff_directories import Entry
from srf_studio.operations import FIXED_PIXELS
from srf_studio.operations.spec import ImageSpec
from srf_studio.pipeline.node import Node

_EXIF_SRGB, _EXIF_UNCALIBRATED = 1, 0xFFFF
_COLOR_SPACE_DEPENDENT_OPERATIONS = ("levels", FIXED_PIXELS)


class ExportOptions(NamedTuple):
    """Conversions of a finished image. None keeps the image's own value."""

    max_size: int | None = None
    """The maximum length of the longer side in pixels. An image is never enlarged."""
    bit_depth: int | None = None
    """8 or 16."""
    color_space: str | None = None
    """A key of `COLOR_SPACES`. It applies to RGB images only."""
    compression: str | None = None
    """A value of `Metadata.compression`, for TIFF."""
    keeps_metadata: bool = True
    """False removes EXIF, XMP, IPTC, text and vendor data; the profile, scale and steps stay."""


def convert_for_export(picture: Picture, options: ExportOptions) -> Picture:
    """Return `picture` with `options` applied, at the higher of the two bit depths."""
    if options.bit_depth == 16:
        picture = _convert_bit_depth(picture, 16)
    if options.max_size and options.max_size < max(picture.size):
        picture = _reduce_size(picture, options.max_size)
    if options.color_space and picture.samples[:3] == RGB:
        picture = _convert_color_space(picture, options.color_space)
    if options.bit_depth == 8:
        picture = _convert_bit_depth(picture, 8)
    if options.compression:
        picture = picture.with_metadata(compression=options.compression, predictor=True)
    if not options.keeps_metadata:
        attachments = tuple(a for a in picture.metadata.attachments if a.kind == GAIN_MAP)
        picture = picture.with_metadata(
            exif=b"",
            xmp=b"",
            iptc=b"",
            text={},
            page_text=(),
            source_headers=tuple(h for h in picture.metadata.source_headers if not h.is_annotation),
            # A gain map is declared in the XMP; without data, the writer reports its omission.
            attachments=tuple(replace(a, data=b"") for a in attachments),
        )
    return picture


def select_develop_color_space(nodes: Sequence[Node], options: ExportOptions) -> tuple[Node, ...]:
    """Return `nodes`, developing a RAW file directly into the export's color space.

    That keeps the colors outside the step's own gamut. It is skipped if a later step holds values
    of the step's own space.
    """
    operations = [node.operation for node in nodes if node.enabled]
    if not options.color_space or set(operations) & set(_COLOR_SPACE_DEPENDENT_OPERATIONS):
        return tuple(nodes)
    return tuple(
        node.with_changes(parameters=node.parameters.with_changes(color_space=options.color_space))
        if node.operation == "develop"
        else node
        for node in nodes
    )


def compute_export_size(size: tuple[int, int], max_size: int | None) -> tuple[int, int]:
    """Return the (height, width) of an image of `size` whose longer side is limited."""
    scale = min(max_size / max(size), 1) if max_size else 1
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _convert_bit_depth(picture: Picture, bit_depth: int) -> Picture:
    dtype = np.dtype(f"uint{bit_depth}")
    if picture.pixels.dtype == dtype:
        return picture
    pixels = rescale_to_dtype(picture.pixels, compute_export_levels(picture, bit_depth), dtype)
    if "alpha" in picture.samples:
        index = picture.samples.index("alpha")
        alpha_levels = Levels(0, get_full_scale(picture.pixels.dtype))
        pixels[..., index] = rescale_to_dtype(picture.pixels[..., index], alpha_levels, dtype)
    return picture.with_pixels(pixels).with_metadata(significant_bits=None, maximum=None)


def _reduce_size(picture: Picture, max_size: int) -> Picture:
    height, width = size = compute_export_size(picture.size, max_size)
    matrix = np.diag([width / picture.size[1], height / picture.size[0], 1])
    spec = ImageSpec.from_source(picture).with_geometry(matrix, size)
    result = spec.template.with_pixels(np.empty(spec.shape, spec.dtype))

    def resize_plane(plane: Array) -> Array:
        values = np.ascontiguousarray(plane, np.result_type(plane.dtype, np.float32))
        return cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA)

    for frame in picture.list_frames():
        alpha = picture.get_alpha(frame)
        weights = None if alpha is None else alpha.astype(np.float32).clip(1e-6)
        for index, sample in enumerate(picture.samples):
            plane = picture.get_frame(frame)[..., index]
            if weights is None or sample == "alpha":
                values = resize_plane(plane)
            else:  # The colors under transparent pixels must not bleed in.
                values = resize_plane(plane * weights) / resize_plane(weights)
            result.get_frame(frame)[..., index] = (
                values if spec.dtype.kind == "f" else np.rint(values)
            )
    return result


def _convert_color_space(picture: Picture, name: str) -> Picture:
    import imagecodecs

    metadata, dtype = picture.metadata, picture.pixels.dtype
    source_profile = metadata.icc or SRGB.create_icc_profile()
    target_profile = COLOR_SPACES[name].create_icc_profile()
    if source_profile == target_profile:
        return picture.with_metadata(icc=target_profile)
    if dtype.kind != "f" and dtype not in (np.uint8, np.uint16):
        raise InvalidInputError(f"A color space conversion needs a bit depth of 8 or 16: {dtype}.")
    result = picture.with_pixels(picture.pixels.copy())
    for frame in picture.list_frames():
        color = result.get_frame(frame)[..., :3]
        try:
            color[:] = imagecodecs.cms_transform(
                np.ascontiguousarray(color, np.float32 if dtype.kind == "f" else dtype),
                source_profile,
                target_profile,
                colorspace="rgb",
                outcolorspace="rgb",
                intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
            )
        except imagecodecs.CmsError as error:
            raise InvalidInputError(
                f"The image's ICC profile cannot be converted to {COLOR_SPACES[name].label}."
            ) from error
    exif = Exif.from_bytes(metadata.exif)
    exif.directories.pop(IFD.Interop, None)
    if Base.ColorSpace in exif.exif_ifd:
        code = _EXIF_SRGB if name == "srgb" else _EXIF_UNCALIBRATED
        exif.exif_ifd[Base.ColorSpace] = Entry.from_integer(code)
    return result.with_metadata(
        icc=target_profile, png_chunks={}, exif=exif.to_bytes(), jpeg_source=None
    )

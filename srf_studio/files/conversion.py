"""Lossy conversions required by an output format, and the messages that describe them.

Transparency is composited on white. Color codes, PNG gamma and chromaticities are kept as codes or
as an equivalent ICC profile, and GeoTIFF and electron microscope tags within EXIF. Depth maps and
the gain maps of HEIC, AVIF and JPEG XL are dropped, and so are a gain map and paths that a crop or
a rotation has invalidated.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import GAIN_MAP, Acquisition, StackHeader
from srf_studio.core.picture import CMYK, RGB, Picture, Sample
from srf_studio.files.color_codes import decode_to_linear
from srf_studio.files.display import convert_to_srgb
from srf_studio.files.errors import PathLike
from srf_studio.files.exif import (
    MAX_JPEG_EXIF_BYTES,
    TAGS_BY_TEXT_KEY,
    remove_maker_note,
    serialize_exif,
)
from srf_studio.files.formats import (
    AVIF,
    DNG,
    FITS,
    JPEG,
    MRC,
    OME_ZARR,
    OPENEXR,
    PNG,
    TIFF,
    Format,
    get_output_format,
)
from srf_studio.files.levels import Levels, compute_export_levels, get_full_scale, rescale_to_dtype

# Text that describes the encoding of the source file, such as ImageMagick's "date:create".
_TECHNICAL_TEXT_PREFIXES = ("date:", "png:", "jpeg:", "tiff:")
_OME_SUBSTITUTE_DTYPES = {"float16": "float32", "int64": "float64", "uint64": "float64"}

_Conversion = tuple[str, Callable[[Picture], Picture]]


class PlaneLossError(InvalidInputError):
    """The output format would drop planes. `Picture.only(frame)` selects a single frame."""


def describe_conversions(picture: Picture, path: PathLike) -> list[str]:
    """Return one message for each conversion or omission that saving to `path` would cause.

    Raise PlaneLossError if planes would be dropped, and InvalidInputError if the format is
    unknown or the image exceeds its maximum dimension.
    """
    format = get_output_format(path)
    message_prefix = f"Can't write {Path(path).name}: {format.name}"
    if max(picture.size) > format.max_dimension:
        raise InvalidInputError(
            f"{message_prefix} is limited to {format.max_dimension:,} pixels per side; use TIFF."
        )
    if format is DNG and not (picture.metadata.raw and picture.metadata.raw_rendering):
        raise InvalidInputError(
            f"{message_prefix} needs an image from a camera RAW file; use TIFF."
        )
    features = format.features
    holds_frames = "planes" in features or ("animation" in features and picture.metadata.durations)
    frame_count = 1 if holds_frames else len(picture.list_frames())
    channel_count = 1 if "channels" in features else max(picture.samples.count("grey"), 1)
    page_count = 0 if "pages" in features else len(picture.other_pages)
    if "planes" not in features:
        page_count += sum(len(page.list_frames()) - 1 for page in picture.other_pages)
    if (plane_count := frame_count * channel_count + page_count) > 1:
        noun = "images" if "planes" in features else "planes"
        raise PlaneLossError(
            f"{message_prefix} would keep only one of the {plane_count} {noun}; use TIFF."
        )
    pages = (picture, *picture.other_pages)
    return list(
        dict.fromkeys(text for page in pages for text, _ in _iter_conversions(page, format))
    )


def convert_for_format(picture: Picture, format: Format) -> Picture:
    pages = tuple(convert_for_format(page, format) for page in picture.other_pages)
    for _, convert in list(_iter_conversions(picture, format)):
        picture = convert(picture)
    return replace(picture, other_pages=pages)


def select_avif_depth(picture: Picture) -> int:
    """Return the bit depth for samples wider than 8 bits. Few decoders support 12 bits."""
    if len(picture.list_frames()) > 1 or "ink" in picture.samples:
        return 8
    return 12 if picture.metadata.maximum == 4095 else 10


def _iter_conversions(picture: Picture, format: Format) -> Iterator[_Conversion]:
    dtype, bits = picture.pixels.dtype, format.max_bit_depth
    message_prefix = f"{format.name} can't hold"
    if "extra" in picture.samples and "channels" not in format.features:
        yield (
            f"{message_prefix} the extra channel, which is left out.",
            partial(_drop_sample, name="extra"),
        )
    is_source_depth = False
    if format is AVIF and dtype != np.uint8:
        bits = select_avif_depth(picture)
        is_source_depth = dtype == np.uint16 and picture.metadata.maximum == 2**bits - 1
    if not (format.dtypes or format.holds_dtype(dtype.name) or is_source_depth):
        levels = compute_export_levels(picture, bits)
        kind = {"u": "", "i": " signed", "f": " floating-point"}[dtype.kind]
        yield (
            f"{message_prefix} {dtype.itemsize * 8}-bit{kind} values, so {levels.black:g} to"
            f" {levels.white:g} is scaled to {bits} bits.",
            partial(_convert_bit_depth, levels=levels, bits=bits),
        )
    if picture.samples[:4] == CMYK and "ink" not in format.features:
        yield (
            f"{message_prefix} CMYK, so the colors are converted to 8-bit sRGB.",
            _convert_cmyk_to_srgb,
        )
    if _needs_linearization(picture, format):
        yield (
            f"{format.name} holds linear light, so the colors are converted to it, from 0 to 1.",
            _convert_to_linear_light,
        )
    # An OpenEXR header restores the type of each channel.
    elif format.dtypes and not (format.holds_dtype(dtype.name) or _has_exr_header(picture, format)):
        target = next((name for name in format.dtypes if np.can_cast(dtype, name)), "float32")
        yield (
            f"{message_prefix} {dtype.name} values, so they are stored as {target}.",
            partial(_cast_pixels, dtype=target),
        )
    stack = picture.metadata.stack
    is_ome = format is TIFF and (stack.kind == "ome" if stack else picture.metadata.acquisition)
    if is_ome and (ome_dtype := _OME_SUBSTITUTE_DTYPES.get(dtype.name)):
        yield (
            f"OME-TIFF can't hold {dtype.name} values, so they are stored as {ome_dtype}.",
            partial(_cast_pixels, dtype=ome_dtype),
        )
    if "alpha" in picture.samples and "alpha" not in format.features:
        yield (
            f"{message_prefix} transparency, so the image is composited on white.",
            _composite_on_white,
        )
    for message, changes in _iter_metadata_omissions(picture, format):
        yield message, partial(Picture.with_metadata, **changes)


def _iter_metadata_omissions(
    picture: Picture, format: Format
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a message and the `Metadata` changes for each kind of data that is not saved."""
    metadata = picture.metadata
    is_reframed = _is_reframed(picture)
    attachments = tuple(
        attachment
        for attachment in metadata.attachments
        if format is JPEG and attachment.data and not (is_reframed and attachment.kind == GAIN_MAP)
    )
    omitted_kinds = [a.kind for a in metadata.attachments if a not in attachments]
    for kind in dict.fromkeys(omitted_kinds):
        message = f"The {kind} can't be carried to this {format.name} file, and is left out."
        yield message, {"attachments": attachments}
    if metadata.paths and is_reframed:
        yield (
            "The clipping path no longer fits the cropped or rotated image, and is left out.",
            {"paths": b""},
        )
    holds_resources, holds_metadata = (
        format in (JPEG, PNG, TIFF, DNG),
        "metadata" in format.features,
    )
    text_keys = [
        key
        for key in metadata.text
        if not key.startswith(_TECHNICAL_TEXT_PREFIXES)
        and not (holds_metadata and key in (*TAGS_BY_TEXT_KEY, "Comment"))
    ]
    holds_profile = _has_exr_header(picture, format) or _needs_linearization(picture, format)
    is_omitted_by_name = {
        "the color profile and other metadata": not holds_metadata
        and ((metadata.icc and not holds_profile) or metadata.exif or metadata.xmp),
        "the clipping path": metadata.paths and not (holds_resources or is_reframed),
        "the IPTC data": metadata.iptc and not holds_resources,
        f"the PNG text ({', '.join(text_keys)})": text_keys and format is not PNG,
        "the microscope's metadata": _loses_microscope_metadata(picture, format),
        **{
            f"the {h.format} header": (
                format not in (TIFF, OME_ZARR) if h.is_annotation else h.format != format.name
            )
            for h in metadata.source_headers
        },
    }
    stack, acquisition = metadata.stack, metadata.acquisition
    if format is TIFF and stack and _is_stack_header_reduced(picture, stack):
        yield "The stack's header does not fit one plane, so only the calibration is kept.", {}
    # In OME-Zarr they are the origin of the pixel grid.
    if format is OME_ZARR and is_reframed and acquisition and acquisition.stage_positions:
        yield (
            "The stage coordinates no longer fit the cropped or rotated image, and are left out.",
            {"acquisition": replace(acquisition, stage_positions=())},
        )
    if (header := metadata.get_source_header(format.name)) and not picture.matches_header(header):
        yield (
            f"The {format.name} header's coordinates no longer fit the image, and are left out.",
            {},
        )
    for name, is_omitted in is_omitted_by_name.items():
        if is_omitted:
            yield f"{format.name} can't hold {name}, so that is left out.", {}
    if format is JPEG and len(serialize_exif(picture, JPEG)) > MAX_JPEG_EXIF_BYTES:
        exif = remove_maker_note(metadata.exif)
        if len(serialize_exif(picture.with_metadata(exif=exif), JPEG)) <= MAX_JPEG_EXIF_BYTES:
            yield "JPEG can't hold so large a maker note, so it is left out.", {"exif": exif}
        else:
            changes = {"exif": b"", "text": {}, "page_text": ()}
            yield "JPEG can't hold so much EXIF data, so it is left out.", changes


def _is_stack_header_reduced(picture: Picture, header: StackHeader) -> bool:
    has_details = header.description if header.kind == "ome" else header.imagej_blocks
    return bool(has_details) and len(header.shape) > picture.pixels.ndim


def _loses_microscope_metadata(picture: Picture, format: Format) -> bool:
    header, acquisition = picture.metadata.stack, picture.metadata.acquisition
    if format is TIFF or (header and header.kind != "shaped"):
        return format is not TIFF
    if acquisition and format in (FITS, MRC):  # They hold the voxel size.
        return replace(acquisition, z_spacing=None) != Acquisition()
    return acquisition is not None and format is not OME_ZARR


def _has_exr_header(picture: Picture, format: Format) -> bool:
    return format is OPENEXR and picture.metadata.get_source_header(format.name) is not None


def _needs_linearization(picture: Picture, format: Format) -> bool:
    """Return whether `picture` is an encoded photo, rather than measurements, saved as OpenEXR."""
    is_photo = picture.metadata.icc or not {"red", "ink"}.isdisjoint(picture.samples)
    is_encoded = is_photo and picture.pixels.dtype.kind == "u" and not picture.metadata.acquisition
    return format is OPENEXR and bool(is_encoded)


def _convert_to_linear_light(picture: Picture) -> Picture:
    pixels = picture.pixels / np.float32(get_full_scale(picture.pixels.dtype))
    linear = picture.with_pixels(pixels.astype(np.float32, copy=False))
    for plane in linear.list_planes((0,) * len(picture.stack_shape)):
        color = linear.get_plane(plane)
        color[:] = decode_to_linear(color, picture.metadata.icc)
    return linear


def _cast_pixels(picture: Picture, dtype: str) -> Picture:
    """Cast the values without scaling them, except that opaque alpha stays opaque."""
    converted = picture.with_pixels(picture.pixels.astype(dtype))
    if "alpha" in picture.samples:
        index = picture.samples.index("alpha")
        gain = get_full_scale(dtype) / get_full_scale(picture.pixels.dtype)
        converted.pixels[..., index] = picture.pixels[..., index] * gain
    return converted


def _is_reframed(picture: Picture) -> bool:
    """Return whether relative coordinates in the source no longer apply to `picture`."""
    if source := picture.metadata.jpeg_source:
        height_ratio, width_ratio = np.divide(picture.size, source.size)
        if abs(height_ratio / width_ratio - 1) > 0.01:
            return True
    return picture.metadata.is_cropped_or_rotated


def _with_samples(picture: Picture, pixels: Array, samples: tuple[Sample, ...]) -> Picture:
    return replace(picture, pixels=pixels, samples=samples)


def _drop_sample(picture: Picture, name: Sample) -> Picture:
    retained_indices = [index for index, sample in enumerate(picture.samples) if sample != name]
    samples = tuple(picture.samples[index] for index in retained_indices)
    return _with_samples(picture, picture.pixels[..., retained_indices], samples)


def _convert_bit_depth(picture: Picture, levels: Levels, bits: int) -> Picture:
    pixels = rescale_to_dtype(picture.pixels, levels, np.uint8 if bits == 8 else np.uint16)
    if "alpha" in picture.samples:
        index = picture.samples.index("alpha")
        alpha_levels = Levels(0, get_full_scale(picture.pixels.dtype))
        pixels[..., index] = rescale_to_dtype(
            picture.pixels[..., index], alpha_levels, pixels.dtype
        )
    return picture.with_pixels(pixels)


def _convert_cmyk_to_srgb(picture: Picture) -> Picture:
    levels = Levels(0, get_full_scale(picture.pixels.dtype))
    color = convert_to_srgb(picture.pixels[..., :4], levels, picture.metadata.icc)
    pixels = np.dstack([color, rescale_to_dtype(picture.pixels[..., 4:], levels, np.uint8)])
    return _with_samples(picture, pixels, (*RGB, *picture.samples[4:])).with_metadata(icc=b"")


def _composite_on_white(picture: Picture) -> Picture:
    alpha = picture.pixels[..., picture.samples.index("alpha"), None]
    composited = _drop_sample(picture, "alpha")
    max_value = get_full_scale(alpha.dtype)
    white = 0 if "ink" in picture.samples else max_value
    for row, opacity in zip(composited.pixels, alpha, strict=True):
        row[:] = np.rint(white + (row - white) * (opacity / max_value))
    return composited

"""Writing TIFF through tifffile.

The source's compression is kept, except that a lossy or 1-bit one becomes Deflate.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any, Literal

import numpy as np
import tifffile
from PIL.ExifTags import IFD, Base
from tifffile import EXTRASAMPLE

from srf_studio.core.arrays import Array
from srf_studio.core.metadata import NO_UNIT, StackHeader
from srf_studio.core.picture import CMYK, RGB, Picture
from srf_studio.files.codecs.tiff_color import scale_by_alpha
from srf_studio.files.codecs.tiff_exif import embed_exif
from srf_studio.files.codecs.tiff_stacks import add_stack_header, get_valid_stack_header
from srf_studio.files.codecs.tiff_tags import PAGE_TEXT_TAGS
from srf_studio.files.exif import GDAL_NODATA_TAG
from srf_studio.files.exif_directories import Exif
from srf_studio.files.formats import EncodingOptions
from srf_studio.files.tiff_directories import Entry

_BIG_TIFF_BYTES = 2**32 - 2**26
_MAX_COMPRESSION_GROWTH = 1.5


def encode_image(file: IO[bytes], picture: Picture, _: EncodingOptions) -> None:
    pages = [_squeeze_sample_axis(page) for page in (picture, *picture.other_pages)]
    header = get_valid_stack_header(pages[0])
    max_byte_count = sum(page.pixels.nbytes for page in pages) * (
        1 if picture.metadata.compression == "none" else _MAX_COMPRESSION_GROWTH
    )
    with (
        tifffile.TiffWriter(
            tifffile.FileHandle(file, "wb", name="picture.tif"),
            bigtiff=max_byte_count > _BIG_TIFF_BYTES,
            byteorder=_select_byte_order(picture, header),
        ) as tiff,
        embed_exif(tiff, dict(_iter_page_exif(pages))),
    ):
        for page in pages:
            _write_page(tiff, page, pages, header)


def _select_byte_order(picture: Picture, header: StackHeader | None) -> Literal["<", ">"]:
    """Use the source's byte order where opaque data depends on it."""
    if header and header.kind != "shaped":
        return header.byte_order
    exif = Exif.from_bytes(picture.metadata.exif)
    return ">" if IFD.MakerNote in exif.exif_ifd and exif.byte_order == ">" else "<"


def _iter_page_exif(pages: list[Picture]) -> Iterator[tuple[int, bytes]]:
    """Yield the index and the EXIF data, including its own text tags, of each IFD that has any."""
    first_index = 0
    for page in pages:
        frame_count = len(page.list_frames())
        for index, text in enumerate(page.metadata.page_text[:frame_count] or ({},)):
            exif = Exif.from_bytes(b"" if index else page.metadata.exif)
            for name in PAGE_TEXT_TAGS if page.metadata.page_text else ():
                exif.primary_ifd.pop(Base[name], None)
                if name in text:
                    exif.primary_ifd[Base[name]] = Entry.from_text(_update_shape(text[name], page))
            if data := exif.to_bytes():
                yield first_index + index, data
        first_index += frame_count


def _update_shape(description: str, picture: Picture) -> str:
    """Update the shape in tifffile's JSON `description` of a single page."""
    shape = picture.pixels.shape[len(picture.stack_shape) :]
    return re.sub(r'^{"shape": \[[\d, ]*\]', f'{{"shape": {list(shape)}', description)


def _squeeze_sample_axis(picture: Picture) -> Picture:
    if picture.axes.endswith("S") and len(picture.samples) == 1:
        return replace(picture, pixels=picture.pixels[..., 0], axes=picture.axes[:-1])
    return picture


def _write_page(
    tiff: tifffile.TiffWriter, page: Picture, pages: list[Picture], header: StackHeader | None
) -> None:
    options, shape, axes = _get_write_options(page), page.pixels.shape, page.axes
    has_microscope_header = header is not None and header.kind != "shaped"
    is_planar = page.metadata.planar and "S" in axes and not has_microscope_header
    if is_planar:
        shape, axes = (*shape[:-3], shape[-1], *page.size), axes[:-3] + "SYX"
        options["planarconfig"] = "separate"
    if header and has_microscope_header:
        if page is pages[0]:
            add_stack_header(options, header, pages)
    elif not pages[0].metadata.page_text and (
        header or any(other.stack_shape or "grey" in other.samples[1:] for other in pages)
    ):
        fields = json.loads(header.description) if header and page is pages[0] else {}
        fields = {k: v for k, v in fields.items() if k not in ("shape", "truncated")}
        options["metadata"] = {**fields, "axes": axes}
    dtype = page.pixels.dtype.newbyteorder(tiff.tiff.byteorder)
    planes = _iter_stored_planes(page, is_planar)
    if page.metadata.compression == "none":
        tiff.write(_iter_strips(planes, page, dtype), shape=shape, dtype=dtype, **options)
    else:
        arrays = (np.ascontiguousarray(plane, dtype) for plane in planes)
        tiff.write(arrays, shape=shape, dtype=dtype, **options)


def _get_write_options(picture: Picture) -> dict[str, Any]:
    metadata, samples = picture.metadata, picture.samples
    photometric, color_count = "minisblack", 1
    if samples[:3] == RGB:
        photometric, color_count = "rgb", 3
    elif samples[:4] == CMYK:
        photometric, color_count = "separated", 4
    alpha = EXTRASAMPLE.ASSOCALPHA if metadata.premultiplied else EXTRASAMPLE.UNASSALPHA
    extras = [
        alpha if name == "alpha" else EXTRASAMPLE.UNSPECIFIED for name in samples[color_count:]
    ]
    tags: list[tuple[int, int, bytes]] = [
        (Base.XMLPacket, 1, metadata.xmp),
        (Base.IPTCNAA, 7, metadata.iptc),
        (Base.ImageResources, 1, metadata.paths),
    ]
    if metadata.infrared:
        tags.append((Base.PageName, 2, b"Infrared"))
    if metadata.nodata is not None:
        tags.append((GDAL_NODATA_TAG, 2, f"{metadata.nodata:.17g}".encode()))
    extra_tags: list[tuple[Any, ...]] = [
        (code, type, len(data), data, True) for code, type, data in tags if data
    ]
    if metadata.significant_bits and len(samples) == 1 and picture.pixels.dtype == np.uint16:
        max_value = 2 ** min(metadata.significant_bits, 16) - 1
        if picture.pixels.max() <= max_value:
            extra_tags.append((Base.MaxSampleValue, 3, 1, max_value, True))
    is_predictable = (
        metadata.compression not in ("none", "packbits") and picture.pixels.itemsize <= 4
    )
    return {
        "compression": {"none": None, "deflate": "zlib"}.get(
            metadata.compression, metadata.compression
        ),
        "predictor": metadata.predictor and is_predictable,
        "photometric": photometric,
        "planarconfig": "contig" if len(samples) > 1 else None,
        "extrasamples": extras or None,
        "resolution": metadata.resolution,
        "resolutionunit": metadata.resolution_unit if metadata.resolution else NO_UNIT,
        "iccprofile": metadata.icc or None,
        "rowsperstrip": _get_rows_per_strip(picture),
        "software": False,
        "metadata": None,
        "extratags": extra_tags,
    }


def _iter_stored_planes(picture: Picture, is_planar: bool) -> Iterator[Array]:
    """Yield the pixels of each IFD with the axes (separate samples, Y, X, interleaved samples)."""
    if picture.metadata.premultiplied and "alpha" in picture.samples:
        picture = picture.with_pixels(picture.pixels.copy())
        scale_by_alpha(picture, 1)
    for frame in map(picture.get_frame, picture.list_frames()):
        yield frame[None].swapaxes(0, 3) if is_planar else frame[None]


def _iter_strips(pages: Iterator[Array], picture: Picture, dtype: np.dtype[Any]) -> Iterator[bytes]:
    """Yield strips as bytes, because NumPy's file output omits the errno on a full disk."""
    rows_per_strip = _get_rows_per_strip(picture)
    for plane in (plane for page in pages for plane in page):
        for top in range(0, len(plane), rows_per_strip):
            yield plane[top : top + rows_per_strip].astype(dtype, copy=False).tobytes()


def _get_rows_per_strip(picture: Picture) -> int:
    return max(1, 2**20 // (picture.size[1] * len(picture.samples) * picture.pixels.itemsize))

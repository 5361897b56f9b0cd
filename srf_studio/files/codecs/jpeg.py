"""JPEG: pixels through Pillow, except after a masked edit, which copies the source's blocks."""

import io
import struct
from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import JpegImagePlugin

from srf_studio.core.arrays import Array, Mask
from srf_studio.core.metadata import GAIN_MAP, JpegSource, Metadata
from srf_studio.core.picture import Picture
from srf_studio.files import xmp
from srf_studio.files.codecs import jpeg_segments as markers
from srf_studio.files.codecs import pillow
from srf_studio.files.codecs.jpeg_attachments import (
    SECOND_IMAGE,
    extract_attachments,
    join_attachments,
    update_attached_image,
)
from srf_studio.files.codecs.jpeg_segments import (
    MAX_PAYLOAD_BYTES,
    Segment,
    iter_payloads,
    join_segments,
    parse_segments,
)
from srf_studio.files.codecs.photoshop import build_resources, extract_iptc, extract_paths
from srf_studio.files.exif import MAX_JFIF_DPI, get_orientation, restore_orientation
from srf_studio.files.formats import EncodingOptions, check_pixel_count

_PHOTOSHOP_SIGNATURE = b"Photoshop 3.0\0"
_EXTENDED_XMP_SIGNATURE = b"http://ns.adobe.com/xmp/extension/\0"
_EXTENDED_XMP_HEADER_BYTES = 40
_HUFFMAN_FRAME_MARKERS = (markers.SOF0, markers.SOF1, markers.SOF2)
_HOLE_OPERATIONS = ("inpaint", "remove_defects")
_MIN_HOLE_DIFFERENCE = 24
"""The change, in 8-bit levels, that distinguishes a filled hole from noise reduction."""


def decode_image(file: IO[bytes]) -> Picture:
    data = file.read()
    try:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    except SyntaxError as error:
        if "-bit layers" in str(error):
            raise NotImplementedError("more than 8 bits a sample") from error
        raise
    check_pixel_count(image.width * image.height)
    if max(image.info.get("jfif_density", (0,))) <= 1:  # Pillow's dpi is then a guess from EXIF.
        image.info.pop("dpi", None)
    picture = pillow.create_picture(
        pillow.extract_pixels(image), image.info, is_cmyk=image.mode == "CMYK"
    )
    segments, end = parse_segments(data)
    resources = b"".join(iter_payloads(segments, markers.APP13, _PHOTOSHOP_SIGNATURE))
    # Sorting orders the parts by their offset, which follows the digest and the total length.
    extension_parts = sorted(iter_payloads(segments, markers.APP1, _EXTENDED_XMP_SIGNATURE))
    extension = b"".join(part[_EXTENDED_XMP_HEADER_BYTES:] for part in extension_parts)
    packet = xmp.merge_extension(picture.metadata.xmp, extension)
    comment = image.info.get("comment", b"").decode(errors="replace")
    source = join_segments([segment for segment in segments if not segment.is_metadata])
    attachments = tuple(extract_attachments(data, segments, end, packet))
    if any(attachment.kind == SECOND_IMAGE for attachment in attachments):
        picture = picture.with_note("It embeds a second image, kept unchanged when saved as JPEG.")
    return picture.with_metadata(
        xmp=packet,
        iptc=extract_iptc(resources),
        paths=extract_paths(resources),
        text={"Comment": comment} if comment else {},
        attachments=attachments,
        jpeg_source=JpegSource(source, picture.size, get_orientation(image.info.get("exif", b""))),
    )


def encode_image(file: IO[bytes], picture: Picture, encoding: EncodingOptions) -> None:
    picture = picture.only(picture.list_frames()[0])
    source = picture.metadata.jpeg_source
    orientation, hole, body = source.orientation if source else 1, None, None
    operations = {entry["job"] for entry in picture.metadata.parse_history()}
    is_local = may_reuse_source(picture)
    fills_gain_map = any(a.kind == GAIN_MAP for a in picture.metadata.attachments) and bool(
        operations.intersection(_HOLE_OPERATIONS)
    )
    may_copy_blocks = is_local and encoding == EncodingOptions()
    if source and source.size == picture.size and (may_copy_blocks or fills_gain_map):
        # The blocks align with the stored orientation only, so the result keeps that.
        stored = restore_orientation(picture, orientation)
        is_changed = _find_changes(
            stored.get_frame(), source, 0 if is_local else _MIN_HOLE_DIFFERENCE
        )
        hole = is_changed if fills_gain_map else None
        if (
            may_copy_blocks
            and is_changed is not None
            and (operations or 0 < is_changed.mean() < 0.5)
        ):
            body = _copy_unchanged_blocks(stored.get_frame(), source, is_changed)
        if body:
            picture, orientation = stored, 1
    attachments = [
        update_attached_image(a, orientation, hole) for a in picture.metadata.attachments
    ]
    gain_map_length = next((len(a.data) for a in attachments if a.kind == GAIN_MAP), 0)
    packet, extension = xmp.split_for_jpeg(picture.metadata.xmp, gain_map_length)
    picture = picture.with_metadata(xmp=packet)
    segments = _encode_segments(
        picture.with_pixels(picture.pixels[:1, :1]) if body else picture, encoding
    )
    header = [segment for segment in segments if segment.is_metadata]
    if body and b"\0" in (p[6:7] for p in iter_payloads(body, markers.APP14, b"Adobe")):
        header = [s for s in header if s.marker != markers.APP0]  # JFIF would imply YCbCr.
    header += _iter_extra_segments(picture.metadata, extension)
    body = body or [segment for segment in segments if not segment.is_metadata]
    file.write(join_attachments(header, body, attachments))


def may_reuse_source(picture: Picture) -> bool:
    """Return whether `picture` is a JPEG that no operation has changed outside a mask."""
    source = picture.metadata.jpeg_source
    return (source is not None and source.size == picture.size) and all(
        entry["job"] in _HOLE_OPERATIONS or entry.get("masked")
        for entry in picture.metadata.parse_history()
    )


def _find_changes(pixels: Array, source: JpegSource, tolerance: int) -> Mask | None:
    """Return where `pixels` differ from `source` by over `tolerance`; None if the shapes differ."""
    original = pillow.extract_pixels(JpegImagePlugin.JpegImageFile(io.BytesIO(source.data)))
    if original.size != pixels.size:
        return None
    original = original.reshape(pixels.shape)
    difference = np.maximum(pixels, original)
    difference -= np.minimum(pixels, original, out=original)
    is_changed = np.zeros(pixels.shape[:2], bool)
    for sample in np.moveaxis(difference, 2, 0):
        is_changed |= sample > tolerance
    return is_changed


def _copy_unchanged_blocks(
    pixels: Array, source: JpegSource, is_changed: Mask
) -> list[Segment] | None:
    """Return the image segments, or None for an arithmetic-coded or lossless `source`."""
    segments = parse_segments(source.data)[0]
    if not is_changed.any():
        return segments
    if not any(segment.marker in _HUFFMAN_FRAME_MARKERS for segment in segments):
        return None
    from srf_studio.files.codecs.jpeg_blocks import replace_blocks  # It imports Numba.

    return replace_blocks(segments, pixels, is_changed)


def _encode_segments(picture: Picture, encoding: EncodingOptions) -> list[Segment]:
    if max(picture.metadata.dpi or (0,)) > MAX_JFIF_DPI:  # EXIF holds it.
        picture = picture.with_metadata(resolution=None)
    encoded = pillow.encode_frames(
        picture,
        "JPEG",
        quality=encoding.quality or pillow.DEFAULT_QUALITY,
        subsampling="4:2:0" if encoding.subsampling else "4:4:4",
        comment=picture.metadata.text.get("Comment", "").encode()[:MAX_PAYLOAD_BYTES],
    )
    return parse_segments(bytes(encoded))[0]


def _iter_extra_segments(metadata: Metadata, xmp_extension: bytes) -> Iterator[Segment]:
    """Yield the segments that Pillow does not write: extended XMP and Photoshop resources."""
    prefix = _EXTENDED_XMP_SIGNATURE + xmp.compute_extension_id(xmp_extension).encode()
    for start in range(0, len(xmp_extension), MAX_PAYLOAD_BYTES):
        position = struct.pack(">LL", len(xmp_extension), start)
        yield Segment(markers.APP1, prefix + position + xmp_extension[start:][:MAX_PAYLOAD_BYTES])
    resources = build_resources(metadata)
    for start in range(0, len(resources), MAX_PAYLOAD_BYTES):
        yield Segment(markers.APP13, _PHOTOSHOP_SIGNATURE + resources[start:][:MAX_PAYLOAD_BYTES])

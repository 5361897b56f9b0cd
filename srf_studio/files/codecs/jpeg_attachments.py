"""What follows a JPEG's primary image: Multi-Picture Format (MPF) images, and a motion video."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from PIL import Image

from srf_studio.core.arrays import Mask
from srf_studio.core.metadata import GAIN_MAP, MOTION_VIDEO, Attachment
from srf_studio.files.codecs.jpeg_segments import (
    APP1,
    APP2,
    APP13,
    COMMENT,
    END_OF_IMAGE,
    MAX_PAYLOAD_BYTES,
    Segment,
    iter_payloads,
    join_segments,
    parse_segments,
)
from srf_studio.files.codecs.pillow import DEFAULT_QUALITY
from srf_studio.files.exif import orient_pixels
from srf_studio.files.exif_directories import Exif
from srf_studio.files.location import filter_xml
from srf_studio.files.tiff_directories import LONG, UNDEFINED, DirectoryBuffer, Layout, Record

SECOND_IMAGE = "second image"
_XMP_SIGNATURE = b"http://ns.adobe.com/xap/1.0/\0"
_MPF_SIGNATURE = b"MPF\0"
_ISO_GAIN_MAP_SIGNATURE = b"urn:iso:std:iso:ts:21496:-1\0"
_GAIN_MAP_SIGNATURES = (b"hdrgm:", b"HDRGainMap", _ISO_GAIN_MAP_SIGNATURE)
_DEPTH_MAP_SIGNATURES = (b"GDepth:", b'Semantic="Depth"', b"dd/1.0/depthmap")
_MP_VERSION, _MP_IMAGE_COUNT, _MP_ENTRIES = 0xB000, 0xB001, 0xB002
_PRIMARY_ATTRIBUTES, _THUMBNAIL_CLASS = 0x030000, 1
_MP_TABLE_OFFSET = 50


def extract_attachments(
    data: bytes, segments: list[Segment], end: int, xmp: bytes
) -> Iterator[Attachment]:
    """Yield the attachments of the file `data`, whose primary image has `segments` up to `end`."""
    expects_gain_map = b"hdrgm:" in xmp
    for attributes, start, length in _list_secondary_images(segments):
        image_segments, image_length = parse_segments(data[start : start + length])
        end = max(end, start + image_length)
        if attributes >> 16 & 0xFF == _THUMBNAIL_CLASS:  # It would show the unedited image.
            continue
        header = b"".join(segment.content for segment in image_segments if segment.is_metadata)
        is_gain_map = expects_gain_map or any(key in header for key in _GAIN_MAP_SIGNATURES)
        expects_gain_map = False
        image = join_segments(list(_remove_repeated_metadata(image_segments)))
        is_complete = data[start : start + image_length].endswith(END_OF_IMAGE)
        attachment = Attachment(SECOND_IMAGE, image if is_complete else b"", attributes)
        if is_gain_map:
            versions = iter_payloads(segments, APP2, _ISO_GAIN_MAP_SIGNATURE)
            declaration = next((_ISO_GAIN_MAP_SIGNATURE + version for version in versions), b"")
            attachment = replace(attachment, kind=GAIN_MAP, declaration=declaration)
        yield attachment
    if any(signature in xmp for signature in _DEPTH_MAP_SIGNATURES):
        yield Attachment("depth map")
    if data.find(b"ftyp", end) >= 0:  # Readers locate it from the end of the file.
        yield Attachment(MOTION_VIDEO, data[end:])


def update_attached_image(
    attachment: Attachment, orientation: int, hole: Mask | None
) -> Attachment:
    """Apply the primary image's `orientation`, and fill a gain map where `hole` was inpainted.

    `hole` has the stored orientation.
    """
    hole = hole if attachment.kind == GAIN_MAP else None
    if attachment.kind == MOTION_VIDEO or (orientation == 1 and hole is None):
        return attachment
    pixels = np.asarray(Image.open(io.BytesIO(attachment.data), formats=["JPEG"]))
    if hole is not None:  # Otherwise a removed object would reappear on an HDR display.
        import cv2

        coverage = cv2.resize(
            hole * np.uint8(255), pixels.shape[1::-1], interpolation=cv2.INTER_AREA
        )
        mask = cv2.morphologyEx(coverage, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
        pixels = cv2.inpaint(pixels, cv2.dilate(mask, np.ones((3, 3), np.uint8)), 3, cv2.INPAINT_NS)
    encoded = io.BytesIO()
    image = Image.fromarray(orient_pixels(pixels, orientation))
    image.save(encoded, "JPEG", quality=DEFAULT_QUALITY, subsampling="4:4:4")
    metadata = [segment for segment in parse_segments(attachment.data)[0] if segment.is_metadata]
    body = [segment for segment in parse_segments(encoded.getvalue())[0] if not segment.is_metadata]
    return replace(attachment, data=join_segments(metadata + body))


def join_attachments(
    header: list[Segment], body: list[Segment], attachments: list[Attachment]
) -> bytes:
    """Return the file with the metadata segments `header`, the image `body` and `attachments`."""
    images = [attachment for attachment in attachments if attachment.kind != MOTION_VIDEO]
    if images:
        header = [
            *header,
            *(Segment(APP2, image.declaration) for image in images if image.declaration),
        ]
        index_length = len(_create_index(images, 0, 0).to_bytes())
        primary_length = len(join_segments(header + body)) + index_length
        # Offsets count from the index's TIFF header, behind its marker, length and signature.
        origin = len(join_segments(header)) - len(END_OF_IMAGE) + 4 + len(_MPF_SIGNATURE)
        header.append(_create_index(images, primary_length, origin))
    return b"".join(
        [join_segments(header + body), *(attachment.data for attachment in attachments)]
    )


def _remove_repeated_metadata(segments: list[Segment]) -> Iterator[Segment]:
    """Skip a secondary image's copy of the primary metadata, which includes the location."""
    for segment in segments:
        if segment.marker == APP1 and segment.content.startswith(_XMP_SIGNATURE):
            packet = filter_xml(segment.content.removeprefix(_XMP_SIGNATURE).strip(b"\0"))
            if packet and len(packet) <= MAX_PAYLOAD_BYTES:
                yield Segment(APP1, _XMP_SIGNATURE + packet)
        elif segment.marker not in (APP1, APP13, COMMENT) and not (
            segment.marker == APP2 and segment.content.startswith(_MPF_SIGNATURE)
        ):
            yield segment


def _list_secondary_images(segments: list[Segment]) -> list[tuple[int, int, int]]:
    """Return the attributes, the file position and the length of each image after the first."""
    for segment in segments:
        if segment.marker == APP2 and segment.content.startswith(_MPF_SIGNATURE):
            with suppress(LookupError, struct.error):
                table = Exif.from_bytes(segment.content[4:]).primary_ifd[_MP_ENTRIES]
                entries = list(struct.iter_unpack(table.byte_order + "3L4x", table.data))[1:]
                origin = segment.offset + len(_MPF_SIGNATURE)
                return [(attributes, origin + offset, size) for attributes, size, offset in entries]
    return []


def _create_index(images: list[Attachment], primary_length: int, origin: int) -> Segment:
    table, position = struct.pack("<3L4x", _PRIMARY_ATTRIBUTES, primary_length, 0), primary_length
    for image in images:
        table += struct.pack(
            "<3L4x", image.attributes & 0x07FFFFFF, len(image.data), position - origin
        )
        position += len(image.data)
    # Some readers expect the IFD directly behind the header, and the table after it.
    layout = Layout("<")
    buffer = DirectoryBuffer(layout, 8)
    buffer.add_directory(
        [
            Record(_MP_VERSION, UNDEFINED, 4, b"0100"),
            Record(_MP_IMAGE_COUNT, LONG, 1, layout.offset.pack(len(images) + 1)),
            Record(_MP_ENTRIES, UNDEFINED, len(table), layout.offset.pack(_MP_TABLE_OFFSET)),
        ]
    )
    return Segment(APP2, _MPF_SIGNATURE + layout.create_header(8) + buffer.data + table)

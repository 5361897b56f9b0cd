"""The boxes of the ISO base media file format, the container of AVIF, HEIC and JPEG XL."""

import struct
from collections.abc import Iterator

from srf_studio.core.metadata import GAIN_MAP, MOTION_VIDEO, Attachment
from srf_studio.core.picture import Picture
from srf_studio.files.color_codes import ColorCodes, apply_color_codes
from srf_studio.files.errors import UnusableFileError

_ATTACHMENT_SIGNATURES = {
    b"tmap": GAIN_MAP,
    b"aux:hdrgainmap": GAIN_MAP,
    b"auxid:2": "depth map",
    b"auxiliary:depth": "depth map",
    b"matte": "segmentation matte",
}


def iter_boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and content of each box. Truncated image data raises UnusableFileError."""
    start = 0
    while start + 8 <= len(data):
        size, name = struct.unpack_from(">L4s", data, start)
        header_size = 16 if size == 1 else 8
        size = int.from_bytes(data[start + 8 : start + 16]) if size == 1 else size
        end = start + max(size, header_size) if size else len(data)
        if name == b"mdat" and end > len(data):  # libheif would decode missing tiles as blank.
            raise UnusableFileError("it is truncated")
        yield name, data[start + header_size : end]
        start = end


def create_box(name: bytes, content: bytes) -> bytes:
    return struct.pack(">L4s", 8 + len(content), name) + content


def get_primary_properties(boxes: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """Return the primary image's properties by name; a `colr` box is named by its color type."""
    meta = dict(iter_boxes(boxes.get(b"meta", b"")[4:]))
    if b"pitm" not in meta or b"iprp" not in meta:
        return {}
    container = dict(iter_boxes(meta[b"iprp"]))
    properties, table = list(iter_boxes(container[b"ipco"])), container[b"ipma"]
    id_size, index_size, start = 4 if table[0] else 2, 1 + (table[3] & 1), 8
    while start < len(table):
        item_id, count = int.from_bytes(table[start : start + id_size]), table[start + id_size]
        start += id_size + 1 + count * index_size
        if item_id == int.from_bytes(meta[b"pitm"][4:]):
            indices = [
                int.from_bytes(table[offset : offset + index_size]) % 2 ** (8 * index_size - 1)
                for offset in range(start - count * index_size, start, index_size)
            ]
            selected = [properties[index - 1] for index in indices if index]
            return {data[:4] if name == b"colr" else name: data for name, data in selected}
    return {}


def apply_container_metadata(picture: Picture, boxes: dict[bytes, bytes]) -> Picture:
    """Attach the profile of the `nclx` color codes, and record the auxiliary content."""
    meta = dict(iter_boxes(boxes.get(b"meta", b"")[4:]))
    nclx = get_primary_properties(boxes).get(b"nclx")
    if not nclx and (start := meta.get(b"iprp", b"").find(b"colrnclx")) >= 0:
        nclx = meta[b"iprp"][start + 4 :]  # A grid may declare it only for its tiles.
    if nclx and not picture.metadata.icc:
        picture = apply_color_codes(picture, ColorCodes(nclx[5], nclx[7]))
    declarations = meta.get(b"iinf", b"") + meta.get(b"iprp", b"")
    kinds = [kind for key, kind in _ATTACHMENT_SIGNATURES.items() if key in declarations]
    kinds += [MOTION_VIDEO] * (b"mpvd" in boxes)
    return picture.with_metadata(attachments=tuple(map(Attachment, dict.fromkeys(kinds))))

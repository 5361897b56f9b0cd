"""Add an ICC profile, EXIF and XMP to a still AVIF from imagecodecs, which cannot."""

import struct

from srf_studio.core.metadata import Metadata
from srf_studio.files.codecs.isobmff import create_box, iter_boxes

_PRIMARY_ITEM_ID = 1
_LOCATION = struct.Struct(">HHHLL")
"""An `iloc` entry of version 0: item ID, data reference, extent count, offset and length."""
_FLAGS = bytes(4)


def insert_metadata(encoded: bytes, metadata: Metadata) -> bytes:
    """Return `encoded`, whose boxes are `ftyp`, `meta` and `mdat`, with `metadata` as items."""
    boxes = dict(iter_boxes(encoded))
    meta = dict(iter_boxes(boxes[b"meta"][4:]))
    locations = _LOCATION.iter_unpack(meta[b"iloc"][8:])
    contents = {item_id: encoded[start : start + size] for item_id, _, _, start, size in locations}
    exif = metadata.exif.removeprefix(b"Exif\0\0")
    for declaration, content in (
        (b"ExifExif\0", exif and bytes(4) + exif),  # Four bytes give the TIFF header's offset.
        (b"mimeXMP\0application/rdf+xml\0", metadata.xmp),
    ):
        if content:
            item_id = max(contents) + 1
            contents[item_id] = content
            entry = create_box(b"infe", struct.pack(">B3xHH", 2, item_id, 0) + declaration)
            meta[b"iinf"] = _FLAGS + len(contents).to_bytes(2) + meta[b"iinf"][6:] + entry
            reference = create_box(b"cdsc", struct.pack(">3H", item_id, 1, _PRIMARY_ITEM_ID))
            meta[b"iref"] = meta.get(b"iref", _FLAGS) + reference
    if metadata.icc:
        meta[b"iprp"] = _add_primary_property(
            meta[b"iprp"], create_box(b"colr", b"prof" + metadata.icc)
        )

    def encode_header(offset: int) -> bytes:
        table = meta[b"iloc"][:6] + len(contents).to_bytes(2)
        for item_id, content in contents.items():
            table += _LOCATION.pack(item_id, 0, 1, offset, len(content))
            offset += len(content)
        children = b"".join(create_box(*box) for box in (meta | {b"iloc": table}).items())
        return create_box(b"ftyp", boxes[b"ftyp"]) + create_box(b"meta", _FLAGS + children)

    data_offset = len(encode_header(0)) + 8
    return encode_header(data_offset) + create_box(b"mdat", b"".join(contents.values()))


def _add_primary_property(iprp: bytes, box: bytes) -> bytes:
    container = dict(iter_boxes(iprp))
    index = len(list(iter_boxes(container[b"ipco"]))) + 1
    table = bytearray(container[b"ipma"])
    table.insert(11 + table[10], index)  # Byte 10 counts the properties of the first item.
    table[10] += 1
    return create_box(b"ipco", container[b"ipco"] + box) + create_box(b"ipma", bytes(table))

"""Adding EXIF tags and sub-IFDs, which tifffile cannot write, to the pages of a TIFF file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, cast

import tifffile
from PIL.ExifTags import Base

from srf_studio.files.exif_directories import Exif
from srf_studio.files.tiff_directories import ASCII, UTF8, DirectoryBuffer, Layout, Record


@contextmanager
def embed_exif(tiff: tifffile.TiffWriter, exif_by_page: Mapping[int, bytes]) -> Iterator[None]:
    """Add EXIF data to the pages that the `with` block writes to the empty file `tiff`.

    The values precede the pixels, so the first page's maker note keeps its offset. Tags that
    tifffile writes take precedence. `tiff` is closed on exit, and must wrap a readable file object.
    """
    file = cast(IO[bytes], tiff.filehandle._fh)
    layout = Layout(tiff.tiff.byteorder, tiff.tiff.is_bigtiff)
    buffer = DirectoryBuffer(layout, file.tell())
    records_by_page = {
        index: Exif.from_bytes(exif).add_to_buffer(buffer) for index, exif in exif_by_page.items()
    }
    file.write(buffer.data + bytes(buffer.position % 2))
    yield
    tiff.close()
    pointer_position = layout.offset.size
    for index in range(max(records_by_page, default=-1) + 1):
        file.seek(pointer_position)
        records = layout.read_records(file, layout.read_offset(file))
        if records_by_page.get(index):
            # The IFD cannot grow in place, so an extended copy at the end of the file replaces it.
            next_offset = layout.read_offset(file)
            records = _merge_records(file, layout, records, records_by_page[index])
            buffer = DirectoryBuffer(layout, file.seek(0, 2))
            offset = buffer.add_directory(records, next_offset)
            file.write(buffer.data)
            file.seek(pointer_position)
            file.write(layout.offset.pack(offset))
            file.seek(buffer.position - layout.offset.size)
        pointer_position = file.tell()


def _merge_records(
    file: IO[bytes], layout: Layout, records: list[Record], exif_records: list[Record]
) -> list[Record]:
    def is_shape_description(record: Record) -> bool:
        """tifffile also finds its own description behind another one."""
        entry = layout.read_entry(file, record) if record.tag == Base.ImageDescription else None
        return entry is not None and entry.data.startswith(b'{"shape"')

    tags = {record.tag for record in records if not is_shape_description(record)}
    # TIFF readers do not know Exif 3.0's UTF-8 type, but accept UTF-8 in an ASCII value.
    return [
        record._replace(type=ASCII) if record.type == UTF8 else record
        for record in exif_records
        if record.tag not in tags
    ] + records

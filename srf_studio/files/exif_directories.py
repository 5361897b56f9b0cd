"""Parsing and serialization of an EXIF structure, keeping its maker note valid."""

import io
import struct
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Self

from PIL.ExifTags import IFD

from srf_studio.files.tiff_directories import LONG, LONG8, DirectoryBuffer, Entry, Layout, Record

EXIF_PREFIX = b"Exif\0\0"
_EMPTY_EXIF = b"II*\0\x08" + bytes(9)
_PRIMARY_IFD = 0
_PARENT_IFDS: dict[int, int] = {
    IFD.Exif: _PRIMARY_IFD,
    IFD.GPSInfo: _PRIMARY_IFD,
    IFD.Interop: IFD.Exif,
}
_MAX_MAKER_NOTE_OFFSET = 8192
_MAKER_NOTE_HEADER_LENGTHS = (0, 6, 8, 10, 12)
_MAX_DIRECTORY_BYTES = 2**28


class Exif:
    """The tags of a TIFF structure, grouped by IFD."""

    def __init__(self, file: IO[bytes], offset: int | None = None) -> None:
        file.seek(0)
        layout = Layout.from_header(file.read(4))
        if offset is None:
            file.seek(layout.offset.size)
            offset = layout.read_offset(file)
        self.byte_order, self._maker_note_offset = layout.byte_order, 0
        self.directories = {_PRIMARY_IFD: self._read_directory(file, layout, offset)}
        for ifd_tag, parent in _PARENT_IFDS.items():
            if pointer := self.directories.get(parent, {}).pop(ifd_tag, None):
                with suppress(struct.error):  # A pointer past the end loses only that IFD.
                    directory = self._read_directory(file, layout, int(pointer.number))
                    self.directories[ifd_tag] = directory

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(io.BytesIO(data.removeprefix(EXIF_PREFIX) or _EMPTY_EXIF))

    @property
    def primary_ifd(self) -> dict[int, Entry]:
        return self.directories[_PRIMARY_IFD]

    @property
    def exif_ifd(self) -> dict[int, Entry]:
        return self.directories.setdefault(IFD.Exif, {})

    def get_number(self, tag: int, default: float = 0) -> float:
        """Return the first value of `tag` in the primary or the Exif IFD."""
        entry = self.primary_ifd.get(tag) or self.exif_ifd.get(tag)
        return entry.number if entry else default

    def to_bytes(self, primary_tags: Collection[int] | None = None) -> bytes:
        """Serialize, keeping only `primary_tags` of the primary IFD; b"" if no tag remains."""
        buffer = DirectoryBuffer(Layout(self.byte_order), 8)
        if not (records := self.add_to_buffer(buffer, primary_tags)):
            return b""
        header = buffer.layout.create_header(buffer.add_directory(records))
        return EXIF_PREFIX + header + buffer.data

    def add_to_buffer(
        self, buffer: DirectoryBuffer, primary_tags: Collection[int] | None = None
    ) -> list[Record]:
        """Append the sub-IFDs and all values to `buffer`; return the primary IFD's records."""
        records: dict[int, list[Record]] = {tag: [] for tag in (_PRIMARY_IFD, *_PARENT_IFDS)}
        if maker_note := self.exif_ifd.get(IFD.MakerNote):
            records[IFD.Exif].append(self._add_maker_note(buffer, maker_note))
        for ifd_tag in reversed(records):
            is_filtered = ifd_tag == _PRIMARY_IFD and primary_tags is not None
            for tag, entry in self.directories.get(ifd_tag, {}).items():
                if tag not in (*_PARENT_IFDS, IFD.MakerNote) and (
                    not is_filtered or tag in (primary_tags or ())
                ):
                    records[ifd_tag].append(buffer.add_entry(tag, entry))
            if ifd_tag != _PRIMARY_IFD and records[ifd_tag]:
                offset = buffer.add_directory(records[ifd_tag])
                pointer = Entry.from_integer(offset, LONG8 if buffer.layout.is_big else LONG)
                records[_PARENT_IFDS[ifd_tag]].append(buffer.add_entry(ifd_tag, pointer))
        return records[_PRIMARY_IFD]

    def _read_directory(self, file: IO[bytes], layout: Layout, offset: int) -> dict[int, Entry]:
        directory: dict[int, Entry] = {}
        byte_count = 0
        for record in layout.read_records(file, offset):
            if record.tag not in directory and (entry := layout.read_entry(file, record)):
                directory[record.tag] = entry
                if (byte_count := byte_count + len(entry.data)) > _MAX_DIRECTORY_BYTES:
                    raise ValueError(f"The IFD at {offset} exceeds {_MAX_DIRECTORY_BYTES} bytes.")
                if record.tag == IFD.MakerNote and len(entry.data) > layout.offset.size:
                    (self._maker_note_offset,) = layout.offset.unpack(record.field)
        return directory

    def _add_maker_note(self, buffer: DirectoryBuffer, entry: Entry) -> Record:
        """Append the maker note at its original offset, since many contain absolute offsets."""
        if buffer.position <= self._maker_note_offset <= _MAX_MAKER_NOTE_OFFSET:
            buffer.data += bytes(self._maker_note_offset - buffer.position)
        elif self._maker_note_offset:
            buffer.data += bytes(buffer.position % 2)
            data = _relocate_maker_note(entry.data, self._maker_note_offset, buffer.position)
            entry = entry._replace(data=data)
        record = buffer.add_entry(IFD.MakerNote, entry, align=False)
        buffer.data += bytes(8)  # Some Nikon notes point to an empty IFD just past their end.
        return record


def _relocate_maker_note(note: bytes, old_offset: int, new_offset: int) -> bytes:
    """Shift the absolute offsets of an IFD-style maker note. Return any other note unchanged."""
    for layout in (Layout("<"), Layout(">")):
        for start in _MAKER_NOTE_HEADER_LENGTHS if len(note) >= 18 else ():
            records = layout.read_records(io.BytesIO(note), start)
            offsets_by_position = {
                start + 10 + 12 * index: layout.offset.unpack(record.field)[0] - old_offset
                for index, record in enumerate(records)
                if record.byte_count > 4
            }
            # Absolute offsets point behind the note's own IFD; relative ones would not.
            first_offset = min(offsets_by_position.values(), default=-1)
            if not start + 2 + 12 * len(records) <= first_offset < len(note):
                continue
            if note[-8:] == layout.create_header(old_offset):  # Canon's footer repeats the offset.
                offsets_by_position[len(note) - 4] = 0
            relocated = bytearray(note)
            for position, offset in offsets_by_position.items():
                layout.offset.pack_into(relocated, position, (offset + new_offset) % 2**32)
            return bytes(relocated)
    return note

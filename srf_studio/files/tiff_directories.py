"""Byte-exact reading and writing of TIFF image file directories (IFDs).

Pillow and tifffile re-infer tag types, skip Exif 3.0's UTF-8 type, or cannot write sub-IFDs.
"""

import struct
from collections.abc import Iterable
from fractions import Fraction
from typing import IO, NamedTuple, Self

import numpy as np

ASCII, SHORT, LONG, RATIONAL, UNDEFINED, LONG8, UTF8 = 2, 3, 4, 5, 7, 16, 129
_SIGNED_RATIONAL = 10
_DTYPES_BY_TYPE = {
    **dict.fromkeys((1, ASCII, UNDEFINED, UTF8), "u1"),
    **{SHORT: "u2", LONG: "u4", RATIONAL: "u4", 6: "i1", 8: "i2", 9: "i4", _SIGNED_RATIONAL: "i4"},
    **{11: "f4", 12: "f8", 13: "u4", LONG8: "u8", 17: "i8", 18: "u8"},
}


class Entry(NamedTuple):
    """A tag's type, and its value as stored."""

    type: int
    data: bytes
    byte_order: str = "<"

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(ASCII, text.encode(errors="surrogateescape") + b"\0")

    @classmethod
    def from_integer(cls, value: int, type: int = SHORT) -> Self:
        return cls(type, np.array(value, "<" + _DTYPES_BY_TYPE[type]).tobytes())

    @classmethod
    def from_float(cls, value: float) -> Self:
        fraction = Fraction(min(value, 2**31)).limit_denominator(int(2**31 / max(value, 1)) or 1)
        return cls(RATIONAL, struct.pack("<LL", fraction.numerator, fraction.denominator))

    @property
    def text(self) -> str:
        return self.data.rstrip(b"\0").decode(errors="surrogateescape")

    @property
    def number(self) -> float:
        """The first value; 0 for a rational with a zero denominator."""
        values = np.frombuffer(self.data, self.byte_order + _DTYPES_BY_TYPE[self.type])
        if self.type in (RATIONAL, _SIGNED_RATIONAL):
            return int(values[0]) / int(values[1]) if values[1] else 0
        return float(values[0])


class Record(NamedTuple):
    """An IFD entry as stored: `field` holds the value if it fits, else the value's offset."""

    tag: int
    type: int
    value_count: int
    field: bytes

    @property
    def byte_count(self) -> int:
        """The size of the value; 0 if the type is unknown."""
        return self.value_count * _get_value_size(self.type)


class Layout(NamedTuple):
    byte_order: str
    is_big: bool = False
    """BigTIFF, with 64-bit offsets."""

    @classmethod
    def from_header(cls, header: bytes) -> Self:
        return cls({b"II": "<", b"MM": ">"}[header[:2]], b"+" in header[2:4])

    @property
    def offset(self) -> struct.Struct:
        return struct.Struct(self.byte_order + ("Q" if self.is_big else "L"))

    @property
    def record_count(self) -> struct.Struct:
        return struct.Struct(self.byte_order + ("Q" if self.is_big else "H"))

    @property
    def record(self) -> struct.Struct:
        return struct.Struct(self.byte_order + ("HHQ8s" if self.is_big else "HHL4s"))

    def create_header(self, first_offset: int) -> bytes:
        """Return the header of a classic TIFF structure."""
        return (b"II*\0" if self.byte_order == "<" else b"MM\0*") + self.offset.pack(first_offset)

    def read_offset(self, file: IO[bytes]) -> int:
        return int(self.offset.unpack(file.read(self.offset.size))[0])

    def read_records(self, file: IO[bytes], offset: int) -> list[Record]:
        """Read the IFD at `offset`, leaving `file` at its pointer to the next IFD."""
        file.seek(offset)
        (count,) = self.record_count.unpack(file.read(self.record_count.size))
        table = file.read(min(count, 2**16) * self.record.size)
        table = table[: len(table) - len(table) % self.record.size]
        return [Record(*fields) for fields in self.record.iter_unpack(table)]

    def read_entry(self, file: IO[bytes], record: Record) -> Entry | None:
        """Return the value of `record`, or None if it is empty, invalid or truncated."""
        data = record.field[: record.byte_count]
        if len(data) < record.byte_count:
            (offset,) = self.offset.unpack(record.field)
            if offset + record.byte_count > file.seek(0, 2):
                return None
            file.seek(offset)
            data = file.read(record.byte_count)
        return Entry(record.type, data, self.byte_order) if data else None


class DirectoryBuffer:
    """IFDs and their values, serialized for the file position `start`."""

    def __init__(self, layout: Layout, start: int) -> None:
        self.layout, self.data, self._start = layout, bytearray(), start

    @property
    def position(self) -> int:
        return self._start + len(self.data)

    def add_entry(self, tag: int, entry: Entry, *, align: bool = True) -> Record:
        """Append the value of `entry` unless it fits in its record, and return the record."""
        dtype = _DTYPES_BY_TYPE[entry.type]
        values = np.frombuffer(entry.data, entry.byte_order + dtype)
        field = values.astype(self.layout.byte_order + dtype).tobytes()
        if len(field) > self.layout.offset.size:
            self.data += bytes(self.position % 2 if align else 0)
            field, value = self.layout.offset.pack(self.position), field
            self.data += value
        return Record(tag, entry.type, len(entry.data) // _get_value_size(entry.type), field)

    def add_directory(self, records: Iterable[Record], next_offset: int = 0) -> int:
        """Append an IFD and return its offset."""
        self.data += bytes(self.position % 2)
        offset, ordered = self.position, sorted(records, key=lambda record: record.tag)
        self.data += self.layout.record_count.pack(len(ordered))
        self.data += b"".join(self.layout.record.pack(*record) for record in ordered)
        self.data += self.layout.offset.pack(next_offset)
        return offset


def _get_value_size(type: int) -> int:
    if type not in _DTYPES_BY_TYPE:
        return 0
    return int(_DTYPES_BY_TYPE[type][1]) * (2 if type in (RATIONAL, _SIGNED_RATIONAL) else 1)

"""The marker segments of a JPEG file."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
SOF0, SOF1, SOF2, DHT, SOS, DQT, DRI = 0xC0, 0xC1, 0xC2, 0xC4, 0xDA, 0xDB, 0xDD
APP0, APP1, APP2, APP13, APP14, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE
MAX_PAYLOAD_BYTES = 65_000
_MARKER_PATTERN = re.compile(rb"\xff[^\0\x01\xd0-\xd8\xff]")


class Segment(NamedTuple):
    marker: int
    content: bytes
    scan_data: bytes = b""
    """The entropy-coded data after a start-of-scan header."""
    offset: int = 0
    """The position of `content` in the source file."""

    @property
    def is_metadata(self) -> bool:
        """Adobe's APP14 is not metadata: it defines the color transform."""
        return self.marker >= APP0 and self.marker != APP14

    def to_bytes(self) -> bytes:
        header = struct.pack(">BBH", 0xFF, self.marker, len(self.content) + 2)
        return header + self.content + self.scan_data


def parse_segments(data: bytes) -> tuple[list[Segment], int]:
    """Return the segments of the first image in `data`, and the position where that image ends."""
    segments, match = [], _MARKER_PATTERN.search(data)
    while match and match[0] != END_OF_IMAGE:
        marker, start = match[0][1], match.end() + 2
        end = match.end() + max(int.from_bytes(data[match.end() : start]), 2)
        match = _MARKER_PATTERN.search(data, end)
        scan_data = data[end : match.start() if match else None] if marker == SOS else b""
        segments.append(Segment(marker, data[start:end], scan_data, start))
    return segments, match.end() if match else len(data)


def join_segments(segments: list[Segment]) -> bytes:
    return b"".join([START_OF_IMAGE, *(segment.to_bytes() for segment in segments), END_OF_IMAGE])


def iter_payloads(segments: list[Segment], marker: int, signature: bytes) -> Iterator[bytes]:
    """Yield what follows `signature` in each segment of type `marker` that starts with it."""
    for segment in segments:
        if segment.marker == marker and segment.content.startswith(signature):
            yield segment.content[len(signature) :]

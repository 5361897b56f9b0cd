"""Photoshop image resource blocks, which contain the IPTC data and paths of JPEG, TIFF and PNG."""

import struct
from collections.abc import Iterator

from srf_studio.core.metadata import Metadata

_SIGNATURE = b"8BIM"
_IPTC_ID = 1028
_PATH_IDS = {1025, *range(2000, 3000)}
"""The work path, the saved paths and the name of the clipping path."""


def extract_iptc(resources: bytes) -> bytes:
    return next((data for id, data, _ in _iter_resources(resources) if id == _IPTC_ID), b"")


def extract_paths(resources: bytes) -> bytes:
    """Return the resource blocks that define paths."""
    return b"".join(block for id, _, block in _iter_resources(resources) if id in _PATH_IDS)


def build_resources(metadata: Metadata) -> bytes:
    """Return the resource blocks for the IPTC data and the paths of `metadata`."""
    iptc = metadata.iptc
    header = _SIGNATURE + struct.pack(">HHL", _IPTC_ID, 0, len(iptc))
    return (header + iptc + bytes(len(iptc) % 2) if iptc else b"") + metadata.paths


def _iter_resources(resources: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield the id, the data and the whole block of each resource."""
    end = 0
    while 0 <= (start := resources.find(_SIGNATURE, end)) <= len(resources) - 12:
        data_start = start + 11 + (resources[start + 6] | 1)  # The name is padded to even length.
        end = data_start + int.from_bytes(resources[data_start - 4 : data_start])
        padding = bytes((end - data_start) % 2)
        id = int.from_bytes(resources[start + 4 : start + 6])
        yield id, resources[data_start:end], resources[start:end] + padding

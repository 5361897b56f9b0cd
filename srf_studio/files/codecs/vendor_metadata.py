"""Stage positions, and the vendors' headers that OME-TIFF and OME-Zarr store as annotations."""

import json
import math
from collections.abc import Iterable
from typing import Any

from srf_studio.core.metadata import UNKNOWN_POSITION, Metadata, SourceHeader, StagePosition


def create_annotation(format_name: str, content: Any) -> SourceHeader:
    """Return a portable header for XML text, or for other `content` in JSON form."""

    def to_json_value(value: Any) -> object:
        if isinstance(value, bytes | bytearray):
            return value.hex()
        return value.tolist() if hasattr(value, "tolist") else str(value)

    text = content if isinstance(content, str) else json.dumps(content, default=to_json_value)
    return SourceHeader(format_name, text, is_annotation=True)


def list_annotations(metadata: Metadata) -> list[tuple[str, str]]:
    """Return the format name and the text of each header from `create_annotation`."""
    return [(h.format, h.text) for h in metadata.source_headers if h.is_annotation]


def parse_stage_position(values: Iterable[Any], factor: float = 1) -> StagePosition:
    """Return x, y and z in `values` times `factor`; a missing or invalid one becomes None."""

    def parse_coordinate(value: Any) -> float | None:
        try:
            number = float(value) * factor
        except (TypeError, ValueError):
            return None
        return float(f"{number:.12g}") if math.isfinite(number) else None

    x, y, z, *_ = (*map(parse_coordinate, values), None, None, None)
    return x, y, z


def drop_unknown_positions(positions: Iterable[StagePosition]) -> tuple[StagePosition, ...]:
    """Return `positions`, or () if none of them has a coordinate."""
    values = tuple(positions)
    return () if set(values) == {UNKNOWN_POSITION} else values

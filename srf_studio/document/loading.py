"""Rebuild a document from the members of a project or an autosave. No operation is run."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import IO

import numpy as np

from srf_studio.core.arrays import Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Frame, Picture
from srf_studio.document.document import Document, HistoryEntry
from srf_studio.document.manifest import (
    DeltaLocations,
    Manifest,
    NodeEntry,
    PageList,
    PageRecord,
)
from srf_studio.document.selection import SelectionChange
from srf_studio.files.errors import CORRUPT_FILE_CAUSE, UnusableFileError
from srf_studio.files.formats import check_pixel_count
from srf_studio.pipeline.cache import NodeResult, is_snapshot_node
from srf_studio.pipeline.deltas import XorDelta
from srf_studio.pipeline.node import Node, create_fixed_node
from srf_studio.pipeline.steps import plan_step

MANIFEST = "project.json"
CHUNK_BYTES = 2**20
_ARRAY_NAME_PATTERN = re.compile(r"[0-9a-f]{32}\.(array|pixels)")

OpenMember = Callable[[str], IO[bytes]]


def load_document(open_member: OpenMember, path: Path | None) -> Document:
    """Return the document that `collect_members` serialized, showing its last stored result."""
    try:
        manifest = Manifest.from_bytes(_read_member(open_member, MANIFEST))
        document = Document(_load_original(manifest, open_member), path)
        document.id = manifest.id
        document.cache.keys.restore_file_digests(manifest.file_digests)
        nodes = [_load_node(entry, open_member) for entry in manifest.nodes]
        _load_results(manifest, document, nodes, open_member)
        document.edits = tuple(_load_edits(manifest, document, nodes, open_member))
        # Apply every edit once, so an invalid one fails now rather than at a later redo.
        for position in range(1, len(document.edits) + 1):
            document.seek_history(position)
            _check_intact(
                document.get_mask().shape == document.get_input_spec(len(document.nodes)).size
            )
    except InvalidInputError as error:
        raise UnusableFileError(str(error).rstrip(".")) from error
    document.seek_history(manifest.position)
    document.cache.move_head(document.cache.find_results(document.nodes)[-1])
    document.mark_saved(document.state)
    return document


def _load_original(manifest: Manifest, open_member: OpenMember) -> Picture:
    records = (
        manifest.pages
        or PageList.from_bytes(_read_member(open_member, f"{manifest.id}.pages")).pages
    )
    check_pixel_count(sum(math.prod(page.shape) // min(len(page.samples), 5) for page in records))
    pages = []
    for index, record in enumerate(records):
        with _open_checked(open_member, f"{manifest.id}-{index}.pixels") as file:
            pages.append(_load_page(record, file))
    return replace(pages[0], other_pages=tuple(pages[1:]))


def _load_page(record: PageRecord, file: IO[bytes]) -> Picture:
    pixels = np.empty(record.shape, record.dtype)
    flat = pixels.reshape(-1).view(np.uint8)
    for start in range(0, len(flat), CHUNK_BYTES):
        chunk = flat[start : start + CHUNK_BYTES]
        chunk[:] = np.frombuffer(_read_exactly(file, len(chunk)), np.uint8)
    try:
        return Picture(pixels, record.axes, record.samples, record.metadata)
    except InvalidInputError as error:
        raise UnusableFileError(CORRUPT_FILE_CAUSE) from error


def _load_node(entry: NodeEntry, open_member: OpenMember) -> Node:
    def load_bytes(name: str) -> bytes:
        _check_intact(_ARRAY_NAME_PATTERN.fullmatch(name) is not None)
        return _read_member(open_member, name)

    return entry.node.to_node(load_bytes=load_bytes).with_changes(id=entry.id)


def _load_results(
    manifest: Manifest, document: Document, nodes: list[Node], open_member: OpenMember
) -> None:
    """Add the stored results to the cache, and complete the version 1 nodes in `nodes`."""
    results, converter = [document.cache.root], None
    for record in manifest.results:
        parent, node = results[record.parent], nodes[record.node]
        spec = plan_step(0, node, parent.spec).output_spec
        check_pixel_count(math.prod(spec.size))
        frames = spec.template.list_frames()
        deltas: tuple[XorDelta, ...] = ()
        _check_intact({frame for frame, _ in record.deltas}.issubset(frames))
        if record.deltas:
            pixel_bits = 8 * spec.dtype.itemsize * len(spec.template.samples)
            with _open_checked(open_member, f"{record.id}.pixels") as file:
                deltas = _read_deltas(document, file, record.deltas, spec.size, pixel_bits)
        if manifest.nodes[record.node].is_defined_by_result:
            converter = converter or _FixedNodeConverter(document.original)
            node = nodes[record.node] = converter.convert_edit(node, deltas)
        result = NodeResult(
            document.cache.keys.compute_key(parent.key, node),
            spec,
            parent,
            is_snapshot_node(node),
            deltas,
            is_unbiased=record.is_unbiased,
            node_id=node.id,
            id=record.id,
        )
        results.append(document.cache.add_result(result))


class _FixedNodeConverter:
    """Converts version 1 edits, in order, from XOR deltas to absolute values."""

    def __init__(self, original: Picture) -> None:
        self._before, self._after = (original.with_pixels(original.pixels.copy()) for _ in range(2))

    def convert_edit(self, node: Node, deltas: Sequence[XorDelta]) -> Node:
        regions: dict[Frame, Rect] = {}
        for delta in deltas:
            frame = delta.frame or ()
            delta.apply_to(self._after.get_frame(frame))
            rects = regions.get(frame, delta.region), delta.region
            regions[frame] = Rect(*map(min, *rects))._replace(
                bottom=max(rect.bottom for rect in rects), right=max(rect.right for rect in rects)
            )
        fixed_node = create_fixed_node(
            node.label, self._before, self._after, regions.items(), node.history_entry
        )
        for delta in deltas:
            delta.apply_to(self._before.get_frame(delta.frame or ()))
        return fixed_node.with_changes(id=node.id)


def _load_edits(
    manifest: Manifest, document: Document, nodes: Sequence[Node], open_member: OpenMember
) -> Iterator[HistoryEntry]:
    pipeline: tuple[Node, ...] = ()
    size = document.original.size
    for edit in manifest.edits:
        pipeline = (*pipeline[: edit.shared_node_count], *(nodes[i] for i in edit.new_nodes))
        changes, has_deltas = [], any(record.deltas for record in edit.selection_changes)
        with _open_checked(open_member, f"{edit.id}.mask" if has_deltas else None) as file:
            for record in edit.selection_changes:
                sizes, size = record.size and (size, record.size), record.size or size
                check_pixel_count(math.prod(size))
                deltas = _read_deltas(document, file, record.deltas, size, 1)
                changes.append(SelectionChange(deltas, record.forked_frames, sizes))
        yield HistoryEntry(edit.label, pipeline, tuple(changes), edit.id)


def _read_deltas(
    document: Document,
    file: IO[bytes],
    locations: DeltaLocations,
    size: tuple[int, int],
    pixel_bits: int,
) -> tuple[XorDelta, ...]:
    deltas = []
    for frame, edges in locations:
        region = Rect(*edges)
        _check_intact(region.size > 0 and region.intersect_with(Rect.from_shape(size)) == region)
        data = _read_exactly(file, math.ceil(region.size * pixel_bits / 8))
        deltas.append(document.store.store_delta(frame, region, data))
    return tuple(deltas)


@contextmanager
def _open_checked(open_member: OpenMember, name: str | None) -> Iterator[IO[bytes]]:
    """Open a member, or an empty file for None, that the block must read to its end.

    An archive verifies a member's checksum only when its end is read.
    """
    with BytesIO() if name is None else open_member(name) as file:
        yield file
        _check_intact(not file.read(1))


def _read_member(open_member: OpenMember, name: str) -> bytes:
    with open_member(name) as file:
        return file.read()


def _read_exactly(file: IO[bytes], length: int) -> bytes:
    data = file.read(length)
    _check_intact(len(data) == length)
    return data


def _check_intact(condition: bool) -> None:
    if not condition:
        raise UnusableFileError(CORRUPT_FILE_CAUSE)

"""A document as named members: a JSON manifest, the original, node masks and deltas.

A project file is a zip archive of them. An autosave is a directory of them; since only the manifest
ever changes, it writes only new members.
"""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from srf_studio.core.arrays import Array
from srf_studio.core.picture import Picture
from srf_studio.document.document import Document, HistoryEntry, get_state_id
from srf_studio.document.loading import CHUNK_BYTES, MANIFEST, load_document
from srf_studio.document.manifest import (
    DeltaLocations,
    EditRecord,
    Manifest,
    NodeEntry,
    PageList,
    PageRecord,
    ResultRecord,
    SelectionRecord,
)
from srf_studio.document.planning import count_shared_nodes
from srf_studio.files.atomic import write_atomically
from srf_studio.files.errors import (
    CORRUPT_FILE_CAUSE,
    PathLike,
    UnusableFileError,
    translate_io_errors,
)
from srf_studio.pipeline.deltas import XorDelta
from srf_studio.pipeline.node import Node, get_array_digest
from srf_studio.pipeline.records import NodeRecord

SUFFIX = ".srfproject"
_MAX_COMPRESSED_BYTES = 8 * 2**20


def is_project_path(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == SUFFIX


def save_project(document: Document, path: PathLike) -> None:
    """Save the original, the undo history, and the results that make reopening exact."""
    edits, position = document.get_history()
    source_mode = document.original.metadata.file_mode
    with (
        write_atomically(path, source_mode=source_mode) as temporary,
        zipfile.ZipFile(temporary, "w") as archive,
    ):
        for name, chunks in collect_members(document, edits, position).items():
            info = zipfile.ZipInfo(name)
            # Noisy pixels compress slowly and poorly; masks compress well.
            if not name.endswith((".pixels", ".pages")):
                info.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(info, "w", force_zip64=True) as member:
                member.writelines(chunks)
    document.path = Path(path)
    document.mark_saved(get_state_id(edits[:position]))


def open_project(path: PathLike) -> Document:
    with (
        translate_io_errors("read", path, fallback_cause=CORRUPT_FILE_CAUSE),
        Path(path).open("rb") as file,
        zipfile.ZipFile(file) as archive,
    ):
        if MANIFEST not in archive.namelist():
            raise UnusableFileError("it is not an SRF Studio project")
        return load_document(archive.open, Path(path))


def collect_members(
    document: Document, edits: tuple[HistoryEntry, ...], position: int
) -> dict[str, Iterator[bytes]]:
    """Return each member's bytes by name, fetched only if iterated. The manifest is last.

    Results are stored for the pipelines at `position` and at the end of the history.
    """
    pages = (document.original, *document.original.other_pages)
    members = {f"{document.id}-{i}.pixels": _iterate_pixels(page) for i, page in enumerate(pages)}
    members[f"{document.id}.pages"] = _iterate_page_list(pages)
    node_indices: dict[int, int] = {}
    node_entries: list[NodeEntry] = []

    def store_array(array: Array) -> str:
        suffix = "array" if array.nbytes <= _MAX_COMPRESSED_BYTES else "pixels"
        name = f"{get_array_digest(array)}.{suffix}"
        members[name] = (chunk.tobytes() for chunk in [array])
        return name

    def store_node(node: Node) -> int:
        if id(node) not in node_indices:
            node_indices[id(node)] = len(node_entries)
            node_entries.append(NodeEntry(id=node.id, node=NodeRecord.from_node(node, store_array)))
        return node_indices[id(node)]

    def store_deltas(name: str, deltas: list[XorDelta]) -> None:
        if deltas:
            members[name] = (delta.read_bytes() for delta in deltas)

    edit_records, pipelines = [], [(), *(edit.nodes for edit in edits)]
    for edit, previous_nodes in zip(edits, pipelines, strict=False):
        shared_count = count_shared_nodes(edit.nodes, previous_nodes)
        new_nodes = tuple(map(store_node, edit.nodes[shared_count:]))
        edit_records.append(_create_edit_record(edit, shared_count, new_nodes))
        changes = edit.selection_changes
        store_deltas(f"{edit.id}.mask", [delta for change in changes for delta in change.deltas])

    result_indices, result_records, result_nodes = {document.cache.root: 0}, [], []
    for nodes in (pipelines[position], pipelines[-1]):
        results = document.cache.find_results(nodes)
        enabled_nodes = (node for node in nodes if node.enabled)
        for parent, result, node in zip(results, results[1:], enabled_nodes, strict=False):
            if result.parent is not parent:  # Its input was evicted and then recomputed.
                break
            if result not in result_indices:
                result_indices[result] = len(result_indices)
                result_nodes.append(node)
                store_deltas(f"{result.id}.pixels", list(result.pixel_deltas))
                result_records.append(
                    ResultRecord(
                        id=result.id,
                        parent=result_indices[parent],
                        node=store_node(node),
                        deltas=_list_locations(result.pixel_deltas),
                        is_unbiased=result.is_unbiased,
                    )
                )
    manifest = Manifest(
        id=document.id,
        nodes=tuple(node_entries),
        results=tuple(result_records),
        edits=tuple(edit_records),
        position=position,
        file_digests=document.cache.keys.get_file_digests(result_nodes),
    )
    return members | {MANIFEST: iter([manifest.to_bytes()])}


def _iterate_pixels(page: Picture) -> Iterator[bytes]:
    for frame in map(page.get_frame, page.list_frames()):
        row_count = max(1, CHUNK_BYTES // frame[0].nbytes)
        for top in range(0, len(frame), row_count):
            yield frame[top : top + row_count].tobytes()


def _iterate_page_list(pages: Iterable[Picture]) -> Iterator[bytes]:
    records = tuple(
        PageRecord(
            shape=page.pixels.shape,
            dtype=page.pixels.dtype.str,
            axes=page.axes,
            samples=page.samples,
            metadata=page.metadata,
        )
        for page in pages
    )
    yield PageList(pages=records).to_bytes()


def _create_edit_record(
    edit: HistoryEntry, shared_node_count: int, new_nodes: tuple[int, ...]
) -> EditRecord:
    return EditRecord(
        id=edit.id,
        label=edit.label,
        shared_node_count=shared_node_count,
        new_nodes=new_nodes,
        selection_changes=tuple(
            SelectionRecord(
                deltas=_list_locations(change.deltas),
                forked_frames=change.forked_frames,
                size=change.sizes[1] if change.sizes else None,
            )
            for change in edit.selection_changes
        ),
    )


def _list_locations(deltas: Iterable[XorDelta]) -> DeltaLocations:
    return tuple((delta.frame, delta.region) for delta in deltas)

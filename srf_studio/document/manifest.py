"""The JSON members of a project, and their migration from version 1."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt

from srf_studio.core.metadata import Metadata, format_history_entry
from srf_studio.core.picture import Frame, Sample
from srf_studio.files.versioned_model import StrictModel, VersionedModel
from srf_studio.operations import FIXED_PIXELS, get_operation
from srf_studio.pipeline.records import NodeRecord

_Id = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
DeltaLocations = tuple[tuple[Frame | None, tuple[int, int, int, int]], ...]
"""The frame and the rect of each delta in a member."""


class PageRecord(StrictModel):
    shape: tuple[PositiveInt, ...]
    dtype: Annotated[str, Field(pattern=r"^[<>|]([ui][1248]|f[248])$")]
    axes: Annotated[str, Field(pattern="^[^YXS]*YXS?$")]
    samples: tuple[Sample, ...]
    metadata: Metadata


class PageList(VersionedModel):
    """The original's layout. Metadata can be large, so autosaves must not rewrite it."""

    KIND: ClassVar[str] = "project pages"
    pages: Annotated[tuple[PageRecord, ...], Field(min_length=1)]


class NodeEntry(StrictModel):
    id: _Id
    node: NodeRecord
    is_defined_by_result: bool = False
    """A version 1 edit, whose fixed pixels are those that its result changes."""


class ResultRecord(StrictModel):
    id: _Id
    parent: NonNegativeInt
    """0 is the original, and 1 the first record."""
    node: NonNegativeInt
    deltas: DeltaLocations
    is_unbiased: bool = False


class SelectionRecord(StrictModel):
    deltas: DeltaLocations = ()
    forked_frames: tuple[Frame, ...] = ()
    size: tuple[PositiveInt, PositiveInt] | None = None


class EditRecord(StrictModel):
    """Its pipeline is the first `shared_node_count` nodes of the previous one, then `new_nodes`."""

    id: _Id
    label: str
    shared_node_count: NonNegativeInt
    new_nodes: tuple[NonNegativeInt, ...]
    selection_changes: tuple[SelectionRecord, ...]


class Manifest(VersionedModel):
    KIND: ClassVar[str] = "project"
    VERSION: ClassVar[int] = 2
    id: _Id
    pages: tuple[PageRecord, ...] | None = None
    """Only in version 1; later versions have a `PageList` member."""
    nodes: tuple[NodeEntry, ...]
    results: tuple[ResultRecord, ...]
    edits: tuple[EditRecord, ...]
    position: int
    file_digests: dict[str, str] = Field(default_factory=dict)
    """The content of the files that `results` were computed with, by path."""

    @classmethod
    def migrate_content(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """Turn each version 1 edit of pixels into a fixed node, with its deltas as the result."""
        nodes: list[dict[str, Any]] = []
        results, edits = [], []
        for edit in content["edits"]:
            index, selection_changes = len(nodes), []
            if edit["picture_patches"]:
                parameters = {"patches": [], "history_entry": _format_version_1_settings(edit)}
                node = {"operation": FIXED_PIXELS, "label": edit["label"], "parameters": parameters}
                nodes.append({"id": edit["id"], "node": node, "is_defined_by_result": True})
                deltas = edit["picture_patches"]
                results.append({"id": edit["id"], "parent": index, "node": index, "deltas": deltas})
            if edit["mask_patches"] or edit["forks"]:
                selection_changes = [
                    {"deltas": edit["mask_patches"], "forked_frames": edit["forks"]}
                ]
            edits.append(
                {
                    "id": edit["id"],
                    "label": edit["label"],
                    "shared_node_count": index,
                    "new_nodes": list(range(index, len(nodes))),
                    "selection_changes": selection_changes,
                }
            )
        return content | {"nodes": nodes, "results": results, "edits": edits}


def _format_version_1_settings(edit: dict[str, Any]) -> str:
    """Return the XMP record of a version 1 edit, or an empty string if it has no settings."""
    for name in {"denoise", "inpaint"}.intersection(edit):
        settings = get_operation(name).parameter_type.from_json(edit[name])
        return format_history_entry(name, (item for item in settings if item[0] in edit[name]))
    return ""

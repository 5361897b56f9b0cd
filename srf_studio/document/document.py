"""An open image: the original, an undo history of immutable pipelines, and the rendered result."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.masks import MaskLayer
from srf_studio.core.picture import Frame, Picture
from srf_studio.document.planning import replan_steps
from srf_studio.document.selection import Selection, SelectionChange
from srf_studio.operations.spec import ImageSpec
from srf_studio.pipeline.cache import NodeResult, ResultCache
from srf_studio.pipeline.deltas import MEMORY_BUDGET, DeltaStore, RegionUpdate
from srf_studio.pipeline.execution import RenderOptions
from srf_studio.pipeline.node import Node, generate_id
from srf_studio.pipeline.render import render_pipeline
from srf_studio.pipeline.steps import Step
from srf_studio.restore.progress import ProgressGenerator, run_to_completion

_MAX_SYNCHRONOUS_BYTES = 16 * 2**20


class DirtyRegion(NamedTuple):
    """A region to redraw."""

    kind: Literal["picture", "mask"]
    frame: Frame | None
    """None means every frame."""
    region: Rect


DirtyRegions = tuple[DirtyRegion, ...]


@dataclass(frozen=True, eq=False)
class HistoryEntry:
    """One undoable edit. It never changes, so any thread may read it."""

    label: str
    nodes: tuple[Node, ...]
    """The pipeline after the edit."""
    selection_changes: tuple[SelectionChange, ...] = ()
    id: str = field(default_factory=generate_id)


class Document:
    """Any thread may call its methods.

    An edit changes `nodes` and the selection at once and computes no pixels; `render_picture` then
    brings `picture` up to date.
    """

    def __init__(
        self, original: Picture, path: Path | None = None, *, memory_budget: int = MEMORY_BUDGET
    ) -> None:
        """`memory_budget` is the number of bytes of deltas kept in memory instead of on disk."""
        self.original = original
        self.path = path
        """The file that it was read from or last saved to."""
        self.edits: tuple[HistoryEntry, ...] = ()
        self.position = 0
        """The number of applied edits; the others can be redone."""
        self.has_initial_steps = False
        """Whether the first edit holds the steps that it was opened with."""
        self.id = generate_id()
        self.store = DeltaStore(memory_budget)
        self.cache = ResultCache(original, self.store)
        self._selection = Selection(original.size, self.store)
        self._steps: tuple[Step, ...] = ()
        self._saved_state: str | None = self.state
        self._lock, self._render_lock = threading.RLock(), threading.Lock()

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(step.node for step in self._steps)

    @property
    def picture(self) -> Picture:
        """The last rendered image. `render_picture` modifies or replaces it."""
        return self.cache.head_picture

    @property
    def revision(self) -> str:
        """An ID of the pixels of `picture`."""
        return self.cache.head.key

    @property
    def state(self) -> str:
        """The ID of the last applied entry, or an empty string."""
        return get_state_id(self.edits[: self.position])

    @property
    def modified(self) -> bool:
        # Cancelling the steps that it was opened with leaves nothing to save.
        is_initial = self.has_initial_steps and self.position == 0 and len(self.edits) == 1
        return self.state != self._saved_state and not is_initial

    @property
    def is_rendered(self) -> bool:
        result = self._find_result(self.nodes)
        return result is not None and result.key == self.revision

    @property
    def file_digests(self) -> dict[str, str]:
        """The current digest of each file that an enabled step reads, by path."""
        return self.cache.keys.get_file_digests(node for node in self.nodes if node.enabled)

    @property
    def has_selection(self) -> bool:
        return any(mask.any() for mask in list(self._selection.masks.values()))

    def mark_saved(self, state: str | None) -> None:
        """Record which `state` is on disk; None if none is."""
        self._saved_state = state

    def get_history(self) -> tuple[tuple[HistoryEntry, ...], int]:
        """Return `edits` and `position`, read atomically."""
        with self._lock:
            return self.edits, self.position

    def get_mask(self, frame: Frame | None = None) -> Mask:
        """Return a read-only view of the selection of `frame`, sized as the pipeline's output."""
        return self._selection.get_mask(frame)

    def list_mask_frames(self) -> list[Frame]:
        """Return the frames whose selection is separate from the shared one."""
        return [frame for frame in list(self._selection.masks) if frame is not None]

    def get_node_mask(self, index: int, frame: Frame | None = None) -> MaskLayer | None:
        """Return the mask of node `index` in the current geometry of its input."""
        step = self._steps[index]
        mask = step.node.get_mask(frame)
        return mask and step.resolve_mask(mask)

    def get_input_spec(self, index: int) -> ImageSpec:
        """Return the spec of the input of node `index`; `len(nodes)` gives that of the output."""
        return self._get_output_spec(self._steps[:index])

    def get_input(self, index: int) -> Picture:
        """Return the input of node `index`, which is never modified. It may have to be rendered."""
        result = run_to_completion(self.cache.compute_result(self._steps[:index], RenderOptions()))
        return self.cache.get_buffer(result).picture

    def set_nodes(
        self,
        label: str,
        nodes: Sequence[Node],
        masks: Iterable[RegionUpdate] = (),
        *,
        merge: bool = False,
    ) -> DirtyRegions:
        """Replace the pipeline and apply the selection updates `masks`, as one undo entry.

        With `merge`, the last entry is extended instead. Entries that could be redone are dropped.
        If the pipeline is impossible, `InvalidInputError` is raised and nothing changes.
        """
        with self._lock:
            steps, updates = self._plan_edit(nodes), list(masks)
            old_spec, new_spec = map(self._get_output_spec, (self._steps, steps))
            changes = [self._selection.prepare_change(updates)] if updates else []
            self._selection.apply_changes(changes)
            if not old_spec.has_same_geometry(new_spec):
                try:
                    transform_changes = self._selection.prepare_transform(old_spec, new_spec)
                except BaseException:
                    self._selection.revert_changes(changes)
                    raise
                self._selection.apply_changes(transform_changes)
                changes += transform_changes
            applied, self._steps = self.edits[: self.position], steps
            self.has_initial_steps &= bool(applied)
            dirty_regions = self._list_mask_regions(changes)
            if merge and applied:
                applied, changes = applied[:-1], [*applied[-1].selection_changes, *changes]
            self.edits = (*applied, HistoryEntry(label, self.nodes, tuple(changes)))
            self.position = len(self.edits)
            return dirty_regions

    def append_node(self, node: Node, masks: Iterable[RegionUpdate] = ()) -> DirtyRegions:
        with self._lock:
            return self.set_nodes(node.title, (*self.nodes, node), masks)

    def update_node(self, node_id: str, *, merge: bool = False, **changes: Any) -> DirtyRegions:
        """Change fields of a node, such as `parameters`, `mask`, `opacity` or `enabled`."""
        with self._lock:
            nodes, index = list(self.nodes), self.get_node_index(node_id)
            node = nodes[index] = nodes[index].with_changes(**changes)
            verb = (
                "Edit" if set(changes) != {"enabled"} else "Enable" if node.enabled else "Disable"
            )
            return self.set_nodes(f"{verb} {node.title}", nodes, merge=merge)

    def move_node(self, node_id: str, index: int) -> DirtyRegions:
        with self._lock:
            nodes = list(self.nodes)
            node = nodes.pop(self.get_node_index(node_id))
            return self.set_nodes(f"Move {node.title}", [*nodes[:index], node, *nodes[index:]])

    def remove_node(self, node_id: str) -> DirtyRegions:
        with self._lock:
            nodes = list(self.nodes)
            node = nodes.pop(self.get_node_index(node_id))
            return self.set_nodes(f"Delete {node.title}", nodes)

    def get_node_index(self, node_id: str) -> int:
        return [node.id for node in self.nodes].index(node_id)

    def edit_mask(
        self, label: str, region: Rect, bits: Mask | bool, frame: Frame | None = None
    ) -> DirtyRegions:
        """Set a region of one frame's selection, or of every frame's, as one undo entry."""
        with self._lock:
            return self.set_nodes(label, self.nodes, [RegionUpdate(frame, region, bits)])

    def seek_history(self, position: int) -> DirtyRegions:
        """Undo or redo until `position` edits are applied; return the selection's dirty regions."""
        with self._lock:
            if not 0 <= position <= len(self.edits):
                raise InvalidInputError(f"The history has no position {position}.")
            nodes = self.edits[position - 1].nodes if position else ()
            self._steps = replan_steps(self.cache.root.spec, nodes, self._steps)
            edits = self.edits[min(position, self.position) : max(position, self.position)]
            changes = [change for edit in edits for change in edit.selection_changes]
            if position > self.position:
                self._selection.apply_changes(changes)
            else:
                self._selection.revert_changes(changes)
            self.position = position
            return self._list_mask_regions(changes)

    def discard_last_edit(self) -> DirtyRegions:
        """Undo the last applied entry, and remove it and all later ones from the history."""
        with self._lock:
            dirty_regions = self.seek_history(self.position - 1)
            self.edits = self.edits[: self.position]
            return dirty_regions

    def find_rendered_state(self) -> str:
        """Return the latest `state`, up to the current one, whose results are all cached."""
        edits, position = self.get_history()
        cached = (edit for edit in reversed(edits[:position]) if self._find_result(edit.nodes))
        return next((edit.id for edit in cached), "")

    def is_render_fast(self) -> bool:
        """Return whether `render_picture` would take only a few milliseconds."""
        result = self._find_result(self.nodes)
        return result is not None and (
            self.cache.estimate_move_bytes(result) <= _MAX_SYNCHRONOUS_BYTES
        )

    def render_picture(
        self,
        frame: Frame | None = None,
        preview_region: Rect | None = None,
        *,
        yield_iterations: bool = False,
    ) -> ProgressGenerator[DirtyRegions]:
        """Run the uncached nodes, then update `picture` and return its dirty regions.

        Closing the generator leaves `picture` unchanged. The arguments are `render_pipeline`'s.
        """
        options = RenderOptions(None, frame, preview_region, yield_iterations)
        while True:
            steps = self._steps
            result = yield from self.cache.compute_result(steps, options)
            with self._render_lock:
                if steps is self._steps:
                    regions = self.cache.move_head(result)
                    return tuple(DirtyRegion("picture", *region) for region in regions)

    def prefetch_nodes(
        self, nodes: Sequence[Node], frame: Frame | None = None, preview_region: Rect | None = None
    ) -> ProgressGenerator[None]:
        """Cache the results of `nodes`, so that they need no computation after `set_nodes`."""
        options = RenderOptions(None, frame, preview_region)
        yield from self.cache.compute_result(self._plan_edit(nodes), options)

    def render_preview(
        self,
        index: int,
        node: Node,
        region: Rect,
        frame: Frame | None = None,
        *,
        yield_iterations: bool = False,
    ) -> ProgressGenerator[Array]:
        """Return `region`, (H, W, S), from `node`, run on the input of node `index`."""
        preview = yield from render_pipeline(
            self.original,
            (*self.nodes[:index], node),
            region=region,
            frame=frame,
            yield_iterations=yield_iterations,
            cache=self.cache,
        )
        return preview.get_frame()

    @contextmanager
    def take_snapshot(self) -> Iterator[tuple[Picture, str]]:
        """Yield the pipeline's output, rendered if need be, and `state`, safe from later edits."""
        with self._lock:
            steps, state = self._steps, self.state
        result = run_to_completion(self.cache.compute_result(steps, RenderOptions()))
        with self.cache.pin_picture(result) as picture:
            yield picture, state

    def _plan_edit(self, nodes: Sequence[Node]) -> tuple[Step, ...]:
        return replan_steps(self.cache.root.spec, nodes, self._steps, is_edit=True)

    def _get_output_spec(self, steps: Sequence[Step]) -> ImageSpec:
        return steps[-1].output_spec if steps else self.cache.root.spec

    def _find_result(self, nodes: Sequence[Node]) -> NodeResult | None:
        results = self.cache.find_results(nodes)
        return results[-1] if len(results) > sum(node.enabled for node in nodes) else None

    def _list_mask_regions(self, changes: Sequence[SelectionChange]) -> DirtyRegions:
        if any(change.sizes for change in changes):
            return (DirtyRegion("mask", None, self._get_output_spec(self._steps).bounds),)
        deltas = (delta for change in changes for delta in change.deltas)
        return tuple(dict.fromkeys(DirtyRegion("mask", item.frame, item.region) for item in deltas))


def get_state_id(applied: tuple[HistoryEntry, ...]) -> str:
    return applied[-1].id if applied else ""

"""Applies changes to the selection mask or to a step's mask, each as one undo entry."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Protocol

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.masks import FULL_WEIGHT, MaskLayer
from srf_studio.core.picture import Frame
from srf_studio.document.document import DirtyRegions, Document
from srf_studio.gui.canvas.selection import Selection
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.rendering import RenderRequest
from srf_studio.gui.workspace import Workspace
from srf_studio.operations import get_operation
from srf_studio.pipeline.deltas import RegionUpdate
from srf_studio.pipeline.node import DEFAULT_FEATHER, Node

MaskSelector = Callable[[Array], Selection]
"""Maps a mask, of booleans or uint8 weights, to the region to change and its new values."""
SelectorFactory = Callable[[], Generator[object, None, MaskSelector]]
"""Creates a `MaskSelector`; does the slow computation once, regardless of the number of masks."""
_Callback = Callable[[], object]

_MAX_SYNC_PIXELS = 1_000_000


class StepMaskStore(Protocol):
    """The mask that the tools edit, for an operation that computes its own."""

    def prepare_mask(self, node_id: str, frame: Frame) -> None:
        """Queue any job that `get_mask` needs."""

    def get_mask(self, index: int, frame: Frame) -> MaskLayer | None:
        """Return the mask of step `index` in its input's geometry, or None until it is prepared."""

    def replace_mask(self, index: int, frame: Frame, mask: MaskLayer) -> Node:
        """Return step `index` with `mask`."""


def replace_frame_mask(node: Node, frame: Frame, mask: MaskLayer) -> Node:
    return node.with_changes(frame_masks=tuple((dict(node.frame_masks) | {frame: mask}).items()))


def _compute_mask_updates(
    document: Document, compute_selection: MaskSelector, frame: Frame | None
) -> list[RegionUpdate]:
    """Return the selection mask's updates for `frame`, or for all frames if `frame` is None."""
    region, bits = compute_selection(document.get_mask(frame))
    region_updates = [RegionUpdate(frame, region, bits)]
    for unshared_frame in document.list_mask_frames() if frame is None else ():
        # The first update affects every frame, so restore each unshared mask before changing it.
        mask = document.get_mask(unshared_frame)
        region_updates += [
            RegionUpdate(unshared_frame, region, mask[region.slices].copy()),
            RegionUpdate(unshared_frame, *compute_selection(mask)),
        ]
    return [region_update for region_update in region_updates if region_update.region.size]


class MaskEditor:
    def __init__(self, workspace: Workspace, document_controller: DocumentController) -> None:
        self._workspace, self._document_controller = workspace, document_controller
        self.step_mask_stores: dict[str, StepMaskStore] = {}
        """By operation name."""

    def get_step_mask(self, index: int, frame: Frame) -> MaskLayer | None:
        """Return the mask that the tools edit for step `index`."""
        document = self._document_controller.document
        store = self.step_mask_stores.get(document.nodes[index].operation)
        return (document.get_node_mask if store is None else store.get_mask)(index, frame)

    def change_mask(
        self,
        label: str,
        compute_selection: MaskSelector,
        on_finished: _Callback = lambda: None,
        *,
        pixel_count: int | None = None,
        additive: bool = True,
    ) -> None:
        """Queue a change of about `pixel_count` pixels; by default, of the whole mask.

        A step without a mask starts from an empty one if `additive`, and else from a full one.
        """
        if self._workspace.steps.edits_mask.value:
            self._bind_step(label, on_finished, additive)(compute_selection)
        elif pixel_count is not None and pixel_count < _MAX_SYNC_PIXELS:
            frame = self._get_target_frame()

            def apply_selection() -> None:
                document = self._document_controller.document
                updates = _compute_mask_updates(document, compute_selection, frame)
                self._apply_updates(label, on_finished, updates)

            self._document_controller.enqueue_task(apply_selection)
        else:

            def prepare_selector() -> Generator[None, None, MaskSelector]:
                yield
                return compute_selection

            # An operation can be queued behind a job that is not interruptible.
            self.prepare_and_change_mask(label, prepare_selector, on_finished, interruptible=False)

    def prepare_and_change_mask(
        self,
        label: str,
        prepare_selector: SelectorFactory,
        on_finished: _Callback = lambda: None,
        *,
        current_plane_only: bool = False,
        interruptible: bool = True,
        additive: bool = True,
    ) -> None:
        """Like `change_mask`, for a selector that takes a job to compute."""
        controller = self._document_controller
        enqueue_job = partial(
            controller.enqueue_job,
            on_cancelled=on_finished,
            label=label,
            interruptible=interruptible,
        )
        if self._workspace.steps.edits_mask.value:
            enqueue_job(prepare_selector, on_done=self._bind_step(label, on_finished, additive))
            return
        document = controller.document
        frame = self._workspace.image.frame if current_plane_only else self._get_target_frame()

        def compute_updates() -> Generator[object, None, list[RegionUpdate]]:
            return _compute_mask_updates(document, (yield from prepare_selector()), frame)

        enqueue_job(compute_updates, on_done=partial(self._apply_updates, label, on_finished))

    def _get_target_frame(self) -> Frame | None:
        workspace = self._workspace
        return None if workspace.options.draws_on_all_planes.value else workspace.image.frame

    def _apply_updates(
        self, label: str, on_finished: _Callback, region_updates: list[RegionUpdate]
    ) -> None:
        if region_updates:
            self._document_controller.apply_edit(
                lambda document: document.set_nodes(label, document.nodes, region_updates)
            )
        on_finished()

    def _bind_step(
        self, label: str, on_finished: _Callback, additive: bool
    ) -> Callable[[MaskSelector], None]:
        """Return a function that queues a change to the mask of the step that is selected now."""
        image, node_id = self._workspace.image, self._workspace.steps.selected_id
        frame, selected_node = image.frame, self._workspace.steps.selected_node
        store = self.step_mask_stores.get(selected_node.operation) if selected_node else None
        if store is not None:
            store.prepare_mask(node_id, frame)

        def edit_step_mask(compute_selection: MaskSelector, document: Document) -> DirtyRegions:
            on_finished()
            if (index := image.find_node_index(node_id)) is None:
                return ()
            nodes, layer = list(document.nodes), self.get_step_mask(index, frame)
            node = nodes[index]
            if layer is None and store is not None:
                return ()
            if layer is None:
                size = document.get_input_spec(index).size
                weights = np.full(size, 0 if additive else FULL_WEIGHT, np.uint8)
                is_blended = get_operation(node.operation).mask_role == "blend"
                feather: float = DEFAULT_FEATHER if is_blended else 0
            else:
                weights, feather = layer.to_array(), layer.feather
            region, values = compute_selection(weights)
            weights[region.slices] = values
            layer = MaskLayer.from_array(weights, feather)
            if store is not None:
                nodes[index] = store.replace_mask(index, frame, layer)
            elif frame in dict(node.frame_masks):
                nodes[index] = replace_frame_mask(node, frame, layer)
            else:
                nodes[index] = node.with_changes(mask=layer)
            return document.set_nodes(label, nodes)

        return lambda compute_selection: self._document_controller.enqueue_edit(
            partial(edit_step_mask, compute_selection), RenderRequest(node_id)
        )

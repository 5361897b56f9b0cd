"""An action for each registered operation, and live edits of the selected step."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction, QKeySequence

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.masks import MaskLayer
from srf_studio.core.picture import Frame
from srf_studio.document.document import DirtyRegions, Document
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.rendering import RenderRequest
from srf_studio.gui.window import MainWindow
from srf_studio.operations import get_operation, list_operations
from srf_studio.pipeline.deltas import RegionUpdate
from srf_studio.pipeline.node import DEFAULT_FEATHER, Node

_SHORTCUTS = {"denoise": "Ctrl+D", "inpaint": "Ctrl+I"}
_EMPTY_MASK_MESSAGES = {
    "hole": "The mask is empty: paint the region to remove, or press Find Dust.",
    "blend": "The mask is empty: paint it, or uncheck Only inside the mask.",
}


def _has_empty_mask(node: Node) -> bool:
    layers = [node.mask, *(layer for _, layer in node.frame_masks)]
    return all(layer is not None and layer.region.size == 0 for layer in layers)


class OperationController(QObject):
    step_adding = Signal()
    """Emitted just before a step is appended."""
    step_added = Signal(str)
    """Emitted with the operation of an appended step, once it is rendered."""

    def __init__(self, window: MainWindow, document_controller: DocumentController) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._document_controller = document_controller
        self._overrides: dict[str, Callable[[], bool]] = {}
        self.actions: dict[str, QAction] = {
            name: window.add_action(
                "Restore",
                get_operation(name).label.replace("&", "&&"),
                partial(self.apply_operation, name),
                name=name,
                shortcut=_SHORTCUTS.get(name),
                tooltip=summary[:1].upper() + summary[1:],
                enabled=document_controller.can_start_task,
            )
            for name, summary in list_operations().items()
        }
        window.get_menu("Restore").addSeparator()
        self._workspace.parameters.edited.connect(self._update_edited_step)

    def override_action(self, operation: str, handler: Callable[[], bool]) -> None:
        """Call `handler` first for `operation`'s action; it returns True to add no step."""
        self._overrides[operation] = handler

    def create_node(self, operation: str) -> Node:
        """Return a new step with the current parameters, selection mask and choice of planes."""
        workspace, role = self._workspace, get_operation(operation).mask_role
        node = Node(operation, workspace.parameters.get_parameters(operation).reset_fields("step"))
        if role == "none":
            return node
        frames = None if workspace.options.applies_to_all_planes.value else (workspace.image.frame,)
        if role == "blend" and not workspace.options.limits_to_mask.value:
            return node.with_changes(frames=frames)
        document = self._document_controller.document

        def create_layer(frame: Frame | None) -> MaskLayer:
            feather = DEFAULT_FEATHER if role == "blend" else 0
            return MaskLayer.from_array(document.get_mask(frame), feather)

        if frames is not None:
            return node.with_changes(frames=frames, mask=create_layer(frames[0]))
        frame_masks = tuple((frame, create_layer(frame)) for frame in document.list_mask_frames())
        return node.with_changes(mask=create_layer(None), frame_masks=frame_masks)

    def apply_operation(self, operation: str) -> None:
        """Append a step of `operation` with the current settings."""
        steps = self._workspace.steps
        if operation in self._overrides and self._overrides[operation]():
            return
        steps.edits_mask.set_value(False)
        steps.shows_input.set_value(False)
        if steps.operation != operation:
            steps.select_operation(operation)

        def append_step() -> None:
            try:
                node = self.create_node(operation)
            except InvalidInputError as error:
                self._window.report_error(error)
                return
            if (run := self._workspace.runs.current) and run.preview and run.node == node:
                node = run.node  # The cache holds the previewed result under this node's ID.
            role = get_operation(operation).mask_role
            if _has_empty_mask(node):
                self._window.report_error(_EMPTY_MASK_MESSAGES[role])
            else:
                self.append_node(node, clears_mask=role == "hole")

        self._document_controller.enqueue_task(append_step)

    def append_node(
        self,
        node: Node,
        *,
        clears_mask: bool = False,
        yield_iterations: bool = True,
        on_finished: Callable[[], object] = lambda: None,
    ) -> None:
        """Append `node` and render it. Call it from a task of the `DocumentController`."""
        workspace = self._workspace

        def append_to_document(document: Document) -> DirtyRegions:
            layers = [node.mask, *(layer for _, layer in node.frame_masks)] if clears_mask else []
            frame = node.frames[0] if node.frames else None
            regions = [layer.region for layer in layers if layer is not None]
            updates = [RegionUpdate(frame, region, False) for region in regions if region.size]
            mask_regions = document.append_node(node, updates)
            if node.operation == workspace.steps.operation:
                workspace.steps.select_operation(node.operation)
            return mask_regions

        def show_completion() -> None:
            on_finished()
            if workspace.image.find_node_index(node.id) is not None:
                self.step_added.emit(node.operation)
                keys = QKeySequence(QKeySequence.StandardKey.Save)
                self._window.show_status(
                    f"{node.title} applied. Hold \\ to compare;"
                    f" {keys.toString(QKeySequence.SequenceFormat.NativeText)} saves."
                )

        self._window.statusBar().clearMessage()
        self.step_adding.emit()
        self._document_controller.apply_edit(
            append_to_document, RenderRequest(node.id, True, yield_iterations, show_completion)
        )

    def estimate_parameters(self, operation: str) -> None:
        """Set the parameters that `operation` estimates from its input: the Auto button."""
        workspace, estimate = self._workspace, get_operation(operation).estimate_parameters
        assert estimate is not None
        document = self._document_controller.document
        index = workspace.steps.get_input_index(operation)
        self._document_controller.enqueue_job(
            lambda: estimate(document.get_input(min(index, len(document.nodes)))),
            on_done=lambda result: workspace.parameters.change_values(
                operation, **{name: getattr(result, name) for name in result.model_fields_set}
            ),
            label="Measuring",
        )

    def _update_edited_step(self, operation: str, drag_id: object) -> None:
        node = self._workspace.steps.edited_node
        if node is not None and node.operation == operation:
            parameters = self._workspace.parameters.get_parameters(operation)
            self._document_controller.update_step(
                node.id, drag_id, parameters=parameters, enabled=True
            )

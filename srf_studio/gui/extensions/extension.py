"""The base class of extensions, which adds nothing to an operation's generated form."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtGui import QAction

from srf_studio.core.masks import MaskLayer
from srf_studio.core.parameters import Parameters
from srf_studio.gui.canvas.mask_overlay import MaskEdit
from srf_studio.gui.canvas.selection import Selection, cover_halo
from srf_studio.gui.canvas.tool import Tool
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.masking import MaskController
from srf_studio.gui.controllers.operations import OperationController
from srf_studio.gui.panels.form import ParameterForm, change_parameters
from srf_studio.gui.panels.widgets import LayoutItem
from srf_studio.gui.window import MainWindow
from srf_studio.operations import get_operation
from srf_studio.pipeline.node import Node

_MAX_FAST_FILL_PIXELS = 40_000


class Controllers(NamedTuple):
    document: DocumentController
    operations: OperationController
    masks: MaskController


class Extension(QObject):
    instructions = ""
    """A sentence above the form, while it sets up a new step."""
    replaced_fields: tuple[str, ...] = ()
    """The parameters that get no generated control."""
    has_preview = True
    """False if the tool's overlay is the preview."""
    has_auto_button = True
    """False if the extension offers `Operation.estimate_parameters` itself."""

    def __init__(self, window: MainWindow, controllers: Controllers, operation: str) -> None:
        super().__init__(window)
        self.window, self.workspace = window, window.workspace
        self.controllers, self.operation = controllers, operation
        self.tool_action: QAction | None = None
        """The tool that choosing the operation activates."""
        self.workspace.steps.operation_selected.connect(self._activate_tool)

    def create_controls(self) -> list[LayoutItem]:
        """Return the controls to display between the basic fields and Advanced. Called once."""
        return []

    def configure_form(self, form: ParameterForm) -> None:
        """Adjust the generated controls. Called once."""

    def is_available(self) -> bool:
        """Return whether the operation can run on the open image. If not, it is not offered."""
        return True

    def get_apply_text(self, *, is_editing: bool) -> str:
        """Return the text of the button that adds a step; an empty one hides the button."""
        return get_operation(self.operation).label + (" Again" if is_editing else "")

    def add_tool(self, tool: Tool, text: str, **options: str) -> QAction:
        """Add `tool` with the `options` of `MainWindow.add_tool`. It chooses the operation."""
        action = self.tool_action = self.window.add_tool(tool, text, **options)

        def choose_operation() -> None:
            if self.workspace.steps.operation != self.operation:
                self.window.choose_operation(self.operation)

        def release_tool() -> None:
            if action.isChecked() and self.workspace.steps.operation != self.operation:
                self.window.select_pan_tool()

        action.triggered.connect(choose_operation)
        self.workspace.steps.selection_changed.connect(release_tool)
        return action

    def add_mask_tool(self, tool: Tool, text: str, **options: str) -> QAction:
        """Like `add_tool`, for a tool that is used beside the brush while a mask is in use."""
        action, self.tool_action = self.add_tool(tool, text, **options), None
        self.controllers.masks.register_tool(action)
        return action

    def append_stroke(
        self,
        stroke: MaskEdit,
        parameters: Parameters,
        label: str = "",
        *,
        covers_halo: bool = False,
    ) -> None:
        """Queue a step whose mask is `stroke`, which the overlay displays until it is rendered."""
        workspace, controllers = self.workspace, self.controllers
        document, frame = controllers.document.document, workspace.image.frame
        frames = None if workspace.options.draws_on_all_planes.value else (frame,)
        remove_stroke = partial(controllers.masks.overlay.remove_pending_edit, stroke)
        bounds = self.window.canvas.bounds

        def create_mask() -> MaskLayer:
            region = stroke.shape.region.intersect_with(bounds)
            selection: Selection = region, stroke.shape.rasterize_region(region)
            if covers_halo:
                empty_mask = np.broadcast_to(False, bounds.shape)
                selection = cover_halo(document.picture, frame, empty_mask, selection)
            return MaskLayer.from_region(np.asarray(selection[1]), selection[0], bounds.shape)

        def append_node(mask: MaskLayer) -> None:
            if mask.region.size == 0:
                remove_stroke()
                return
            node = Node(self.operation, parameters, mask, frames=frames, label=label)
            # A slow fill replaces the stroke with its first estimate.
            is_slow = mask.region.size > _MAX_FAST_FILL_PIXELS
            if is_slow:
                remove_stroke()
            controllers.operations.append_node(
                node, yield_iterations=is_slow, on_finished=remove_stroke
            )

        controllers.document.enqueue_job(
            create_mask, on_done=append_node, label=label, interruptible=False
        )

    def get_value(self, field: str) -> Any:
        return self.workspace.parameters.get_values(self.operation)[field]

    def change_values(self, drag_id: object = None, /, **changes: Any) -> None:
        """Change parameters as the form does: the selected step or the preview follows."""
        change_parameters(self.window, self.operation, drag_id, **changes)

    def _activate_tool(self) -> None:
        if self.workspace.steps.operation == self.operation and self.tool_action is not None:
            self.tool_action.setChecked(True)

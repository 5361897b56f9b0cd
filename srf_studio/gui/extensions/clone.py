"""Clone: a brush whose strokes are steps that copy from a chosen point."""

import numpy as np
from PySide6.QtCore import QPointF

from srf_studio.core.arrays import Rect
from srf_studio.core.masks import compute_nonzero_bounds
from srf_studio.gui.canvas.mask_overlay import MaskEdit
from srf_studio.gui.canvas.mask_tools import BrushTool
from srf_studio.gui.canvas.retouch_tools import CloneTool
from srf_studio.gui.canvas.zoom_view import to_qrectf
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.widgets import LayoutItem, create_button, create_row
from srf_studio.operations.anchoring import align_points

_NO_SOURCE_MESSAGE = "Click the point to copy from, then press Clone."


class CloneExtension(Extension):
    instructions = "Click the point to copy from, then paint. Alt-click picks another."

    def create_controls(self) -> list[LayoutItem]:
        canvas, brush_size = self.window.canvas, self.workspace.options.brush_size
        self._picked_source: QPointF | None = None
        """The source of the next stroke's first point. Later strokes keep that offset."""
        overlay = self.controllers.masks.overlay
        tool = CloneTool(
            canvas,
            BrushTool(canvas, overlay, lambda: brush_size.value, self._clone_stroke, additive=True),
            is_picking=self._is_picking,
            on_source_picked=self._pick_source,
            on_stroke_started=self._begin_stroke,
            get_source=self._get_source,
        )
        self._action = self.tool_action = self.add_mask_tool(
            tool,
            "Clone Brush",
            name="clone_brush",
            icon="stamper",
            shortcut="K",
            tooltip="click the point to copy from, then paint",
        )
        self._pick_button = create_button("Pick Source", self._action.trigger)
        self._pick_button.setCheckable(True)
        self._pick_button.setToolTip("The next click on the image sets the point to copy from")
        self.controllers.operations.override_action(self.operation, self._request_source)
        self.workspace.image.document_closing.connect(self._reset_source)
        self.workspace.image.document_changed.connect(self._reset_source)
        return [create_row(self._pick_button, None)]

    def _get_offset(self) -> QPointF:
        """Return the offset from a masked pixel to its source, in the canvas's geometry."""
        if (spec := self.workspace.display.spec) is None:
            return QPointF()
        points = [(0, 0), (self.get_value("row_offset"), self.get_value("column_offset"))]
        start, end = align_points(points, self.get_value("transform"), spec)
        return QPointF(*np.flip(end - start).tolist())

    def _set_offset(self, offset: QPointF) -> None:
        assert self.workspace.display.spec is not None
        self.change_values(
            row_offset=round(offset.y()),
            column_offset=round(offset.x()),
            transform=self.workspace.display.spec.anchor_transform,
        )

    def _is_picking(self) -> bool:
        has_source = self._picked_source is not None or not self._get_offset().isNull()
        return self._pick_button.isChecked() or not has_source

    def _get_source(self, position: QPointF | None) -> QPointF | None:
        if self._picked_source is not None:
            return self._picked_source
        if position is None and (region := self._get_step_region()):
            position = to_qrectf(region).center()
        return None if position is None else position + self._get_offset()

    def _get_step_region(self) -> Rect | None:
        """Return the bounds on the canvas of the selected clone step's mask."""
        workspace, document = self.workspace, self.workspace.image.document
        index, spec = workspace.steps.selected_index, workspace.display.spec
        if index is None or not (document and spec and workspace.steps.edited_node):
            return None
        mask = document.get_node_mask(index, workspace.image.frame)
        return None if mask is None else document.get_input_spec(index).map_rect(mask.region, spec)

    def _pick_source(self, source: QPointF) -> None:
        """Center the source of the selected step or of the mask on `source`, if there is one."""
        self._pick_button.setChecked(False)
        selection = self.controllers.document.document.get_mask(self.workspace.image.frame)
        step_region = self._get_step_region()
        if (region := step_region or compute_nonzero_bounds(selection)).size:
            self._set_offset(source - to_qrectf(region).center())
        self._picked_source = None if step_region else source

    def _begin_stroke(self, start: QPointF) -> None:
        self.workspace.steps.select_operation(self.operation)  # The stroke is a new step.
        source, self._picked_source = self._picked_source, None
        self._set_offset(self._get_offset() if source is None else source - start)

    def _clone_stroke(self, stroke: MaskEdit) -> None:
        parameters = self.workspace.parameters.get_parameters(self.operation)
        self.append_stroke(stroke, parameters)

    def _request_source(self) -> bool:
        """Return True, so that no step is added, if the mask has no source yet."""
        if not (self._get_offset().isNull() and self.controllers.document.document.has_selection):
            return False
        self._action.trigger()
        self._pick_button.setChecked(True)
        self.window.report_error(_NO_SOURCE_MESSAGE)
        return True

    def _reset_source(self) -> None:
        self._picked_source = None
        parameters = self.workspace.parameters.get_parameters(self.operation)
        self.workspace.parameters.load_parameters(
            self.operation, parameters.with_changes(row_offset=0, column_offset=0, transform=None)
        )

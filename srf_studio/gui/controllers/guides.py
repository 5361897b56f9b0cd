"""The tools that set a fill's `source` region and its `lines`."""

from typing import Any

import cv2
import numpy as np
from PySide6.QtCore import QObject

from srf_studio.core.arrays import Array
from srf_studio.core.masks import MaskLayer
from srf_studio.gui.canvas.guide_overlay import GuideOverlay
from srf_studio.gui.canvas.mask_overlay import MaskEdit
from srf_studio.gui.canvas.mask_tools import BrushTool
from srf_studio.gui.canvas.pyramid import compute_bounding_rect
from srf_studio.gui.canvas.retouch_tools import PathTool
from srf_studio.gui.canvas.shapes import rasterize_shape
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.widgets import (
    create_action_button,
    create_label,
    create_row,
    create_toggle_button,
)
from srf_studio.operations.anchoring import align_points
from srf_studio.restore.inpaint_settings import NO_CONSTRAINTS

_PICK_SCREEN_DISTANCE = 10


def _measure_distance(line: Array, point: Array) -> float:
    closed_line = np.vstack([line, line[::-1]]).astype(np.float32)
    return abs(cv2.pointPolygonTest(closed_line, point.tolist(), measureDist=True))


class GuideController(QObject):
    """Guides belong to one fill: the selected one, or else the next."""

    def __init__(self, extension: Extension) -> None:
        super().__init__(extension)
        self._extension, window = extension, extension.window
        self._workspace = workspace = window.workspace
        self._overlay = GuideOverlay(window.canvas)
        self._guided_node_id = ""
        brush_size = workspace.options.brush_size
        source_brush = BrushTool(
            window.canvas,
            self._overlay,
            lambda: brush_size.value,
            self._paint_source,
            additive=True,
        )
        self._tool_actions = source_action, line_action = [
            extension.add_mask_tool(tool, text, name=name, icon="", shortcut=key, tooltip=tooltip)
            for tool, text, name, key, tooltip in (
                (source_brush, "Copy From", "source_brush", "F", "paint where to copy from"),
                (
                    PathTool(window.canvas, self._edit_lines),
                    "Continue Line",
                    "guide_line",
                    "U",
                    "draw along an edge that must continue through the mask",
                ),
            )
        ]
        clear_action = window.add_action(
            "Restore",
            "Clear &Guides",
            lambda: extension.change_values(**NO_CONSTRAINTS),
            name="clear_guides",
            tooltip="Remove the source region and the lines. Alt with their tools removes a part",
            enabled=lambda: workspace.parameters.inpaint.has_constraints,
        )
        self.controls = create_row(
            create_label("Guides"),
            create_toggle_button(source_action),
            create_toggle_button(line_action, "Line"),
            create_action_button(clear_action, "Reset"),
        )
        for action in self._tool_actions:
            action.triggered.connect(self._select_last_fill)
        workspace.steps.selection_changed.connect(self._follow_selection)
        workspace.image.document_closing.connect(self._discard_guides)
        workspace.image.document_changed.connect(self._discard_guides)
        extension.controllers.operations.step_added.connect(self._on_step_added)
        workspace.parameters.changed.connect(self._on_parameters_changed)
        workspace.display.geometry_changed.connect(self._show_guides)

    def _select_last_fill(self) -> None:
        """Without a mask for a new fill, direct the tools at the last step, if it is a fill."""
        steps, nodes = self._workspace.steps, self._workspace.image.nodes
        is_unused = not (steps.edited_node or self._workspace.parameters.inpaint.has_constraints)
        is_last_fill = bool(nodes) and nodes[-1].operation == self._extension.operation
        document = self._extension.controllers.document.document
        if is_unused and is_last_fill and not document.has_selection:
            steps.select_node(nodes[-1].id)

    def _follow_selection(self) -> None:
        node = self._workspace.steps.selected_node
        is_fill = node is not None and node.operation == self._extension.operation
        if self._guided_node_id and not is_fill:
            self._discard_guides()
        self._guided_node_id = self._workspace.steps.selected_id if is_fill else ""
        self._show_guides()

    def _on_step_added(self, operation: str) -> None:
        """Remove the guides that a new fill has taken over. A series of heals shares them."""
        workspace = self._workspace
        is_in_use = workspace.options.heals_strokes.value or workspace.steps.edited_node
        if operation == self._extension.operation and not is_in_use:
            self._discard_guides()
            if any(action.isChecked() for action in self._tool_actions):
                self._extension.controllers.masks.actions["brush"].setChecked(True)

    def _discard_guides(self) -> None:
        parameters = self._workspace.parameters
        parameters.load_parameters(
            self._extension.operation, parameters.inpaint.with_changes(**NO_CONSTRAINTS)
        )

    def _on_parameters_changed(self, operation: str) -> None:
        if operation == self._extension.operation:
            self._show_guides()

    def _get_guides(self) -> tuple[MaskLayer | None, list[Array]]:
        """Return the source region and the lines in the canvas's geometry."""
        settings, spec = self._workspace.parameters.inpaint, self._workspace.display.spec
        if spec is None or self._workspace.steps.operation != self._extension.operation:
            return None, []
        lines = [align_points(line, settings.transform, spec) for line in settings.lines]
        return settings.source and spec.map_mask(settings.source, spec), lines

    def _show_guides(self) -> None:
        self._overlay.show_guides(*self._get_guides())

    def _change_guides(self, **changes: Any) -> None:
        self._extension.controllers.masks.actions["hide_mask"].setChecked(False)
        self._extension.change_values(**changes)
        self._show_guides()

    def _paint_source(self, stroke: MaskEdit) -> None:
        self._select_last_fill()
        source, spec = self._get_guides()[0], self._workspace.display.spec
        if spec is None:
            return
        regions = [stroke.shape.region, *([source.region] if source else [])]
        region = compute_bounding_rect(*regions).intersect_with(spec.bounds)
        values = source.to_array(region) if source else np.zeros(region.shape, np.uint8)
        rasterize_shape(stroke.shape, values, region, additive=stroke.additive)
        if values.any():
            source = spec.anchor_mask(MaskLayer.from_region(values, region, spec.size))
        self._change_guides(source=source if values.any() else None)

    def _edit_lines(self, points: Array, additive: bool) -> None:
        self._select_last_fill()
        lines, spec = self._get_guides()[1], self._workspace.display.spec
        if spec is None:
            return
        if additive:
            lines.append(points)
        else:
            max_distance = _PICK_SCREEN_DISTANCE / self._extension.window.canvas.zoom
            lines = [
                line
                for line in lines
                if all(_measure_distance(line, point) > max_distance for point in points)
            ]
        transform = spec.anchor_transform if lines else None
        self._change_guides(lines=[line.tolist() for line in lines], transform=transform)

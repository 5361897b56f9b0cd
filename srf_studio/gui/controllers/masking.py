"""The mask tools, commands and overlay, for the selection mask or the selected step's mask."""

from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QLineF, QObject, Signal
from PySide6.QtGui import QAction, QColor
from PySide6.QtWidgets import QColorDialog

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.masks import MaskLayer
from srf_studio.core.rasterize import rasterize_gradient
from srf_studio.files.masks import read_mask
from srf_studio.files.writing import write
from srf_studio.gui import dialogs
from srf_studio.gui.canvas import selection
from srf_studio.gui.canvas.mask_overlay import MaskEdit, MaskOverlay
from srf_studio.gui.canvas.mask_tools import (
    BrushTool,
    ColorPickerTool,
    LassoTool,
    LineTool,
    RectangleTool,
)
from srf_studio.gui.canvas.retouch_tools import ObjectTool
from srf_studio.gui.canvas.shapes import Stroke, rasterize_shape
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.mask_editing import MaskEditor, MaskSelector
from srf_studio.gui.settings_store import read_setting, write_setting
from srf_studio.gui.state.options import MAX_BRUSH_SIZE
from srf_studio.gui.window import MainWindow
from srf_studio.operations import get_operation
from srf_studio.restore.selection import select_object

_HALO_COST_FACTOR = 12
"""The time to find a halo, relative to that of rasterizing a shape."""
_GRADIENT_MESSAGE = "A gradient fades a step. Apply one, or select it in the history, then drag."


class MaskController(QObject):
    heal_requested = Signal(object)
    """Emitted with a MaskEdit to fill at once. The receiver removes it from `overlay`."""

    def __init__(self, window: MainWindow, document_controller: DocumentController) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._document_controller = document_controller
        self.editor = MaskEditor(window.workspace, document_controller)
        color = QColor(read_setting("mask_colour", "#ff2d55"))
        self.overlay = MaskOverlay(window.canvas, self._get_displayed_mask, color)
        self.actions: dict[str, QAction] = {}
        self._has_selection = False
        self._step_mask: tuple[MaskLayer, Array] | None = None
        self._add_tools()
        self._tool_actions = list(self.actions.values())
        self._add_commands()
        workspace, options = self._workspace, self._workspace.options
        options.overlay_opacity.changed.connect(self._update_opacity)
        options.brush_size.changed.connect(window.canvas.viewport().update)
        for signal in (
            workspace.steps.selection_changed,
            workspace.steps.operation_selected,
            workspace.steps.edits_mask.changed,
            options.limits_to_mask.changed,
        ):
            signal.connect(self._select_suitable_tool)
        workspace.steps.edits_mask.changed.connect(self.update_step_mask)
        workspace.image.history_changed.connect(self.update_step_mask)
        workspace.image.document_closing.connect(self._reset_state)
        workspace.image.mask_changed.connect(self._on_mask_changed)
        workspace.display.geometry_changed.connect(self._reset_overlay)

    def register_tool(self, action: QAction) -> None:
        """Keep the tool of `action` active while a mask is in use, as the brush is."""
        self._tool_actions.append(action)

    def _add_tools(self) -> None:
        canvas, on_finished = self._window.canvas, self._on_shape_finished
        size = self._workspace.options.brush_size
        self._brushes = brush, eraser = [
            BrushTool(canvas, self.overlay, lambda: size.value, on_finished, additive=additive)
            for additive in (True, False)
        ]
        lasso, rectangle = LassoTool(canvas, on_finished), RectangleTool(canvas, on_finished)
        wand = ColorPickerTool(canvas, self._select_by_color)
        gradient = LineTool(canvas, self._draw_gradient)
        for tool, text, name, icon, shortcut, tooltip in (
            (brush, "Brush", "brush", "brush", "B", "paint the mask"),
            (eraser, "Eraser", "eraser", "eraser", "E", "erase the mask"),
            (lasso, "Lasso", "lasso", "lasso", "L", "draw around a region"),
            (rectangle, "Rectangle", "rectangle", "select", "R", "drag a box"),
            (wand, "Magic Wand", "by_colour", "auto-fix", "W", "click to select by color"),
            (
                ObjectTool(canvas, self._select_object),
                "Select Object",
                "select_object",
                "selection-search",
                "O",
                "draw a rough loop around an object, or drag a box",
            ),
            (gradient, "Gradient", "gradient", "gradient-vertical", "D", "drag to fade a step out"),
        ):
            self.actions[name] = action = self._window.add_tool(
                tool, text, name=name, icon=icon, shortcut=shortcut, tooltip=tooltip
            )
            action.triggered.connect(
                self._edit_step_mask if tool is gradient else self._select_mask_operation
            )

    def _add_commands(self) -> None:
        self._window.add_menu("Edit", "&Mask")
        resize_mask = selection.grow_or_shrink_mask
        commands: dict[str, tuple[str, MaskSelector, str]] = {
            "grow_mask": ("Grow Mask", partial(resize_mask, radius=1), "Ctrl+]"),
            "shrink_mask": ("Shrink Mask", partial(resize_mask, radius=-1), "Ctrl+["),
            "invert_mask": ("Invert Mask", selection.invert_mask, "Ctrl+Shift+I"),
            "clear_mask": ("Clear Mask", selection.clear_mask, "Ctrl+Shift+A"),
        }
        for name, (text, compute_selection, shortcut) in commands.items():
            slot = partial(self.editor.change_mask, text, compute_selection, additive=False)
            self._add_mask_action(name, text, slot, shortcut)
        self._add_mask_action("load_mask", "Load Mask…", self._load_mask)
        self._add_mask_action("save_mask", "Save Mask…", self._save_mask)
        self._add_mask_action("mask_colour", "Mask Color…", self._prompt_mask_color)
        self._hide_action = self.actions["hide_mask"] = self._window.add_action(
            "Mask", "Hide Mask", self._update_opacity, name="hide_mask", shortcut="M", checked=False
        )
        self._add_mask_action("larger_brush", "Larger Brush", partial(self._resize_brush, 1), "]")
        self._add_mask_action(
            "smaller_brush", "Smaller Brush", partial(self._resize_brush, -1), "["
        )

    def _add_mask_action(
        self, name: str, text: str, slot: Callable[[], object], shortcut: str = ""
    ) -> None:
        has_picture = self._workspace.image.has_picture
        self.actions[name] = self._window.add_action(
            "Mask", text, slot, name=name, shortcut=shortcut, enabled=has_picture
        )

    def _select_suitable_tool(self) -> None:
        """Select the brush when a mask comes into use, and Pan when it goes out of use."""
        has_mask_tool = any(action.isChecked() for action in self._tool_actions)
        if self._workspace.is_mask_in_use() != has_mask_tool:
            if has_mask_tool:
                self._window.select_pan_tool()
            else:
                self.actions["brush"].setChecked(True)

    def _select_mask_operation(self) -> None:
        if not self._workspace.is_mask_in_use():
            self._window.choose_operation("inpaint")

    def _edit_step_mask(self) -> bool:
        """Direct the tools at the selected step's mask, and return whether it can have one."""
        steps = self._workspace.steps
        node = steps.selected_node
        if (
            node is None
            or get_operation(node.operation).mask_role != "blend"
            or node.operation in self.editor.step_mask_stores
        ):
            self._window.report_error(_GRADIENT_MESSAGE)
            return False
        steps.edits_mask.set_value(True)
        return True

    def _get_displayed_mask(self) -> Array | None:
        """Return the mask that the tools change, or None if it is absent or doesn't fit."""
        workspace, document = self._workspace, self._workspace.image.document
        mask: Array | None = None
        if workspace.steps.edits_mask.value:
            mask = None if self._step_mask is None else self._step_mask[1]
        elif document is not None and self._has_selection:
            mask = document.get_mask(workspace.image.frame)
        spec = workspace.display.spec
        return mask if mask is not None and spec is not None and mask.shape == spec.size else None

    def update_step_mask(self) -> None:
        steps, image = self._workspace.steps, self._workspace.image
        layer = None
        if image.document and steps.edits_mask.value and steps.selected_index is not None:
            layer = self.editor.get_step_mask(steps.selected_index, image.frame)
        if layer is not (self._step_mask[0] if self._step_mask else None):
            self._step_mask = None if layer is None else (layer, layer.to_array())
            self.overlay.redraw_region()
        elif self.sender() is steps.edits_mask:
            self.overlay.redraw_region()

    def _on_mask_changed(self, region: Rect | None) -> None:
        image = self._workspace.image
        if region is None:
            document = image.document
            self._has_selection = bool(document and document.get_mask(image.frame).any())
            self.update_step_mask()
        else:
            self._has_selection = True
            self._hide_action.setChecked(False)
        self.overlay.redraw_region(region)

    def _reset_overlay(self) -> None:
        spec = self._workspace.display.spec
        self.overlay.reset_layer(None if spec is None else spec.bounds)
        self.overlay.redraw_region()
        for brush in self._brushes:
            brush.forget_last_stroke()

    def _reset_state(self) -> None:
        self._hide_action.setChecked(False)
        self._workspace.options.limits_to_mask.set_value(False)

    def _update_opacity(self) -> None:
        opacity = self._workspace.options.overlay_opacity.value
        self._window.canvas.set_mask_opacity(0 if self._hide_action.isChecked() else opacity)

    def _resize_brush(self, direction: int) -> None:
        size = self._workspace.options.brush_size
        new_size = round(size.value * 1.2**direction + direction * 0.51)
        size.set_value(min(max(new_size, 1), MAX_BRUSH_SIZE))

    def _prompt_mask_color(self) -> None:
        color = QColorDialog.getColor(self.overlay.color, self._window, "Mask Color")
        if color.isValid():
            write_setting("mask_colour", color.name())
            self.overlay.set_color(color)

    def _on_shape_finished(self, mask_edit: MaskEdit) -> None:
        workspace = self._workspace
        if not workspace.image.has_picture():
            return
        shape, additive = mask_edit
        self.overlay.add_pending_edit(mask_edit)
        self._hide_action.setChecked(False)
        if additive and self._is_marking_removal() and workspace.options.heals_strokes.value:
            self._begin_new_hole()
            self.heal_requested.emit(mask_edit)
            return
        self._begin_new_hole()
        covers_halo = additive and self._covers_halos()
        region = shape.region.intersect_with(self._window.canvas.bounds)

        def compute_selection(mask: Array) -> selection.Selection:
            values = mask[region.slices].copy()
            rasterize_shape(shape, values, region, additive=additive)
            return region, values

        self.editor.change_mask(
            ("Brush" if additive else "Eraser") if isinstance(shape, Stroke) else "Selection",
            self._add_halo(compute_selection) if covers_halo else compute_selection,
            partial(self.overlay.remove_pending_edit, mask_edit),
            pixel_count=region.size * (_HALO_COST_FACTOR if covers_halo else 1),
            additive=additive,
        )

    def _is_marking_removal(self) -> bool:
        steps = self._workspace.steps
        return steps.operation == "inpaint" and not steps.edits_mask.value

    def _begin_new_hole(self) -> None:
        """Direct the form of a fill at the hole being marked, not at a selected step."""
        steps = self._workspace.steps
        if get_operation(steps.operation).mask_role == "hole" and not steps.edits_mask.value:
            steps.select_operation(steps.operation)

    def _covers_halos(self) -> bool:
        return self._is_marking_removal() and self._workspace.options.covers_halos.value

    def _add_halo(self, compute_selection: MaskSelector) -> MaskSelector:
        document, frame = self._document_controller.document, self._workspace.image.frame
        return lambda mask: selection.cover_halo(
            document.picture, frame, mask, compute_selection(mask)
        )

    def _select_object(self, outline: MaskEdit) -> None:
        self._begin_new_hole()
        document, frame = self._document_controller.document, self._workspace.image.frame
        step_index, bounds = self._get_step_index(), self._window.canvas.bounds
        region = outline.shape.region.intersect_with(bounds)
        inside = outline.shape.rasterize_region(region)
        if not inside.any():
            return

        def prepare_selector() -> Generator[None, None, MaskSelector]:
            picture = document.picture if step_index is None else document.get_input(step_index)
            loop = np.zeros(bounds.shape, bool)
            loop[region.slices] = inside
            yield
            selected = select_object(picture, loop, frame=frame)
            return partial(selection.combine_masks, selected=selected, additive=outline.additive)

        self._hide_action.setChecked(False)
        self.editor.prepare_and_change_mask(
            "Select Object", prepare_selector, additive=outline.additive
        )

    def _draw_gradient(self, line: QLineF, additive: bool) -> None:
        if not self._edit_step_mask():
            return
        start, end = (line.x1(), line.y1()), (line.x2(), line.y2())
        bounds = self._window.canvas.bounds

        def prepare_selector() -> Generator[None, None, MaskSelector]:
            yield
            weights = rasterize_gradient(start, end, bounds)
            return partial(selection.combine_masks, selected=weights, additive=additive)

        self.editor.prepare_and_change_mask("Gradient", prepare_selector, additive=additive)

    def _select_by_color(self, x: int, y: int, additive: bool) -> None:
        display, options = self._workspace.display, self._workspace.options
        assert display.after is not None
        self._begin_new_hole()
        covers_halo = additive and self._covers_halos()
        find_similar_colors = partial(
            selection.select_similar_colors,
            display.after.pixels,
            display.transform,
            (x, y),
            options.tolerance.value,
            contiguous=options.selects_contiguous.value,
        )

        def prepare_selector() -> Generator[None, None, MaskSelector]:
            selected = yield from find_similar_colors()
            selector = partial(selection.combine_masks, selected=selected, additive=additive)
            return self._add_halo(selector) if covers_halo else selector

        self.editor.prepare_and_change_mask("Magic Wand", prepare_selector, additive=additive)

    def _get_step_index(self) -> int | None:
        """Return the index of the step whose mask the tools edit; None for the selection mask."""
        steps = self._workspace.steps
        return steps.selected_index if steps.edits_mask.value else None

    def _get_mask_size(self) -> tuple[int, int]:
        document, index = self._document_controller.document, self._get_step_index()
        return document.get_input_spec(len(document.nodes) if index is None else index).size

    def _load_mask(self) -> None:
        size = self._get_mask_size()

        def prepare_selector(path: Path) -> Generator[None, None, MaskSelector]:
            bits = read_mask(path, size)
            yield
            return partial(selection.replace_mask, selected=bits)

        if path := dialogs.prompt_open_path(
            self._window, "Load Mask", dialogs.build_image_filter()
        ):
            self.editor.prepare_and_change_mask("Load Mask", partial(prepare_selector, path))

    def _save_mask(self) -> None:
        document = self._document_controller.document
        name = f"{document.path.stem}-mask.png" if document.path else "mask.png"
        filters = "PNG (*.png);;TIFF (*.tif *.tiff)"
        if path := dialogs.prompt_save_path(self._window, "Save Mask", name, filters):
            frame = self._workspace.image.frame
            mask = self._step_mask[1] if self._step_mask else document.get_mask(frame)
            self._document_controller.enqueue_job(
                partial(write, path, mask),
                on_done=lambda _: self._window.show_status(f"Saved {path.name}."),
                label="Saving",
                interruptible=False,
            )

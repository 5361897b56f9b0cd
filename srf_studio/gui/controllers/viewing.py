"""Canvas display: zoom, before/after comparison, the residual view and the loupe."""

from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QAction, QActionGroup, QImage, QKeyEvent, QKeySequence

from srf_studio.core.arrays import Rect
from srf_studio.files.levels import Levels, rescale_to_dtype
from srf_studio.gui.canvas.image_view import ImageView
from srf_studio.gui.canvas.layer import Layer, to_qimage
from srf_studio.gui.canvas.loupe import LOUPE_SIZE
from srf_studio.gui.canvas.pyramid import Pyramid
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.widgets import (
    create_icon_button,
    create_label,
    create_row,
    create_spin_box,
    wrap_layout,
)
from srf_studio.gui.state.view import IMAGE_VIEW, RESIDUAL_VIEW
from srf_studio.gui.window import MainWindow

_Key = QKeySequence.StandardKey
_IMAGE_VIEWS = (IMAGE_VIEW, RESIDUAL_VIEW)
_LOUPE_OPERATIONS = ("denoise", "sharpen", "deconvolve")
"""The operations whose effect is invisible when zoomed out."""
_MAX_FULL_PREVIEW_PIXELS = 2 * LOUPE_SIZE**2
_ZOOM_FACTORS = (*(1 / n for n in (64, 32, 16, 8, 6, 4, 3, 2, 1.5)), 1, 2, 3, 4, 6, 8, 16, 32)


class ViewController(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace, self._canvas = window, window.workspace, window.canvas
        self._before_layer: Layer | None = None
        self._after_layer: Layer | None = None
        self._residual_layer: Layer | None = None
        self._loupe_dismissed = False
        self._comparison_view = ImageView()
        self._comparison_view.set_caption("Before")
        self._comparison_view.hide()
        window.areas.canvas_row.insertWidget(0, self._comparison_view, 1)
        window.areas.canvas_row.setStretchFactor(self._canvas, 1)
        self._add_actions()
        self._gain_spin_box = create_spin_box("Amplify what was removed", 1, 64, suffix="×")
        self._gain_spin_box.setAccessibleName("Amplify")
        self._gain_spin_box.setValue(4)
        self._gain_spin_box.valueChanged.connect(lambda: self._redraw_region(None))
        window.add_view(
            IMAGE_VIEW, "Hold \\ for the original. The wheel zooms, and Space with a drag pans."
        )
        window.add_view(
            RESIDUAL_VIEW,
            "The original minus the result, under any method; it should hold noise and no detail.",
            options=wrap_layout(create_row(create_label("Amplify"), self._gain_spin_box)),
        )
        workspace = self._workspace
        workspace.image.document_changed.connect(self._reset_state)
        workspace.display.pixels_changed.connect(self._redraw_region)
        workspace.display.transform_changed.connect(lambda: self._redraw_region(None))
        workspace.display.geometry_changed.connect(self._create_layers)
        for signal in (
            workspace.view.name.changed,
            workspace.view.shows_original.changed,
            workspace.runs.discarded,
        ):
            signal.connect(self._update_layers)
        workspace.runs.started.connect(self._auto_enable_loupe)
        self._canvas.moved.connect(self._update_preview_region)
        self._canvas.loupe_moved.connect(self._update_preview_region)
        self._canvas.tool_changed.connect(self._hide_loupe_for_tool)
        for view in (self._canvas, self._comparison_view):
            view.hovered.connect(workspace.view.cursor.set_value)
        window.installEventFilter(self)

    def _add_actions(self) -> None:
        window, canvas = self._window, self._canvas
        add_action = partial(window.add_action, "View", enabled=self._workspace.image.has_picture)
        add_action(
            "Zoom &In",
            partial(self._step_zoom, 1),
            name="zoom_in",
            shortcut=[_Key.ZoomIn, "Ctrl+="],
        )
        add_action(
            "Zoom &Out", partial(self._step_zoom, -1), name="zoom_out", shortcut=_Key.ZoomOut
        )
        fit_action = add_action(
            "&Fit",
            canvas.fit_to_viewport,
            name="fit",
            shortcut="Ctrl+0",
            icon="fit-to-screen-outline",
        )
        actual_size_action = add_action(
            "&100%", self._zoom_to_actual_size, name="actual_size", shortcut="Ctrl+1"
        )
        actual_size_action.setIconText("1:1")
        add_action = partial(add_action, enabled=self._is_image_view_active)
        self._loupe_action = add_action(
            "&Loupe",
            self._update_layers,
            name="loupe",
            shortcut="Z",
            icon="magnify",
            tooltip="Loupe: part of a zoomed-out image at 100%",
            checked=False,
        )
        self._loupe_action.triggered.connect(self._on_loupe_triggered)
        window.get_menu("View").addSeparator()
        add_action = partial(add_action, slot=self._update_layers, checked=False)
        self._split_action = add_action(
            "&Split Before and After", name="split", shortcut="Y", icon="compare"
        )
        self._side_by_side_action = add_action(
            "Side &by Side", name="side_by_side", shortcut="Shift+Y", icon="view-column-outline"
        )
        modes = QActionGroup(self)
        modes.setExclusionPolicy(QActionGroup.ExclusionPolicy.ExclusiveOptional)
        modes.addAction(self._split_action)
        modes.addAction(self._side_by_side_action)
        window.get_menu("View").addSeparator()
        window.add_menu("View", "&Views")
        window.add_menu("View", "Pan&els")
        window.add_action(
            None, "Move Between Image and Panel", window.areas.toggle_focus, shortcut="F6"
        )
        buttons: list[QAction] = [
            self._split_action,
            self._side_by_side_action,
            self._loupe_action,
            fit_action,
            actual_size_action,
        ]
        for action in buttons:
            window.areas.view_bar.addWidget(create_icon_button(action))
        window.areas.view_bar.addSpacing(4)

    def _is_image_view_active(self) -> bool:
        return (
            self._workspace.image.has_picture() and self._workspace.view.name.value in _IMAGE_VIEWS
        )

    def _step_zoom(self, direction: int) -> None:
        zoom = self._canvas.zoom
        next_factors = [
            factor for factor in _ZOOM_FACTORS[::direction] if (factor / zoom) ** direction > 1.01
        ]
        self._canvas.set_zoom(next_factors[0] if next_factors else zoom * 2.0**direction)

    def _zoom_to_actual_size(self) -> None:
        loupe = self._canvas.loupe
        self._canvas.set_view_center(
            loupe.region_center if loupe.visible else self._canvas.center, 1
        )

    def _reset_state(self) -> None:
        self._loupe_dismissed = False
        self._loupe_action.setChecked(False)
        if (
            self._workspace.view.name.value == RESIDUAL_VIEW
        ):  # A new document's residual is uniform gray.
            self._window.show_view(IMAGE_VIEW)
        self._canvas.fit_to_viewport()

    def _create_layers(self) -> None:
        self._canvas.loupe.reset_center()
        before, after = self._workspace.display.before, self._workspace.display.after
        self._before_layer = self._after_layer = self._residual_layer = None
        if before is not None and after is not None:
            self._before_layer, self._after_layer = (
                Layer(after.bounds, partial(self._render_image, is_before=is_before))
                for is_before in (True, False)
            )
            self._residual_layer = Layer(
                after.bounds, partial(self._render_residual, before, after)
            )
        self._update_layers()

    def _on_loupe_triggered(self, checked: bool) -> None:
        self._loupe_dismissed = not checked

    def _auto_enable_loupe(self) -> None:
        run, full_region = self._workspace.runs.current, self._canvas.bounds
        if (
            run
            and run.node.operation in _LOUPE_OPERATIONS
            and self._canvas.tool is None
            and run.region != full_region
            and not self._loupe_dismissed
        ):
            self._loupe_action.setChecked(True)

    def _hide_loupe_for_tool(self) -> None:
        if self._canvas.tool is not None:
            self._loupe_action.setChecked(False)

    def _redraw_region(self, region: Rect | None) -> None:
        for layer in (
            self._after_layer,
            self._residual_layer,
            self._before_layer if region is None else None,
        ):
            if layer is not None:
                layer.invalidate_region(region)
        if region is None or self._canvas.caption != self._get_caption():
            self._update_layers()
        else:
            self._canvas.update_region(region)

    def _get_caption(self) -> str:
        workspace = self._workspace
        if workspace.view.shows_original.value:
            return "Original"
        if workspace.runs.current is not None and workspace.runs.current.preview:
            return "Preview, not applied"
        if workspace.steps.displayed_step_count < len(workspace.image.nodes):
            return "Later steps hidden"
        return (
            "After"
            if self._side_by_side_action.isChecked() and self._is_image_view_active()
            else ""
        )

    def _render_image(self, region: Rect, level: int, *, is_before: bool) -> QImage:
        return to_qimage(self._workspace.display.render_region(region, level, is_before=is_before))

    def _render_residual(self, before: Pyramid, after: Pyramid, region: Rect, level: int) -> QImage:
        workspace = self._workspace
        before_pixels, after_pixels = (
            pyramid.read_region(region, level)[..., workspace.display.samples]
            for pyramid in (before, after)
        )
        with np.errstate(invalid="ignore", over="ignore"):
            residual = np.nan_to_num(before_pixels.astype(float) - after_pixels)
        half_range = (
            (workspace.display.levels.white - workspace.display.levels.black)
            / self._gain_spin_box.value()
            / 2
        )
        return to_qimage(rescale_to_dtype(residual, Levels(-half_range, half_range), np.uint8))

    def _update_layers(self) -> None:
        canvas, workspace = self._canvas, self._workspace
        shows_residual = workspace.view.name.value == RESIDUAL_VIEW
        comparing = (
            workspace.view.name.value == IMAGE_VIEW
            and not self._workspace.view.shows_original.value
        )
        side_by_side = (
            self._side_by_side_action.isChecked() and workspace.view.name.value in _IMAGE_VIEWS
        )
        layer = (
            self._before_layer
            if workspace.view.shows_original.value
            else self._residual_layer
            if shows_residual
            else self._after_layer
        )
        canvas.set_caption(self._get_caption())
        canvas.set_before_layer(
            self._before_layer if comparing and self._split_action.isChecked() else None
        )
        canvas.set_loupe_enabled(
            self._loupe_action.isChecked() and workspace.view.name.value in _IMAGE_VIEWS
        )
        picture = workspace.image.picture
        is_transparent = picture is not None and "alpha" in picture.samples
        canvas.set_layer(layer, is_transparent=is_transparent)
        self._comparison_view.set_layer(self._before_layer, is_transparent=is_transparent)
        if side_by_side == self._comparison_view.isHidden():
            self._comparison_view.setVisible(side_by_side)
            if side_by_side:
                self._comparison_view.link_view(canvas)
            else:
                self._comparison_view.unlink_view()
        self._update_preview_region()

    def _update_preview_region(self) -> None:
        canvas = self._canvas
        if canvas.bounds.size <= _MAX_FULL_PREVIEW_PIXELS:
            region = canvas.bounds
        else:
            region = canvas.loupe.region if canvas.zoomed_out else canvas.get_visible_region()
        self._workspace.view.preview_region.set_value(region)

    def _set_original_visible(self, pressed: bool) -> None:
        self._workspace.view.shows_original.set_value(pressed)

    @called_by_qt
    def eventFilter(self, target: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.WindowDeactivate:
            self._set_original_visible(False)
            self._canvas.set_space_pressed(False)
        elif event.type() in (QEvent.Type.KeyPress, QEvent.Type.KeyRelease):
            assert isinstance(event, QKeyEvent)
            pressed = event.type() == QEvent.Type.KeyPress
            if event.key() == Qt.Key.Key_Backslash and not event.isAutoRepeat():
                self._set_original_visible(pressed)
            elif event.key() == Qt.Key.Key_Space and not event.isAutoRepeat():
                self._canvas.set_space_pressed(pressed)
        return False

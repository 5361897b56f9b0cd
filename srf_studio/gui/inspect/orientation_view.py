"""The orientation field view, drawn with or without the underlying image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from PySide6.QtCore import QObject

from srf_studio.analysis.glyphs import Glyph
from srf_studio.analysis.maps import (
    Quantity,
    Sprite,
    compute_glyph_step,
    render_glyph_sprite,
    render_orientation_map,
)
from srf_studio.analysis.measurements import FrameMeasurer, MeasurementOptions
from srf_studio.analysis.overview import TensorField, compute_effective_rho, compute_tensor_field
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.tensor import Tensor
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.gui.inspect.overlay import Legend, Overlay, OverlayImage
from srf_studio.gui.inspect.refresher import Refresher, TaskFunction
from srf_studio.gui.inspect.rendering import (
    RenderResult,
    choose_pyramid_level,
    compute_render_region,
)
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.panels.widgets import (
    create_checkbox,
    create_options_combo_box,
    create_row,
    wrap_layout,
)
from srf_studio.gui.window import MainWindow
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.progress import ProgressUpdate

VIEW_NAME = "Orientation"


@dataclass(frozen=True)
class _RenderRequest:
    source: PixelSource
    region: Rect
    level: int
    options: MeasurementOptions
    quantity: Quantity | None
    glyph: Glyph | None
    zoom: float
    """Screen points per image pixel."""
    pixel_ratio: float
    read_display_pixels: Callable[[], Array] | None
    """Returns the 8-bit display pixels. None if the image is hidden."""
    hole_mask: Mask | None
    steering_updates: list[ProgressUpdate]
    """The updates whose tensor replaces the measured one: in `hole_mask`, or else everywhere."""
    get_gain: Callable[[], float]
    """Returns the scale factor from image intensities to solver units."""

    def render_overlay(self) -> RenderResult:
        field, sprites, scale = self._compute_field(), [], None
        if self.quantity is not None:
            orientation = field.tensor.compute_orientation()
            colors, scale = render_orientation_map(
                orientation, self.quantity, self._compute_luminance()
            )
            sprites.append(Sprite.from_cells(field.region, field.step, colors))
        if self.glyph is not None:
            sprites.append(render_glyph_sprite(field, self.glyph, self.zoom, self.pixel_ratio))
        rho, note_text = self.options.rho, ""
        effective_rho = compute_effective_rho(rho, field.step)
        if self.steering_updates:
            location = "preview region" if self.hole_mask is None else "fill"
            note_text = f"In the {location}:\nthe steering tensor"
        elif self.options.matches_steering and effective_rho > rho:
            note_text = f"ρ = {effective_rho:g} at this zoom"
        images = list(map(OverlayImage.from_sprite, sprites))
        return RenderResult(
            images, scale, note_text, self.quantity == "angle", self.read_display_pixels is None
        )

    def _compute_field(self) -> TensorField:
        hole, step = self.hole_mask, 1 << self.level
        source = self.source if hole is None else self.source.exclude_hole(hole)
        field = (
            compute_tensor_field(source, self.region, self.options.rho, step)
            if self.options.matches_steering
            else FrameMeasurer(source, self.options).compute_field(self.region, step)
        )
        for update in self.steering_updates:
            tensor = Tensor(*update.maps["tensor"] / np.float32(self.get_gain() ** 2))
            field.copy_from(
                TensorField(update.region, 1, tensor),
                np.ones(update.region.shape, bool) if hole is None else hole[update.region.slices],
            )
        return field

    def _compute_luminance(self) -> Array | None:
        if self.read_display_pixels is None:
            return None
        gray = cv2.cvtColor(self.read_display_pixels(), cv2.COLOR_RGB2GRAY)
        # Offset by 0.15 so that hues remain visible in shadows.
        luminance: Array = gray * np.float32(0.85 / 255) + np.float32(0.15)
        return luminance


class OrientationView(QObject):
    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        super().__init__(window)
        self._inspection, self._canvas = inspection, window.canvas
        self._workspace = window.workspace
        self.overlay, self.legend = Overlay(window.canvas, window.workspace), Legend(window.canvas)
        self.quantity_combo = create_options_combo_box(
            "orientation_map",
            "What the colors show.",
            {"Angle": "angle", "Coherence": "coherence", "Energy": "energy", "No map": None},
        )
        self.glyph_combo = create_options_combo_box(
            "orientation_glyphs",
            "Marks along the structure, longer or narrower where it is more coherent.",
            {"Lines": "lines", "Ellipses": "ellipses", "No glyphs": None},
        )
        tooltip = "Show the field over the image, instead of alone."
        self.show_image_checkbox = create_checkbox(
            "Image", tooltip, name="orientation_over_picture", checked=True
        )
        self.steering_checkbox = create_checkbox(
            "Steering",
            "Show the tensor that steers the solver in this run, instead of the result's own.",
            name="orientation_steering",
            checked=True,
        )
        slider = inspection.create_rho_slider()
        slider.arrange_in_row(70)
        window.add_view(
            VIEW_NAME,
            "Which way the image's structure runs, and how clearly.",
            options=wrap_layout(
                create_row(
                    self.steering_checkbox,
                    self.quantity_combo,
                    self.glyph_combo,
                    self.show_image_checkbox,
                    slider,
                    spacing=12,
                )
            ),
        )
        self.refresher = Refresher(
            window.jobs,
            self._create_task,
            self._show_result,
            inspection.measurement_settings_changed,
            inspection.pixels_changed,
            inspection.viewport_changed,
            self._workspace.image.mask_changed,
            self._workspace.steps.selection_changed,
            self.quantity_combo.currentIndexChanged,
            self.glyph_combo.currentIndexChanged,
            self.show_image_checkbox.toggled,
            self.steering_checkbox.toggled,
            inspection.iteration_changed,
        )
        self._workspace.view.name.changed.connect(self._reset_state)
        self._workspace.display.geometry_changed.connect(self._reset_state)

    def _reset_state(self) -> None:
        self._show_result(RenderResult([], None, ""))
        self.refresher.restart_refresh()

    def _select_steering(self) -> tuple[Mask | None, list[ProgressUpdate]]:
        """Return the mask to exclude from measurement, and the updates whose tensor to display."""
        inspection, run = self._inspection, self._workspace.runs.current
        updates = inspection.displayed_updates
        has_tensor = (
            bool(updates)
            and all("tensor" in update.maps for update in updates)
            and inspection.subject == "Result"
            and not self._workspace.display.samples.start  # Maps describe the first plane only.
        )
        self.steering_checkbox.setVisible(has_tensor)
        is_inpainting = run is not None and run.node.operation == "inpaint"
        if run is not None and has_tensor and self.steering_checkbox.isChecked():
            return run.mask if is_inpainting else None, updates
        if run is not None and is_inpainting and inspection.subject == "Result":
            return None if updates else run.mask, []
        return inspection.get_hole_mask(), []

    def _create_task(self) -> TaskFunction | None:
        inspection, workspace, canvas = self._inspection, self._workspace, self._canvas
        source, pyramid = inspection.get_source(), inspection.get_pyramid(inspection.subject)
        picture = workspace.image.picture
        if (
            workspace.view.name.value != VIEW_NAME
            or source is None
            or pyramid is None
            or picture is None
        ):
            return None
        level, display = choose_pyramid_level(canvas), workspace.display.transform
        glyph, zoom = self.glyph_combo.currentData(), canvas.zoom / canvas.devicePixelRatioF()
        region = compute_render_region(
            canvas, max(1 << level, compute_glyph_step(glyph, zoom) if glyph else 1)
        )
        hole_mask, steering_updates = self._select_steering()
        frame = workspace.image.frame
        request = _RenderRequest(
            source,
            region,
            level,
            inspection.options,
            self.quantity_combo.currentData(),
            glyph,
            zoom,
            canvas.devicePixelRatioF(),
            (lambda: display(pyramid.read_region(region, level)))
            if self.show_image_checkbox.isChecked()
            else None,
            hole_mask,
            steering_updates,
            cache(lambda: PlaneStatistics.from_plane(picture, picture.list_planes(frame)[0]).gain),
        )
        return request.render_overlay if region.size else None

    def _show_result(self, rendering: RenderResult) -> None:
        self.overlay.set_images(rendering.images, hide_image=rendering.hide_image)
        self.legend.set_content(
            rendering.scale, rendering.note_text, show_wheel=rendering.show_wheel
        )

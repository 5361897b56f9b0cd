"""Sharpen and Enlarge: a blur radius slider that displays the estimate."""

from functools import partial

from PySide6.QtCore import QSignalBlocker

from srf_studio.core.arrays import Array
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.widgets import LayoutItem, Slider, create_checkbox, create_note
from srf_studio.gui.step_preview import compute_step_map
from srf_studio.operations import get_operation
from srf_studio.operations.sharpen import SharpenParameters
from srf_studio.operations.upscale import UpscaleParameters, describe_upscaled
from srf_studio.pipeline.node import Node


class SharpenExtension(Extension):
    replaced_fields: tuple[str, ...] = ("radius",)
    checkbox_text = "Estimate the radius"

    def create_controls(self) -> list[LayoutItem]:
        field = get_operation(self.operation).parameter_type.describe_field("radius")
        self._runner = self.window.jobs.create_runner()
        self._input_key: object = None
        self._estimates: list[float] | None = None
        """The radius of each channel; None while it is being measured."""
        self._slider = Slider(
            field.title,
            field.minimum,
            field.maximum,
            field.description,
            name=f"{self.operation}_radius",
            suffix=" px",
            decimals=2,
        )
        self._slider.changed.connect(lambda radius: self.set_radius(radius, self._slider.drag_id))
        tooltip = "Measure the blur of the sharpest edges. Moving the slider overrides it."
        self._checkbox = create_checkbox(
            self.checkbox_text, tooltip, name=f"{self.operation}_estimates_radius"
        )
        self._checkbox.toggled.connect(self._set_estimating)
        self._note = create_note()
        workspace = self.workspace
        for signal in (
            workspace.parameters.changed,
            workspace.steps.selection_changed,
            workspace.image.picture_changed,
            workspace.image.mask_changed,
            workspace.options.limits_to_mask.changed,
        ):
            signal.connect(self._update_estimate)
        return [self._slider, self._checkbox, self._note]

    def get_radius(self) -> float | None:
        """Return the radius of the current parameters; None if it is estimated."""
        radius: float | None = self.get_value("radius")
        return radius

    def set_radius(self, radius: float | None, drag_id: object = None) -> None:
        self.change_values(drag_id, radius=radius)

    def _set_estimating(self, is_estimating: bool) -> None:
        self.set_radius(None if is_estimating else self._slider.get_value())

    def _update_estimate(self) -> None:
        workspace, document = self.workspace, self.workspace.image.document
        if document is None or workspace.steps.operation != self.operation:
            self._runner.cancel_job()
            self._input_key = None
            return
        index, frame = workspace.steps.get_input_index(self.operation), workspace.image.frame
        if self.get_radius() is None and (document.is_rendered or index < len(document.nodes)):
            step = workspace.steps.edited_node or self.controllers.operations.create_node(
                self.operation
            )
            node = Node("sharpen", SharpenParameters(), step.get_mask(frame))
            if (key := (document.nodes[:index], node)) != self._input_key:
                self._input_key, self._estimates = key, None
                self._runner.start_job(
                    partial(compute_step_map, document, index, node, frame, "blur_radii"),
                    on_done=self._store_estimates,
                )
        self._show_radius()

    def _store_estimates(self, radii: Array | None) -> None:
        self._estimates = [] if radii is None else radii.tolist()
        self._show_radius()

    def _show_radius(self) -> None:
        radius, estimates, text = self.get_radius(), self._estimates, ""
        with QSignalBlocker(self._checkbox):
            self._checkbox.setChecked(radius is None)
        if radius is None:
            radius = max(estimates or [0])
            if estimates is None:
                text = "Measuring the blur…"
            elif len(estimates) > 1:
                text = "By channel: " + ", ".join(f"{value:.2f}" for value in estimates)
            elif estimates and not radius:
                text = "The image is already sharp, so no blur is removed."
        self._slider.set_value(radius)
        self._note.setText(text)
        self._note.setVisible(bool(text))


class UpscaleExtension(SharpenExtension):
    replaced_fields = ("radius", "deblur")
    checkbox_text = "Estimate the blur and remove it"

    def create_controls(self) -> list[LayoutItem]:
        self._size_label = create_note()
        workspace = self.workspace
        for signal in (
            workspace.parameters.changed,
            workspace.steps.selection_changed,
            workspace.image.history_changed,
        ):
            signal.connect(self._show_size)
        return [self._size_label, *super().create_controls()]

    def get_radius(self) -> float | None:
        radius = super().get_radius()
        return radius if self.get_value("deblur") else radius or 0

    def set_radius(self, radius: float | None, drag_id: object = None) -> None:
        self.change_values(drag_id, radius=radius or None, deblur=radius is None)

    def _set_estimating(self, is_estimating: bool) -> None:
        self.set_radius(None if is_estimating else 0)

    def _show_size(self) -> None:
        workspace, document = self.workspace, self.workspace.image.document
        if document is not None and workspace.steps.operation == self.operation:
            spec = document.get_input_spec(workspace.steps.get_input_index(self.operation))
            output_spec = describe_upscaled(spec, UpscaleParameters(scale=self.get_value("scale")))
            sizes = (f"{width} × {height}" for height, width in (spec.size, output_spec.size))
            self._size_label.setText(" → ".join(sizes) + " pixels")

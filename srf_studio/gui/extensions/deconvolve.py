"""Deconvolve: one PSF source at a time, a tool for the motion path, and a view of the PSF."""

from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QPainter, QPixmap

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.reading import read
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.canvas.retouch_tools import PathTool, draw_polyline
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.editors import Editor, create_editor
from srf_studio.gui.panels.widgets import (
    LayoutItem,
    create_label,
    create_note,
    create_options_combo_box,
    create_row,
    create_toggle_button,
)
from srf_studio.operations.anchoring import align_points
from srf_studio.restore.deconvolution_settings import DeconvolutionSettings, create_psf

_THUMBNAIL_SIZE = 64
_NO_SOURCE = {"psf": None, "beads": False, "motion_path": None, "numerical_aperture": None}
_SOURCE_LABELS = {
    "File": "psf",
    "Motion path": "motion_path",
    "Beads or stars": "beads",
    "Optics": "numerical_aperture",
}
_PROMPTS = {
    "psf": "Choose an image of the point spread function.",
    "motion_path": "Zoom in, and trace the streak that a point of light has left.",
    "beads": "Isolated beads or stars in the image give the point spread function.",
    "numerical_aperture": "Set the numerical aperture of the objective.",
}
_FIELD_SOURCES = {"psf": "psf"} | dict.fromkeys(
    ("numerical_aperture", "wavelength", "confocal", "refractive_index", "pixel_size", "z_spacing"),
    "numerical_aperture",
)


class DeconvolveExtension(Extension):
    replaced_fields = (*_FIELD_SOURCES, "beads", "sigma")

    def create_controls(self) -> list[LayoutItem]:
        window, workspace = self.window, self.workspace
        self._runner = window.jobs.create_runner()
        self._psf_key: object = None
        self._last_source: str | None = None
        self._path_action = self.add_tool(
            PathTool(window.canvas, self._set_motion_path),
            "Motion Path",
            name="motion_path",
            icon="",
            shortcut="",
            tooltip="trace the streak that a point of light has left",
        )
        self.tool_action = None
        self._path_button = create_toggle_button(self._path_action, "Draw the Path")
        self._source_box = create_options_combo_box(
            "psf_source", "Where the point spread function comes from.", _SOURCE_LABELS
        )
        self._source_box.setAccessibleName("PSF source")
        self._source_box.currentIndexChanged.connect(self._on_source_selected)
        self._path_action.triggered.connect(lambda: self._show_source("motion_path"))
        self._editors = {name: self._create_editor(name) for name in (*_FIELD_SOURCES, "sigma")}
        self._thumbnail, self._note = create_label(name="psf_thumbnail"), create_note()
        self._thumbnail.setFixedSize(_THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
        window.canvas.overlay_painters.append(self._paint_motion_path)
        self.controllers.operations.override_action(self.operation, self._request_source)
        workspace.parameters.changed.connect(self._show_parameters)
        for signal in (workspace.steps.selection_changed, workspace.image.picture_changed):
            signal.connect(self._update_psf)
        self._show_parameters(self.operation)
        *source_widgets, sigma_widget = (editor.widget for editor in self._editors.values())
        return [
            create_row(create_label("PSF from"), None, self._source_box),
            *source_widgets,
            self._path_button,
            create_row(self._thumbnail, self._note, spacing=10),
            sigma_widget,
        ]

    def _create_editor(self, name: str) -> Editor:
        editor = create_editor(
            DeconvolutionSettings.describe_field(name), partial(self._set_value, name)
        )
        assert editor is not None
        editor.control.setObjectName(f"{self.operation}_{name}")
        return editor

    def _get_source(self) -> str | None:
        """Return the name of the field that sets the PSF, if any does."""
        return next((k for k, unset in _NO_SOURCE.items() if self.get_value(k) is not unset), None)

    def _set_value(self, name: str, value: Any, drag_id: object = None) -> None:
        if isinstance(value, Path):
            self.window.file_runner.start_job(
                partial(read, value), on_done=partial(self._set_value, name)
            )
        elif name in _NO_SOURCE:
            self.change_values(drag_id, **(_NO_SOURCE | {name: value}))
        elif self._get_source() is not None:
            self.change_values(drag_id, **{name: value})
        else:  # An edit would start a preview, which needs a PSF.
            parameters = self.workspace.parameters
            settings = parameters.get_parameters(self.operation).with_changes(**{name: value})
            parameters.load_parameters(self.operation, settings)

    def _set_motion_path(self, points: Array, additive: bool) -> None:
        document, spec = self.workspace.image.document, self.workspace.display.spec
        if additive and document is not None and spec is not None:
            index = self.workspace.steps.get_input_index(self.operation)
            points = align_points(points, spec.anchor_transform, document.get_input_spec(index))
            self._set_value("motion_path", points)

    def _paint_motion_path(self, painter: QPainter) -> None:
        document, spec = self.workspace.image.document, self.workspace.display.spec
        points = self.get_value("motion_path") if self._path_action.isChecked() else None
        if points is not None and document is not None and spec is not None:
            index = self.workspace.steps.get_input_index(self.operation)
            transform = document.get_input_spec(index).anchor_transform
            draw_polyline(painter, align_points(points, transform, spec))

    def _request_source(self) -> bool:
        """Return True, so that no step is added, if the displayed PSF source is not set."""
        if self._get_source() == self._source_box.currentData():
            return False
        self.window.choose_operation(self.operation)
        self.window.report_error(_PROMPTS[self._source_box.currentData()])
        return True

    def _on_source_selected(self) -> None:
        source = self._source_box.currentData()
        if source == "beads":
            self._set_value("beads", True)
        elif source == "motion_path":
            self._path_action.setChecked(True)
        self._show_source(source)

    def _show_parameters(self, operation: str) -> None:
        if operation == self.operation:
            for name, editor in self._editors.items():
                with QSignalBlocker(editor.control):
                    editor.show_value(self.get_value(name))
            # An option of the optics may be set before its numerical aperture.
            source = self._get_source()
            new_source, self._last_source = source != self._last_source and source, source
            self._show_source(new_source or self._source_box.currentData())

    def _show_source(self, source: str) -> None:
        with QSignalBlocker(self._source_box):
            self._source_box.setCurrentIndex(self._source_box.findData(source))
        for name, field_source in _FIELD_SOURCES.items():
            self._editors[name].widget.setHidden(field_source != source)
        self._path_button.setHidden(source != "motion_path")
        if source != "motion_path" and self._path_action.isChecked():
            self.window.select_pan_tool()
        self._update_psf()

    def _update_psf(self) -> None:
        workspace, document = self.workspace, self.workspace.image.document
        source = self._source_box.currentData()
        is_displayed = workspace.steps.operation == self.operation and source == self._get_source()
        if document is None or not is_displayed:
            self._runner.cancel_job()
            self._psf_key = None
            self._show_message(_PROMPTS[source])
            return
        index, frame = workspace.steps.get_input_index(self.operation), workspace.image.frame
        settings = cast(DeconvolutionSettings, workspace.parameters.get_parameters(self.operation))

        def compute_psf() -> Array:
            picture = document.get_input(index)
            return create_psf(settings, picture, picture.list_planes(frame))

        key = document.nodes[:index], settings, frame
        if key != self._psf_key and (document.is_rendered or index < len(document.nodes)):
            self._psf_key = key
            self._runner.start_job(compute_psf, on_done=self._show_psf, on_failed=self._show_error)

    def _show_psf(self, psf: Array) -> None:
        projection = psf.reshape(-1, *psf.shape[-2:]).max(axis=0).clip(0)
        pixels = np.rint(255 * np.sqrt(projection / projection.max())).astype(np.uint8)
        pixmap = QPixmap.fromImage(to_qimage(pixels[..., None]))
        self._show_message(f"The PSF: {' × '.join(map(str, psf.shape[::-1]))} pixels")
        self._thumbnail.setPixmap(
            pixmap.scaled(self._thumbnail.size(), Qt.AspectRatioMode.KeepAspectRatio)
        )
        self._thumbnail.show()

    def _show_error(self, error: Exception) -> None:
        if isinstance(error, InvalidInputError):
            self._show_message(str(error))
        else:
            self.window.report_error(error)

    def _show_message(self, text: str) -> None:
        self._thumbnail.hide()
        self._note.setText(text)

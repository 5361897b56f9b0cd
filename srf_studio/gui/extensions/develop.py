"""Develop: white balance controls and Auto exposure. A document has one such step, the first."""

from functools import partial

from PySide6.QtWidgets import QToolButton

from srf_studio.core.arrays import Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import RawSource
from srf_studio.gui.canvas.mask_tools import ColorPickerTool
from srf_studio.gui.extensions.develop_preview import DevelopPreview
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.form import ParameterForm
from srf_studio.gui.panels.widgets import (
    LayoutItem,
    Slider,
    create_column,
    create_icon_button,
    create_label,
    create_options_combo_box,
    create_row,
    format_tooltip,
    wrap_layout,
)
from srf_studio.gui.theme import create_icon
from srf_studio.operations.develop import (
    DevelopParameters,
    estimate_parameters,
    measure_white_balance,
)
from srf_studio.pipeline.node import Node

_PICKER_RADIUS = 4
_CUSTOM_FIELDS = ("neutral_region", "temperature", "tint")


class DevelopExtension(Extension):
    replaced_fields = ("white_balance", *_CUSTOM_FIELDS)
    has_auto_button = False

    def create_controls(self) -> list[LayoutItem]:
        self.controllers.operations.override_action(self.operation, self._replace_first_step)
        runners = [self.window.jobs.create_runner() for _ in range(3)]
        self._picker_runner, self._exposure_runner, self._readout_runner = runners
        self._picker_action = self.add_tool(
            ColorPickerTool(self.window.canvas, lambda x, y, _: self._pick_neutral(x, y)),
            "White Balance",
            name="white_balance_picker",
            icon="",
            shortcut="Shift+W",
            tooltip="click something gray or white in a RAW photo",
        )
        self._picker_action.setIcon(create_icon("eyedropper-variant"))
        self._picker_action.setIconVisibleInMenu(False)
        self.window.restrict_action(self._picker_action, self._has_color_sensor)
        field = DevelopParameters.describe_field("white_balance")
        self._mode_box = create_options_combo_box(
            "develop_white_balance", field.description, {"As shot": "camera", "Auto": "auto"}
        )
        self._mode_box.setPlaceholderText("Custom")
        self._mode_box.setMinimumWidth(124)
        self._mode_box.activated.connect(
            lambda: self.change_values(
                white_balance=self._mode_box.currentData(), **dict.fromkeys(_CUSTOM_FIELDS)
            )
        )
        self._sliders = {}
        for field in map(DevelopParameters.describe_field, ("temperature", "tint")):
            slider = self._sliders[field.name] = Slider(
                field.title,
                field.minimum,
                field.maximum,
                field.description,
                name=f"develop_{field.name}",
                suffix=f" {field.hints.unit}".rstrip(),
                curve=field.hints.curve,
            )
            slider.changed.connect(partial(self._set_custom_value, field.name))
        picker_button = create_icon_button(self._picker_action, 16)
        picker_button.setObjectName("develop_picker")
        row = create_row(create_label("White balance"), None, picker_button, self._mode_box)
        self._controls = wrap_layout(create_column(row, *self._sliders.values()))
        self.workspace.parameters.changed.connect(self._on_parameters_changed)
        self.workspace.image.document_changed.connect(self._on_document_changed)
        DevelopPreview(self.window)
        return [self._controls]

    def configure_form(self, form: ParameterForm) -> None:
        button = QToolButton()
        button.setText("Auto")
        button.setObjectName("develop_estimate")
        button.setProperty("compact", True)
        button.setToolTip(format_tooltip("Raise the highlights to white."))
        button.clicked.connect(self._estimate_exposure)
        slider = form.findChild(Slider, "develop_exposure")
        assert slider is not None
        slider.set_range(slider.spin_box.minimum(), slider.spin_box.maximum(), decimals=2)
        slider.add_button(button)

    def is_available(self) -> bool:
        return self._get_source() is not None

    def get_apply_text(self, *, is_editing: bool) -> str:
        return "" if is_editing else "Develop"

    def _get_source(self) -> RawSource | None:
        document = self.workspace.image.document
        return None if document is None else document.original.metadata.raw

    def _has_color_sensor(self) -> bool:
        picture = self.workspace.image.picture
        return self.is_available() and picture is not None and len(picture.samples) > 1

    def _on_document_changed(self) -> None:
        """Choose Develop for a RAW file, where it does the denoising, and leave it otherwise."""
        steps = self.workspace.steps
        self._picker_runner.cancel_job()
        self._exposure_runner.cancel_job()
        if steps.operation == ("denoise" if self.is_available() else self.operation):
            steps.select_operation(self.operation if self.is_available() else "denoise")
        self._controls.setVisible(self._has_color_sensor())
        self._show_white_balance()

    def _on_parameters_changed(self, operation: str) -> None:
        if operation == self.operation:
            self._show_white_balance()

    def _show_white_balance(self) -> None:
        """Show the mode, and the temperature and tint that it amounts to."""
        self._readout_runner.cancel_job()
        if (source := self._get_source()) is None:
            return
        parameters = DevelopParameters(**self.workspace.parameters.get_values(self.operation))
        is_custom = any(getattr(parameters, name) is not None for name in _CUSTOM_FIELDS)
        mode_index = self._mode_box.findData(parameters.white_balance)
        self._mode_box.setCurrentIndex(-1 if is_custom else mode_index)
        if parameters.temperature is None or parameters.tint is None:
            task_function = partial(measure_white_balance, source, parameters)
            self._readout_runner.start_job(task_function, on_done=self._show_sliders)
        else:
            self._show_sliders((parameters.temperature, parameters.tint))

    def _show_sliders(self, values: tuple[float, float]) -> None:
        for slider, value in zip(self._sliders.values(), values, strict=True):
            slider.set_value(value)

    def _set_custom_value(self, name: str, _: float) -> None:
        """Set both sliders' values, so that the step gives other photos the same white balance."""
        values = {key: slider.get_value() for key, slider in self._sliders.items()}
        self.change_values(self._sliders[name].drag_id, neutral_region=None, **values)

    def _pick_neutral(self, x: int, y: int) -> None:
        source, spec = self._get_source(), self.workspace.display.spec
        assert source is not None
        assert spec is not None
        region = spec.map_rect(
            Rect(y, x, y + 1, x + 1).expand_by(_PICKER_RADIUS),
            self.controllers.document.document.get_input_spec(0),
        )

        def apply_values(values: tuple[float, float]) -> None:
            self.window.select_pan_tool()
            self._show_sliders(values)
            self._set_custom_value("tint", values[1])

        def report_failure(error: Exception) -> None:
            is_clipped = isinstance(error, InvalidInputError)
            self.window.report_error(
                "That spot is clipped; click a gray one." if is_clipped else error
            )

        self._picker_runner.start_job(
            partial(measure_white_balance, source, DevelopParameters(neutral_region=region)),
            on_done=apply_values,
            on_failed=report_failure,
        )

    def _estimate_exposure(self) -> None:
        """Measure the sensor data, which needs no finished render."""
        self._exposure_runner.start_job(
            partial(estimate_parameters, self.controllers.document.document.original),
            on_done=lambda result: self.change_values(exposure=result.exposure),
        )

    def _activate_tool(self) -> None:
        """Keep the current tool, since the picker serves a single click."""

    def _replace_first_step(self) -> bool:
        """Insert or replace the step. Return False if there are no steps, so it is appended."""
        nodes, parameters = self.workspace.image.nodes, self.workspace.parameters
        node = Node(self.operation, parameters.get_parameters(self.operation))
        if nodes and nodes[0] != node:
            self.controllers.document.enqueue_edit(
                lambda document: document.set_nodes(
                    node.title,
                    [node, *(n for n in document.nodes if n.operation != node.operation)],
                )
            )
        return bool(nodes)

"""The form that is generated from an operation's parameters."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QWidget

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.parameters import ParameterInfo, Parameters
from srf_studio.core.picture import RGB
from srf_studio.files.reading import read
from srf_studio.gui.panels.collapsible_section import CollapsibleSection
from srf_studio.gui.panels.editors import Editor, create_editor
from srf_studio.gui.panels.widgets import LayoutItem, create_column
from srf_studio.gui.window import MainWindow
from srf_studio.operations import get_operation
from srf_studio.restore.field_settings import FieldSettings
from srf_studio.restore.methods import METHODS

_COLOR_FIELD, _SIGMA_FIELD = "colour_amount", "sigma"
_SIGMA_DESCRIPTION = (
    "The standard deviation of white noise: of 255 for a photo of any bit depth, and otherwise in"
    " the image's units. By default the noise is measured."
)


def change_parameters(
    window: MainWindow, operation: str, drag_id: object = None, /, **changes: Any
) -> None:
    """Change parameters for a control. An invalid value is reported, and the control restored."""
    try:
        window.workspace.parameters.change_values(operation, drag_id, **changes)
    except InvalidInputError as error:
        window.show_status(str(error))
        window.workspace.parameters.changed.emit(operation)


def _list_unsupported_fields(parameter_type: type[Parameters], method_name: object) -> set[str]:
    """Return the method-specific fields that the method `method_name` ignores."""
    if not issubclass(parameter_type, FieldSettings):
        return set()
    options = {method.name: set(method.options) for method in METHODS}
    return set().union(*options.values()) - options.get(str(method_name), set())


class ParameterForm(QWidget):
    """Basic fields, then `extra_items`, then Advanced. Controls are named PREFIX_FIELD."""

    def __init__(
        self,
        window: MainWindow,
        operation: str,
        *,
        excluded_fields: Collection[str] = (),
        extra_items: Sequence[LayoutItem] = (),
        name_prefix: str = "",
    ) -> None:
        super().__init__()
        self._window, self._operation = window, operation
        self._parameter_type = get_operation(operation).parameter_type
        self._editors: dict[str, Editor] = {}
        basic_widgets: list[QWidget] = []
        advanced_widgets: list[QWidget] = []
        for field in self._parameter_type.describe_fields():
            if field.name in excluded_fields:
                continue
            if field.name == _SIGMA_FIELD:
                field = replace(field, description=_SIGMA_DESCRIPTION)
            if editor := create_editor(field, partial(self._set_value, field)):
                editor.control.setObjectName(f"{name_prefix or operation}_{field.name}")
                self._editors[field.name] = editor
                (advanced_widgets if field.hints.advanced else basic_widgets).append(editor.widget)
        sections = [CollapsibleSection("Advanced", *advanced_widgets)] if advanced_widgets else []
        self.setLayout(create_column(*basic_widgets, *extra_items, *sections))
        window.workspace.parameters.changed.connect(self._show_values)
        window.workspace.image.document_changed.connect(lambda: self._show_values(operation))
        self._show_values(operation)

    def _show_values(self, operation: str) -> None:
        if operation != self._operation:
            return
        values = self._window.workspace.parameters.get_values(operation)
        if values.get(_SIGMA_FIELD) is not None:
            values[_SIGMA_FIELD] *= self._get_sigma_scale()
        hidden_fields = _list_unsupported_fields(self._parameter_type, values.get("method"))
        picture = self._window.workspace.image.picture
        if picture is not None and picture.samples[:3] != RGB:
            hidden_fields.add(_COLOR_FIELD)
        for name, editor in self._editors.items():
            with QSignalBlocker(editor.control):
                editor.show_value(values[name])
            editor.widget.setHidden(name in hidden_fields)

    def _get_sigma_scale(self) -> float:
        return self._window.workspace.image.sigma_scale or 1

    def _set_value(self, field: ParameterInfo, value: Any, drag_id: object = None) -> None:
        if field.name == _SIGMA_FIELD and value is not None:
            value /= self._get_sigma_scale()
        if field.kind == "array" and isinstance(value, Path):
            self._window.file_runner.start_job(
                lambda: read(value), on_done=partial(self._set_value, field)
            )
        else:
            change_parameters(self._window, self._operation, drag_id, **{field.name: value})

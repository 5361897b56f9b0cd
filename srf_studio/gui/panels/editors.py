"""A widget for each kind of parameter."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QGridLayout, QLineEdit, QWidget
from superqt import QElidingLabel

from srf_studio.core.arrays import Rect
from srf_studio.core.parameters import ParameterInfo
from srf_studio.gui import dialogs
from srf_studio.gui.panels.widgets import (
    NumberBox,
    Slider,
    create_button,
    create_checkbox,
    create_column,
    create_combo_box,
    create_icon_button,
    create_label,
    create_row,
    create_spin_box,
    format_tooltip,
    wrap_layout,
)
from srf_studio.gui.theme import create_icon

_CONTROL_WIDTH = 124
_MAX_MAGNITUDE = 1e12
_CHOICE_LABELS = {
    "srgb": "sRGB",
    "display-p3": "Display P3",
    "adobe-rgb": "Adobe RGB",
    "prophoto": "ProPhoto RGB",
    "srf": "SRF",
}
_MAX_EDGE = 10_000_000


class ValueSetter(Protocol):
    def __call__(self, value: Any, drag_id: object = None) -> None:
        """Set the parameter. For an array, `value` is the path of an image file."""


class Editor(NamedTuple):
    widget: QWidget
    control: QWidget
    """The part of `widget` that takes the input, and gets the object name."""
    show_value: Callable[[Any], object]


def format_choice(choice: object) -> str:
    text = str(choice)
    return _CHOICE_LABELS.get(text) or text.replace("_", " ").replace("-", " ").capitalize()


def create_editor(field: ParameterInfo, set_value: ValueSetter) -> Editor | None:
    """Return the editor of `field`, or None if its kind has none."""
    if field.hints.hidden or field.kind == "object":
        return None
    if field.choices or (field.kind == "bool" and field.is_optional):
        return _create_choice_editor(field, set_value)
    factories = {
        "bool": _create_bool_editor,
        "int": _create_number_editor,
        "float": _create_number_editor,
        "path": _create_file_editor,
        "array": _create_file_editor,
        "rect": _create_rect_editor,
    }
    return factories.get(field.kind, _create_text_editor)(field, set_value)


def _create_labeled_row(field: ParameterInfo, *controls: QWidget) -> QWidget:
    row = wrap_layout(create_row(create_label(field.title), None, *controls, spacing=2))
    row.setToolTip(format_tooltip(field.description or field.title))
    for control in controls:
        control.setAccessibleName(control.accessibleName() or field.title)
    return row


def _create_reset_button(field: ParameterInfo, set_value: ValueSetter) -> QWidget:
    """Create a button that sets `field` to None."""
    action = QAction(create_icon("restore"), f"Reset {field.title}")
    action.triggered.connect(lambda: set_value(None))
    action.setParent(button := create_icon_button(action, 14))
    button.setAccessibleName(action.text())
    return button


def _create_bool_editor(field: ParameterInfo, set_value: ValueSetter) -> Editor:
    box = create_checkbox(field.title, field.description or field.title)
    box.toggled.connect(lambda checked: set_value(checked))
    return Editor(box, box, lambda value: box.setChecked(bool(value)))


def _create_choice_editor(field: ParameterInfo, set_value: ValueSetter) -> Editor:
    labels: dict[Any, str] = {None: field.hints.none_label} if field.is_optional else {}
    labels |= {True: "On", False: "Off"} if field.kind == "bool" else {}
    labels |= {choice: format_choice(choice) for choice in field.choices}
    box, values = create_combo_box(field.description or field.title), list(labels)
    box.setPlaceholderText("Custom")
    box.addItems(list(labels.values()))
    box.setMinimumWidth(_CONTROL_WIDTH)
    box.currentIndexChanged.connect(lambda index: set_value(values[index]))
    return Editor(
        _create_labeled_row(field, box),
        box,
        lambda value: box.setCurrentIndex(values.index(value) if value in values else -1),
    )


def _create_number_editor(field: ParameterInfo, set_value: ValueSetter) -> Editor:
    """Create a slider for a bounded basic field, and a spin box for any other."""
    hints, tooltip = field.hints, field.description or field.title
    scale = 100 if hints.percent else 1
    suffix = "%" if hints.percent else f" {hints.unit}" if hints.unit.isalpha() else hints.unit
    minimum = max(scale * field.minimum, -_MAX_MAGNITUDE)
    maximum = min(scale * field.maximum, _MAX_MAGNITUDE)
    reset_button = _create_reset_button(field, set_value)

    def set_number(number: float, drag_id: object = None) -> None:
        set_value(round(number) if field.kind == "int" else number / scale, drag_id)

    widget: QWidget
    show_number: Callable[[float], None]
    if math.isfinite(field.maximum - field.minimum) and not hints.advanced:
        is_integer = field.kind == "int" or hints.percent
        decimals = 0 if is_integer else max(2 - math.floor(math.log10(maximum - minimum)), 1)
        slider = Slider(
            field.title,
            minimum,
            maximum,
            tooltip,
            suffix=suffix,
            decimals=decimals,
            curve=hints.curve,
        )
        slider.add_button(reset_button)
        slider.changed.connect(lambda number: set_number(number, slider.drag_id))
        widget, box, show_number = slider, slider.spin_box, slider.set_value
    else:
        box = NumberBox(tooltip, minimum, maximum, is_integer=field.kind == "int", suffix=suffix)
        box.setFixedWidth(_CONTROL_WIDTH)
        box.valueChanged.connect(set_number)
        widget, show_number = _create_labeled_row(field, reset_button, box), box.setValue

    def show_value(value: float | None) -> None:
        box.setSpecialValueText(hints.none_label if value is None else "")
        show_number(minimum if value is None else scale * value)
        reset_button.setVisible(field.is_optional and value is not None)

    return Editor(widget, widget if isinstance(widget, Slider) else box, show_value)


def _create_text_editor(field: ParameterInfo, set_value: ValueSetter) -> Editor:
    """Create a line edit for a string, or for one or several numbers."""
    line_edit = QLineEdit(placeholderText=field.hints.none_label if field.is_optional else "")
    line_edit.setFixedWidth(_CONTROL_WIDTH)

    def parse_text(text: str) -> object:
        if field.kind == "text":
            return text or (None if field.is_optional else "")
        try:
            numbers = tuple(map(float, text.replace(",", " ").split()))
        except ValueError:
            return text  # The parameters' own validation names the field and the value.
        return numbers[0] if len(numbers) == 1 else numbers or None

    def show_value(value: Any) -> None:
        values = () if value is None else value if isinstance(value, tuple) else (value,)
        line_edit.setText(", ".join(v if isinstance(v, str) else f"{v:g}" for v in values))

    def commit_text() -> None:
        if line_edit.isModified():
            set_value(parse_text(line_edit.text()))

    line_edit.editingFinished.connect(commit_text)
    return Editor(_create_labeled_row(field, line_edit), line_edit, show_value)


def _create_file_editor(field: ParameterInfo, set_value: ValueSetter) -> Editor:
    def prompt_for_file() -> None:
        filters = dialogs.build_image_filter() if field.kind == "array" else "All files (*)"
        if path := dialogs.prompt_open_path(button.window(), field.title, filters):
            set_value(path.absolute())

    button = create_button("Choose…", prompt_for_file)
    reset_button = _create_reset_button(field, set_value)
    label = QElidingLabel()
    label.setObjectName("note")
    layout = create_row(create_label(field.title), label, reset_button, button)
    layout.setStretch(1, 1)
    widget = wrap_layout(layout)
    widget.setToolTip(format_tooltip(field.description or field.title))

    def show_value(value: Any) -> None:
        if value is None:
            label.setText(field.hints.none_label if field.is_optional else "None")
        else:
            is_path = isinstance(value, Path)
            label.setText(value.name if is_path else " × ".join(map(str, value.shape[::-1])))
        reset_button.setVisible(field.is_optional and value is not None)

    return Editor(widget, button, show_value)


def _create_rect_editor(field: ParameterInfo, set_value: ValueSetter) -> Editor:
    grid = QGridLayout()
    grid.setContentsMargins(0, 0, 0, 0)
    boxes = [create_spin_box(field.description or field.title, 0, _MAX_EDGE) for _ in Rect._fields]
    for index, (name, box) in enumerate(zip(Rect._fields, boxes, strict=True)):
        box.setAccessibleName(name.capitalize())
        box.valueChanged.connect(lambda: set_value(Rect(*(round(b.value()) for b in boxes))))
        grid.addWidget(create_label(name.capitalize()), index % 2, index // 2 * 2)
        grid.addWidget(box, index % 2, index // 2 * 2 + 1)

    def show_value(rect: Rect | None) -> None:
        for box, edge in zip(boxes, rect or (0, 0, 0, 0), strict=True):
            with QSignalBlocker(box):
                box.setValue(edge)
        reset_button.setVisible(field.is_optional and rect is not None)

    reset_button = _create_reset_button(field, set_value)
    widget = wrap_layout(create_column(_create_labeled_row(field, reset_button), grid, spacing=2))
    return Editor(widget, widget, show_value)

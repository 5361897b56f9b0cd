"""Widget and layout factories shared by the panels."""

from collections.abc import Callable, Mapping
from html import escape
from typing import TypeVar

import numpy as np
from PySide6.QtCore import QLocale, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QAction, QWheelEvent
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSlider,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from srf_studio.gui.overrides import called_by_qt

LayoutItem = QWidget | QLayout | None
"""None adds a stretch."""
Widget = TypeVar("Widget", bound=QWidget)
_TITLE_BAR_HEIGHT = 30
_MAX_DECIMALS = 15


class _WheelOnlyWithFocus:
    """Ignores wheel events without focus, so that scrolling a panel doesn't change values."""

    @called_by_qt
    def wheelEvent(self, event: QWheelEvent, /) -> None:
        if self.hasFocus():  # type: ignore[attr-defined]
            super().wheelEvent(event)  # type: ignore[misc]
        else:
            event.ignore()


class _ComboBox(_WheelOnlyWithFocus, QComboBox): ...


class _SpinBox(_WheelOnlyWithFocus, QDoubleSpinBox): ...


class NumberBox(_SpinBox):
    """A spin box for numbers of any magnitude, displayed without trailing zeros."""

    def __init__(
        self, tooltip: str, minimum: float, maximum: float, *, is_integer: bool, suffix: str = ""
    ) -> None:
        super().__init__(decimals=0 if is_integer else _MAX_DECIMALS, suffix=suffix)
        self.setLocale(QLocale.c())
        self.setRange(minimum, maximum)
        if not is_integer:
            self.setStepType(QAbstractSpinBox.StepType.AdaptiveDecimalStepType)
        _configure_spin_box(self, tooltip)

    @called_by_qt
    def textFromValue(self, value: float, /) -> str:
        return np.format_float_positional(value, 9, fractional=False, trim="-")


class _Slider(_WheelOnlyWithFocus, QSlider): ...


def _populate_layout(
    layout: QBoxLayout, items: tuple[LayoutItem, ...], margin: int, spacing: int
) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)
    return layout


def create_row(*items: LayoutItem, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _populate_layout(QHBoxLayout(), items, margin, spacing)


def create_column(*items: LayoutItem, margin: int = 0, spacing: int = 8) -> QBoxLayout:
    return _populate_layout(QVBoxLayout(), items, margin, spacing)


def wrap_layout(layout: QLayout, name: str = "") -> QWidget:
    """Return a widget that contains `layout`, with the object name `name` for the style sheet."""
    widget = QWidget()
    widget.setObjectName(name)
    widget.setLayout(layout)
    return widget


def resize_within_screen(window: QWidget, width: int, height: int) -> None:
    available_size = window.screen().availableSize() - QSize(0, _TITLE_BAR_HEIGHT)
    window.resize(QSize(width, height).boundedTo(available_size))


def create_label(text: str = "", name: str = "") -> QLabel:
    """Create a label that never interprets `text` as rich text."""
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setObjectName(name)
    return widget


def create_heading(text: str) -> QLabel:
    return create_label(text, "heading")


def create_note(text: str = "") -> QLabel:
    """Create a word-wrapped label in the secondary text style."""
    widget = create_label(text, "note")
    widget.setWordWrap(True)
    return widget


def format_tooltip(text: str) -> str:
    """Escape `text` and format it as rich text, so that Qt word-wraps the tooltip."""
    return f"<p>{escape(text)}</p>"


def create_combo_box(tooltip: str) -> QComboBox:
    """Create a combo box whose width is independent of its longest entry."""
    box = _ComboBox()
    box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    box.setToolTip(format_tooltip(tooltip))
    box.setAccessibleDescription(tooltip)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(8)
    return box


def set_widget_description(widget: Widget, name: str, tooltip: str) -> Widget:
    """Set the object name, tooltip and accessibility text of `widget`, and return it."""
    widget.setObjectName(name)
    widget.setToolTip(format_tooltip(tooltip))
    widget.setAccessibleName(name.replace("_", " ").capitalize())
    widget.setAccessibleDescription(tooltip)
    return widget


def create_options_combo_box(name: str, tooltip: str, entries: Mapping[str, object]) -> QComboBox:
    """Create a combo box from `entries`, which maps item text to item data."""
    box = set_widget_description(create_combo_box(tooltip), name, tooltip)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
    for text, value in entries.items():
        box.addItem(text, value)
    return box


def create_checkbox(text: str, tooltip: str, *, name: str = "", checked: bool = False) -> QCheckBox:
    box = QCheckBox(text)
    box.setObjectName(name)
    box.setToolTip(format_tooltip(tooltip))
    box.setChecked(checked)
    return box


def create_spin_box(
    tooltip: str, minimum: float, maximum: float, *, decimals: int = 0, suffix: str = ""
) -> QDoubleSpinBox:
    box = _SpinBox(decimals=decimals, minimum=minimum, maximum=maximum, suffix=suffix)
    box.setSingleStep(10**-decimals)
    return _configure_spin_box(box, tooltip)


def _configure_spin_box(box: QDoubleSpinBox, tooltip: str) -> QDoubleSpinBox:
    box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    box.setKeyboardTracking(False)
    box.setToolTip(format_tooltip(tooltip))
    box.setAccessibleDescription(tooltip)
    return box


def create_button(text: str, slot: Callable[[], object], *, primary: bool = False) -> QPushButton:
    widget = QPushButton(text)
    widget.setProperty("primary", primary)
    widget.clicked.connect(lambda: slot())
    return widget


def create_action_button(action: QAction, text: str = "", *, primary: bool = False) -> QPushButton:
    """Create a push button that triggers `action` and tracks its enabled state."""
    widget = create_button(text or action.iconText(), action.trigger, primary=primary)
    widget.setObjectName(f"{action.objectName()}_button")
    widget.setToolTip(action.toolTip())
    widget.setEnabled(action.isEnabled())
    action.enabledChanged.connect(widget.setEnabled)
    return widget


def create_toggle_button(action: QAction, text: str = "") -> QPushButton:
    """Create a push button that is down while the checkable `action` is checked."""
    widget = create_action_button(action, text)
    widget.setCheckable(True)
    action.toggled.connect(widget.setChecked)
    widget.clicked.connect(lambda: widget.setChecked(action.isChecked()))
    return widget


def create_button_row(actions: Mapping[str, QAction], **texts: str) -> QWidget:
    """Create a button for each keyword, which is a key of `actions`, with the given text."""
    buttons = (create_action_button(actions[name], text) for name, text in texts.items())
    return wrap_layout(create_row(*buttons))


def create_action_checkbox(action: QAction) -> QCheckBox:
    """Create a checkbox synchronized with the checked and enabled states of `action`."""
    box = QCheckBox(action.iconText())
    box.setToolTip(action.toolTip())
    box.clicked.connect(action.toggle)
    action.toggled.connect(box.setChecked)
    action.enabledChanged.connect(box.setEnabled)
    return box


def create_icon_button(action: QAction, size: int = 18) -> QToolButton:
    widget = QToolButton()
    widget.setDefaultAction(action)
    widget.setIconSize(QSize(size, size))
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return widget


class Slider(QWidget):
    """A labeled slider with a spin box. `curve` > 1 gives small values finer resolution."""

    changed = Signal(float)
    _STEP_COUNT = 1000

    def __init__(
        self,
        title: str,
        minimum: float,
        maximum: float,
        tooltip: str,
        *,
        value: float = 0,
        name: str = "",
        suffix: str = "",
        decimals: int = 0,
        curve: float = 1,
    ) -> None:
        super().__init__()
        self._curve = curve
        self.drag_id: object = None
        """A new object for each drag of the handle, and None between drags."""
        self.setObjectName(name)
        self.setToolTip(format_tooltip(tooltip))
        self.spin_box = create_spin_box(tooltip, minimum, maximum, decimals=decimals, suffix=suffix)
        self.spin_box.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.spin_box.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        self.spin_box.setObjectName("number")
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, self._STEP_COUNT)
        self.slider.setSingleStep(10)
        self.slider.setPageStep(100)
        for control in (self.spin_box, self.slider):
            control.setAccessibleName(title)
        self._grid = grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        grid.addWidget(create_label(title), 0, 0)
        grid.addWidget(self.spin_box, 0, 2)
        grid.addWidget(self.slider, 1, 0, 1, 3)
        grid.setColumnStretch(0, 1)
        self.spin_box.setValue(value)
        self._update_slider_position()
        self.slider.valueChanged.connect(self._on_slider_moved)
        self.slider.sliderPressed.connect(lambda: self._set_drag_id(object()))
        self.slider.sliderReleased.connect(lambda: self._set_drag_id(None))
        self.spin_box.valueChanged.connect(self._on_spin_box_changed)

    def add_button(self, button: QWidget) -> None:
        self._grid.addWidget(button, 0, 1)

    def arrange_in_row(self, slider_width: int) -> None:
        """Put the handle between the label and the number, to align with other controls."""
        self.slider.setFixedWidth(slider_width)
        self._grid.addWidget(self.slider, 0, 1)

    def set_range(self, minimum: float, maximum: float, decimals: int) -> None:
        """Set the range without emitting `changed`."""
        with QSignalBlocker(self.spin_box):
            self.spin_box.setDecimals(decimals)
            self.spin_box.setSingleStep(10**-decimals)
            self.spin_box.setRange(minimum, maximum)
        self._update_slider_position()

    def _set_drag_id(self, drag_id: object) -> None:
        self.drag_id = drag_id

    def get_value(self) -> float:
        return self.spin_box.value()

    def set_value(self, value: float) -> None:
        """Set the value without emitting `changed`."""
        previous_value = self.get_value()
        with QSignalBlocker(self.spin_box):
            self.spin_box.setValue(value)
        if self.get_value() != previous_value:
            self._update_slider_position()

    def _update_slider_position(self) -> None:
        minimum, maximum = self.spin_box.minimum(), self.spin_box.maximum()
        fraction = (self.get_value() - minimum) / (maximum - minimum) if maximum > minimum else 0
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(fraction ** (1 / self._curve) * self._STEP_COUNT))

    def _on_slider_moved(self, position: int) -> None:
        minimum, maximum = self.spin_box.minimum(), self.spin_box.maximum()
        with QSignalBlocker(self.spin_box):
            self.spin_box.setValue(
                minimum + (position / self._STEP_COUNT) ** self._curve * (maximum - minimum)
            )
        self.changed.emit(self.get_value())

    def _on_spin_box_changed(self) -> None:
        self._update_slider_position()
        self.changed.emit(self.get_value())

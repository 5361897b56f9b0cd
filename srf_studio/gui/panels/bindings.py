"""Two-way bindings between widgets and `Observable` values."""

from PySide6.QtWidgets import QCheckBox

from srf_studio.gui.panels.widgets import Slider
from srf_studio.gui.state.observable import Observable


def bind_checkbox(box: QCheckBox, option: Observable[bool]) -> QCheckBox:
    box.setChecked(option.value)
    box.toggled.connect(option.set_value)
    option.changed.connect(lambda: box.setChecked(option.value))
    return box


def bind_slider(slider: Slider, option: Observable[float], scale: float = 1) -> Slider:
    """Bind `slider`, which displays the value multiplied by `scale`."""
    slider.set_value(scale * option.value)
    slider.changed.connect(lambda number: option.set_value(number / scale))
    option.changed.connect(lambda: slider.set_value(scale * option.value))
    return slider

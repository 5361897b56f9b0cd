"""The row that chooses how channels are colored, and which ones the composite includes."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QCheckBox, QSizePolicy, QWidget

from srf_studio.files.channels import Channel
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.panels.widgets import create_checkbox, create_options_combo_box, create_row

COMPOSITE_MODE, COLOR_MODE, GRAYSCALE_MODE = "Composite", "Color", "Grayscale"
_MAX_COMPOSITE_CHANNELS = 12
_MAX_NAME_WIDTH = 130
_SWATCH_SIZE = QSize(18, 12)


class ChannelBar(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._checkboxes: list[QCheckBox] = []
        self._mode_combo = create_options_combo_box(
            "channel_mode", "Add all channels, or show the selected one in color or gray.", {}
        )
        self._mode_combo.currentIndexChanged.connect(self._on_mode_changed)
        self._checkbox_row = create_row(spacing=14)
        row = create_row(self._mode_combo, self._checkbox_row, None, spacing=14)
        row.setContentsMargins(10, 2, 10, 2)
        self.setLayout(row)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    @property
    def mode(self) -> str:
        return self._mode_combo.currentText()

    def list_enabled_channels(self) -> list[int]:
        return [index for index, box in enumerate(self._checkboxes) if box.isChecked()]

    def set_channels(self, channels: Sequence[Channel], *, has_stored_colors: bool) -> None:
        """Rebuild the controls without emitting `changed`. Stored colors are used by default."""
        for checkbox in self._checkboxes:
            checkbox.setParent(None)
            checkbox.deleteLater()
        can_composite = 1 < len(channels) <= _MAX_COMPOSITE_CHANNELS
        self._checkboxes = [
            self._add_checkbox(index, channel)
            for index, channel in enumerate(channels if can_composite else ())
        ]
        has_color = has_stored_colors and any(
            np.ptp(channel.lut, axis=1).any() for channel in channels
        )
        with QSignalBlocker(self), QSignalBlocker(self._mode_combo):
            self._mode_combo.clear()
            self._mode_combo.addItems([COMPOSITE_MODE] * can_composite)
            self._mode_combo.addItems([COLOR_MODE, GRAYSCALE_MODE])
            if not has_color:
                self._mode_combo.setCurrentText(GRAYSCALE_MODE)
            self._on_mode_changed()
        self.setVisible(has_color or len(channels) > 1)

    def _add_checkbox(self, index: int, channel: Channel) -> QCheckBox:
        text = self.fontMetrics().elidedText(
            channel.name, Qt.TextElideMode.ElideRight, _MAX_NAME_WIDTH
        )
        checkbox = create_checkbox(
            text.replace("&", "&&"),
            f"Include {channel.name} in the composite.",
            name=f"channel_{index + 1}",
            checked=True,
        )
        swatch = to_qimage(channel.lut[None, 96:]).scaled(_SWATCH_SIZE)
        checkbox.setIcon(QIcon(QPixmap.fromImage(swatch)))
        checkbox.toggled.connect(self.changed)
        self._checkbox_row.addWidget(checkbox)
        return checkbox

    def _on_mode_changed(self) -> None:
        for checkbox in self._checkboxes:
            checkbox.setEnabled(self.mode == COMPOSITE_MODE)
        self.changed.emit()

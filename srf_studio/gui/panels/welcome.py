"""The welcome page, displayed when no image is open."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction, QIcon, QPixmap
from PySide6.QtWidgets import QLabel, QToolButton, QWidget

from srf_studio.gui.panels.widgets import (
    create_action_button,
    create_column,
    create_heading,
    create_label,
    create_note,
    create_row,
    format_tooltip,
)
from srf_studio.resources import get_resource_path


class Sample(NamedTuple):
    title: str
    file: str
    credit: str
    operation: str = "denoise"

    @property
    def path(self) -> Path:
        return get_resource_path("samples", self.file)


CLEAN_SAMPLE = Sample("Clean test image", "camera.png", "Lav Varshney")
SAMPLES = (
    Sample("Noisy photo", "coffee.jpg", "Rachel Michetti"),
    Sample("Dusty scan", "cat.png", "Stefan van der Walt", "inpaint"),
    Sample("Microscope series", "cell.tif", "Paul Müller and others"),
    CLEAN_SAMPLE,
)


def load_logo() -> QIcon:
    return QIcon(str(get_resource_path("icons", "srf-studio.svg")))


class WelcomePage(QWidget):
    sample_selected = Signal(object)

    def __init__(
        self, open_action: QAction, directory_action: QAction, tour_action: QAction
    ) -> None:
        super().__init__()
        self.setObjectName("welcome")
        logo_label = QLabel()
        logo_label.setPixmap(load_logo().pixmap(72, 72))
        lines = [
            logo_label,
            create_label("SRF Studio", "title"),
            create_note("Remove noise, repair damage, and see what the model sees."),
            create_note("You can also drop files on this window, or paste an image."),
            create_heading("Or try a sample"),
        ]
        for line in lines:
            line.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = [
            create_action_button(open_action, "Open an Image…", primary=True),
            create_action_button(directory_action, "Open a Directory…"),
            create_action_button(tour_action, "Take the Tour"),
        ]
        for button in buttons:
            button.setMinimumSize(170, 36)
        sample_buttons = [self._create_sample_button(sample) for sample in SAMPLES]
        layout = create_column(
            None,
            *lines[:3],
            create_row(None, *buttons, None, margin=10, spacing=10),
            *lines[3:],
            create_row(None, *sample_buttons, None),
            None,
            margin=16,
        )
        layout.insertSpacing(6, 28)
        self.setLayout(layout)

    def _create_sample_button(self, sample: Sample) -> QToolButton:
        sample_button = QToolButton()
        sample_button.setObjectName("sample")
        sample_button.setText(sample.title)
        sample_button.setToolTip(format_tooltip(f"From an image by {sample.credit} (CC0)."))
        sample_button.setIcon(QPixmap(sample.path.with_name(f"{sample.path.stem}-thumbnail.jpg")))
        sample_button.setIconSize(QSize(160, 112))
        sample_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        sample_button.clicked.connect(partial(self.sample_selected.emit, sample))
        return sample_button

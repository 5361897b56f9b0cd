"""A non-modal message banner above the image."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from srf_studio.gui.panels.widgets import create_icon_button, create_label, create_row
from srf_studio.gui.theme import create_icon


class Banner(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.message = create_label()
        self.message.setWordWrap(True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        dismiss_action = QAction(create_icon("close"), "Dismiss", self)
        dismiss_action.triggered.connect(self.hide)
        layout = create_row(self.message, create_icon_button(dismiss_action), margin=4)
        layout.setContentsMargins(12, 4, 4, 4)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.hide()

    def show_message(self, text: str) -> None:
        self.message.setText(text)
        self.show()

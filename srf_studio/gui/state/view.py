"""The part of the document and of the window that the user is looking at."""

from PySide6.QtCore import QObject

from srf_studio.core.arrays import Rect
from srf_studio.gui.state.observable import Observable

IMAGE_VIEW, RESIDUAL_VIEW = "Image", "Removed"
RESTORE_VIEWS = (IMAGE_VIEW, RESIDUAL_VIEW)
RESTORE_LAYOUT, INSPECT_LAYOUT = "Restore", "Inspect"
EDIT_PANEL, INSPECT_PANEL = "Edit", "Measure"
VOLUME_VIEW = "Volume"


class ViewState(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.layout = Observable(self, RESTORE_LAYOUT)
        self.name = Observable(self, IMAGE_VIEW)
        self.panel = Observable(self, EDIT_PANEL)
        self.preview_region = Observable(self, Rect(0, 0, 0, 0))
        """In the coordinates of the displayed image."""
        self.cursor: Observable[tuple[int, int] | None] = Observable(self, None)
        """The pixel (x, y) under the pointer."""
        self.shows_original = Observable(self, False)
        """True while a held key makes the canvas display the original."""

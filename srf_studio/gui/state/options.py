"""Tool options, and the options for new steps."""

from PySide6.QtCore import QObject

from srf_studio.gui.state.observable import Observable

MAX_BRUSH_SIZE = 1000


class ToolOptions(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.brush_size = Observable(self, 16.0)
        self.heals_strokes = Observable(self, False)
        self.covers_halos = Observable(self, True)
        """Whether the mask tools extend a hole over the halo of the object in it."""
        self.draws_on_all_planes = Observable(self, True)
        self.tolerance = Observable(self, 0.1)
        """The wand's color tolerance, from 0 to 1."""
        self.selects_contiguous = Observable(self, True)
        self.overlay_opacity = Observable(self, 0.5)
        self.uses_infrared = Observable(self, True)
        self.limits_to_mask = Observable(self, False)
        """Whether a new step takes the selection mask. A step that fills holes always does."""
        self.applies_to_all_planes = Observable(self, True)

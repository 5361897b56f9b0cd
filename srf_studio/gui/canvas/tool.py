"""The base class for mouse and pen tools on the canvas."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter


class Pointer(NamedTuple):
    position: QPointF
    """In image coordinates; may be outside the image bounds."""
    modifiers: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier
    pressure: float = 1.0


class Tool:
    """A tool whose handlers do nothing by default. Space and the middle button always pan."""

    cursor = Qt.CursorShape.CrossCursor

    def on_press(self, pointer: Pointer) -> None:
        """Handle a left button press."""

    def on_drag(self, pointer: Pointer) -> None:
        """Handle pointer movement while the left button is pressed."""

    def on_release(self, pointer: Pointer) -> None:
        """Handle a left button release."""

    def on_hover(self, pointer: Pointer | None) -> None:
        """Handle movement with no button pressed. `pointer` is None when it leaves the canvas."""

    def apply_selection(self) -> bool:
        """Handle Enter after use of the mouse. False makes Enter act as the left button instead."""
        return False

    def paint_overlay(self, painter: QPainter) -> None:
        """Paint in the foreground, in image coordinates."""

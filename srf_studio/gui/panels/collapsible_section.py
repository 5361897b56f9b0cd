"""Collapsible sections for the side panels."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QScrollArea, QToolButton, QWidget

from srf_studio.gui.panels.widgets import LayoutItem, create_column, wrap_layout
from srf_studio.gui.theme import create_icon


class CollapsibleSection(QWidget):
    """A section that expands or collapses when its title is clicked."""

    def __init__(self, title: str, *items: LayoutItem) -> None:
        super().__init__()
        self.title = QToolButton()
        self.title.setObjectName("fold")
        self.title.setText(title)
        self.title.setCheckable(True)
        self.title.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._body = wrap_layout(create_column(*items))
        self.setLayout(create_column(self.title, self._body, spacing=4))
        self.title.toggled.connect(self._set_expanded)
        self._set_expanded(False)

    def _set_expanded(self, expanded: bool) -> None:
        self.title.setIcon(create_icon("chevron-down" if expanded else "chevron-right"))
        self._body.setVisible(expanded)
        if expanded:
            scroll_into_view(self)


def scroll_into_view(widget: QWidget) -> None:
    """Scroll the panel that contains `widget` to it, after the pending layout update."""

    def scroll_panel() -> None:
        for scroll_area in widget.window().findChildren(QScrollArea):
            if scroll_area.isAncestorOf(widget):
                scroll_area.ensureWidgetVisible(widget, 0, 8)

    QTimer.singleShot(30, widget, scroll_panel)

"""A grid of views whose pan and zoom are linked to the canvas."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QHideEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from srf_studio.gui.canvas.image_view import ImageView
from srf_studio.gui.inspect.markers import MarkerItem
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.window import MainWindow


class ViewGrid(QWidget):
    opened = Signal()

    def __init__(
        self, window: MainWindow, inspection: InspectionState, captions: Sequence[str]
    ) -> None:
        super().__init__()
        self._canvas, self._inspection = window.canvas, inspection
        self.views = [ImageView() for _ in captions]
        self._markers = [MarkerItem(view, inspection) for view in self.views]
        self._column_count = len(captions)
        self._grid = grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        for index, (view, caption) in enumerate(zip(self.views, captions, strict=True)):
            view.set_caption(caption)
            view.setAccessibleName(caption)
            view.hovered.connect(window.workspace.view.cursor.set_value)
            grid.addWidget(view, 0, index)
        self.views[0].moved.connect(inspection.viewport_changed)
        window.workspace.display.pixels_changed.connect(self._update_image_size)

    def _update_image_size(self) -> None:
        if self.isVisible():
            self._arrange_views()
            for view in self.views:
                view.set_image_size(*self._canvas.bounds.shape)

    def _arrange_views(self) -> None:
        """Arrange the views in one or two rows, whichever gives the larger zoom."""
        (height, width), count = self._canvas.bounds.shape, len(self.views)

        def compute_relative_zoom(column_count: int) -> float:
            return min(
                self.width() * height / column_count, self.height() * width * column_count / count
            )

        column_count = max((count // 2, count), key=compute_relative_zoom)
        if column_count != self._column_count:
            self._column_count = column_count
            for index, view in enumerate(self.views):
                self._grid.removeWidget(view)
                self._grid.addWidget(view, *divmod(index, column_count))

    @called_by_qt
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange_views()

    @called_by_qt
    def showEvent(self, event: QShowEvent) -> None:
        self._arrange_views()
        for view in self.views:
            view.unlink_view()
            view.set_image_size(*self._canvas.bounds.shape)
            view.link_view(self._canvas)
        self._inspection.set_active_view(self.views[0])
        self.opened.emit()

    @called_by_qt
    def hideEvent(self, event: QHideEvent) -> None:
        for view in self.views:
            view.unlink_view()
        if self._inspection.active_view is self.views[0]:
            self._inspection.set_active_view(self._canvas)

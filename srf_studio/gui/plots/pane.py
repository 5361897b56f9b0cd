"""The base class of all plots. Drawing and the pyqtgraph import are deferred until visible."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QContextMenuEvent, QShowEvent
from PySide6.QtWidgets import (
    QMenu,
    QSizePolicy,
    QStackedLayout,
    QToolButton,
    QWidget,
)

from srf_studio.analysis.charts import Chart
from srf_studio.core.errors import USER_ERRORS
from srf_studio.gui.dialogs import create_question_box, prompt_save_path
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.widgets import create_column, create_note, create_row

if TYPE_CHECKING:
    from srf_studio.gui.plots.figure import Figure

_VIEW_CREATION_INTERVAL_MS = 4
_FORMATS = {".png": "PNG image", ".svg": "SVG drawing", ".csv": "CSV table"}


class PlotPane(QWidget):
    """Charts with a caption and an export menu, `column_count` per row (None: a single row)."""

    def __init__(
        self, caption: str, placeholder_text: str = "", *, column_count: int | None = None
    ) -> None:
        super().__init__()
        self.charts: Sequence[Chart] = ()
        self.figure: Figure | None = None
        self._column_count = column_count
        self._stale = False
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._draw_if_visible)
        self.caption = create_note(caption)
        self.placeholder_label = create_note(placeholder_text)
        self.placeholder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.export_button = QToolButton(autoRaise=True)
        self.export_button.setText("Export")
        self.export_button.setStyleSheet("padding: 1px 4px")
        self.export_button.setEnabled(False)
        self.export_button.setToolTip("Save these plots. Right-click a plot to save it alone.")
        self.export_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.export_button.setMenu(self._create_export_menu(slice(None)))
        self.header = create_row(self.caption, self.export_button)
        self.header.setContentsMargins(10, 0, 4, 0)
        self.header.setStretch(0, 1)
        body = QWidget()
        body.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._pages = QStackedLayout(body)
        self._pages.addWidget(self.placeholder_label)
        layout = create_column(self.header, body, spacing=1)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def show_charts(self, charts: Sequence[Chart], *, delay_ms: int = 0) -> None:
        """Schedule a redraw with `charts`. Calls within `delay_ms` are coalesced."""
        self.charts, self._stale = charts, True
        self.export_button.setEnabled(bool(charts))
        if not self._timer.isActive() or not delay_ms:
            self._timer.start(delay_ms)

    def export_to_file(self, path: Path, chart_slice: slice = slice(None)) -> None:
        from srf_studio.gui.plots.export import export_charts

        charts = self.charts[chart_slice]
        export_charts(path, charts, 3 if len(charts) == 3 else 2)

    def _draw_if_visible(self) -> None:
        if not (self._stale and self.isVisible()):
            return
        if self.charts:
            if self.figure is None:
                from srf_studio.gui.plots.figure import Figure

                self.figure = Figure(self._column_count)
                self._pages.addWidget(self.figure)
            if len(self.figure.views) < len(self.charts):
                # Create one view per timer tick to avoid blocking the event loop.
                self.figure.add_view(self.charts[len(self.figure.views)])
                self._timer.start(_VIEW_CREATION_INTERVAL_MS)
                return
            self.figure.draw_charts(self.charts)
        self._stale = False
        self._pages.setCurrentIndex(1 if self.charts else 0)

    def _create_export_menu(self, chart_slice: slice) -> QMenu:
        menu = QMenu(self)
        for suffix, label in _FORMATS.items():
            menu.addAction(f"{label}…", partial(self._prompt_and_export, suffix, chart_slice))
        return menu

    def _prompt_and_export(self, suffix: str, chart_slice: slice) -> None:
        charts = self.charts[chart_slice]
        name = re.sub(r"\W+", "-", charts[0].title.lower()) if len(charts) == 1 else "plots"
        if path := prompt_save_path(
            self, "Export", name + suffix, f"{_FORMATS[suffix]} (*{suffix})"
        ):
            try:
                self.export_to_file(path, chart_slice)
            except USER_ERRORS as error:
                create_question_box(self, str(error), "", {}, cancel_label="OK").open()

    @called_by_qt
    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start(0)

    @called_by_qt
    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        for index, view in enumerate(self.figure.views[: len(self.charts)] if self.figure else []):
            if view.rect().contains(view.mapFrom(self, event.pos())):
                menu = self._create_export_menu(slice(index, index + 1))
                menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
                menu.popup(event.globalPos())

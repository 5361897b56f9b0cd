"""A dialog that displays a model's filters, potentials and model card."""

import html
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QGridLayout, QTextBrowser, QWidget

from srf_studio.fields.model_file import ModelFile
from srf_studio.gui.panels.widgets import (
    create_button,
    create_column,
    create_heading,
    create_note,
    create_row,
    resize_within_screen,
)
from srf_studio.gui.plots.filters import FilterView
from srf_studio.gui.plots.pane import PlotPane

if TYPE_CHECKING:
    from srf_studio.analysis.charts import Chart
    from srf_studio.core.arrays import Array


class ModelSummaryDialog(QDialog):
    def __init__(
        self,
        parent: QWidget,
        name: str,
        model: ModelFile,
        filters: dict[str, "Array"],
        charts: list["Chart"],
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Model: {name}")
        self.setObjectName("portrait")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.card = QTextBrowser(openLinks=False)
        self.card.setAccessibleName("Model card")
        entries = {"Kind": model.kind, **model.card}
        self.card.setHtml(
            "".join(
                f"<p><b>{html.escape(k)}</b><br>{html.escape(v)}</p>" for k, v in entries.items()
            )
        )
        body = create_row(create_column(create_heading("Card"), self.card), spacing=16)
        self.filters = [FilterView(title) for title in filters]
        if filters:
            self.plot = PlotPane("The potentials: the model's log density of each response.")
            grid = QGridLayout()
            for index, (view, taps) in enumerate(zip(self.filters, filters.values(), strict=True)):
                view.show_filter(taps)
                grid.addWidget(view, *divmod(index, max(len(filters) // 2, 2)))
            self.plot.show_charts(charts)
            right = create_column(create_heading("Filters"), grid, self.plot)
            right.setStretch(2, 1)
            body.addLayout(right, 1)
            self.card.setFixedWidth(320)
            note_text = ""
        else:
            note_text = (
                "A network weights this model's filters at each pixel: see the Smoothing view."
            )
        bottom = create_row(
            create_note(note_text if model.kind == "adaptive" else ""),
            create_button("Close", self.accept),
        )
        bottom.setStretch(0, 1)
        self.setLayout(create_column(body, bottom, margin=12))
        resize_within_screen(self, 1000 if filters else 560, 580)

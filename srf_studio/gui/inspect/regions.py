"""The table of measured regions."""

from collections.abc import Generator, Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHeaderView, QSizePolicy, QTableWidget, QTableWidgetItem, QWidget

from srf_studio.analysis.histograms import format_number
from srf_studio.analysis.measurements import FrameMeasurer, Measurement
from srf_studio.analysis.regions import PolygonRegion, read_rois
from srf_studio.gui.dialogs import prompt_open_path
from srf_studio.gui.inspect.probe import format_angle
from srf_studio.gui.inspect.refresher import Refresher, TaskFunction, is_run_active
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.panels.widgets import (
    create_column,
    create_heading,
    create_icon_button,
    create_note,
    create_row,
    format_tooltip,
)
from srf_studio.gui.state.view import INSPECT_PANEL
from srf_studio.gui.window import MainWindow

_ROI_FILTER = "ImageJ ROIs (*.zip *.roi *.tif *.tiff)"
_COLUMN_TOOLTIPS = {
    "Region": "Drag regions with the Measure tool. Double-click a name to change it.",
    "Angle": "Along the structure, counter-clockwise from the horizontal, as in OrientationJ.",
    "Coher.": "Coherence: 1 where all runs one way, 0 where no direction leads.",
    "Energy": "The mean squared gradient, in squared levels per pixel.",
}


def _measure_regions(
    measurer: FrameMeasurer, regions: Sequence[PolygonRegion]
) -> Generator[object, None, dict[object, Measurement]]:
    measurements: dict[object, Measurement] = {}
    for region in regions:
        measurements[region.vertex_bytes], _ = yield from measurer.measure_polygon(region)
    return measurements


class RegionTable(QWidget):
    def __init__(
        self, window: MainWindow, inspection: InspectionState, export_action: QAction
    ) -> None:
        super().__init__()
        self._inspection, self._workspace = inspection, window.workspace
        self._window, self._import_runner = window, window.jobs.create_runner()
        self._measurements: dict[object, Measurement] = {}
        self.table = table = QTableWidget(0, len(_COLUMN_TOOLTIPS))
        table.setObjectName("regions")
        for column_index, (name, tooltip) in enumerate(_COLUMN_TOOLTIPS.items()):
            table.setHorizontalHeaderItem(column_index, header := QTableWidgetItem(name))
            header.setToolTip(format_tooltip(tooltip))
        table.setAccessibleName("Measured regions")
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        table.setShowGrid(False)
        table.setTabKeyNavigation(False)
        self._placeholder_label = create_note(
            "Use the Measure tool (G), import Fiji ROIs, or press + for the whole image."
        )
        self._placeholder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        table.viewport().setLayout(create_column(self._placeholder_label, margin=6))
        table.setMinimumHeight(100)
        table.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        add_whole_action = window.add_action(
            None,
            "Whole Image",
            self._add_whole_image,
            name="add_whole_region",
            icon="plus-box-outline",
            tooltip="Measure the whole image. For a part, drag with the Measure tool",
        )
        self.remove_action = window.add_action(
            None,
            "Remove Region",
            self._remove_region,
            name="remove_region",
            icon="trash-can-outline",
        )
        import_action = window.add_action(
            None,
            "Import ROIs…",
            self._import_rois,
            name="import_rois",
            icon="folder-open-outline",
            tooltip="Import regions from a Fiji .roi file or RoiSet.zip",
            enabled=self._workspace.image.has_picture,
        )
        actions = add_whole_action, import_action, self.remove_action, export_action
        buttons = map(create_icon_button, actions)
        self._workspace.image.document_closing.connect(self._import_runner.cancel_job)
        self.setLayout(
            create_column(
                create_row(create_heading("Measurements"), None, *buttons, spacing=0),
                table,
                spacing=2,
            )
        )
        self.refresher = Refresher(
            window.jobs,
            self._create_task,
            self._store_measurements,
            self._workspace.view.panel.changed,
            window.jobs.main_runner.state_changed,
        )
        table.itemSelectionChanged.connect(self._on_selection_changed)
        table.itemChanged.connect(self._rename_region)
        inspection.regions_changed.connect(self._populate_table)
        inspection.regions_changed.connect(self.refresher.request_refresh)
        inspection.pixels_changed.connect(self._clear_measurements)
        inspection.measurement_settings_changed.connect(self._clear_measurements)
        self._populate_table()

    def _add_whole_image(self) -> None:
        if source := self._inspection.get_source():
            self._inspection.add_regions(PolygonRegion.from_rect("Whole image", source.bounds))

    def _import_rois(self) -> None:
        if path := prompt_open_path(self._window, "Import ROIs", _ROI_FILTER):
            self._import_runner.start_job(partial(read_rois, path), on_done=self._add_rois)

    def _add_rois(self, rois: Sequence[PolygonRegion]) -> None:
        """Add `rois`, which have the coordinates of the opened file, before any crop."""
        if (spec := self._workspace.display.spec) is not None:
            self._inspection.add_regions(*(roi.transform_vertices(spec.transform) for roi in rois))

    def _remove_region(self) -> None:
        regions = [
            r
            for i, r in enumerate(self._inspection.regions)
            if i != self._inspection.selected_index
        ]
        self._inspection.set_regions(regions, len(regions) - 1 if regions else None)

    def _on_selection_changed(self) -> None:
        rows = self.table.selectionModel().selectedRows()
        self._inspection.set_regions(self._inspection.regions, rows[0].row() if rows else None)

    def _rename_region(self, item: QTableWidgetItem) -> None:
        regions = list(self._inspection.regions)
        regions[item.row()] = regions[item.row()]._replace(name=item.text())
        self._inspection.set_regions(regions, self._inspection.selected_index)

    def _clear_measurements(self) -> None:
        self.refresher.restart_refresh()
        if self._measurements:
            self._measurements = {}
            self._populate_table()

    def _create_task(self) -> TaskFunction | None:
        source = self._inspection.get_source()
        regions = [
            region
            for region in self._inspection.regions
            if region.vertex_bytes not in self._measurements
        ]
        if source is None or not regions or self._workspace.view.panel.value != INSPECT_PANEL:
            return None
        if is_run_active(self._workspace.jobs):
            return None
        return partial(_measure_regions, FrameMeasurer(source, self._inspection.options), regions)

    def _store_measurements(self, measurements: dict[object, Measurement]) -> None:
        self._measurements |= measurements
        self._populate_table()

    def _populate_table(self) -> None:
        regions, selected = self._inspection.regions, self._inspection.selected_index
        with QSignalBlocker(self.table):
            self.table.setRowCount(len(regions))
            for row_index, region in enumerate(regions):
                texts = [region.name, "…", "…", "…"]
                if measurement := self._measurements.get(region.vertex_bytes):
                    texts[1:] = (
                        format_angle(measurement),
                        format_number(round(measurement.coherence, 3)),
                        format_number(measurement.energy),
                    )
                for column_index, text in enumerate(texts):
                    self._get_or_create_item(row_index, column_index).setText(text)
            if selected is not None:
                self.table.selectRow(selected)
        self.remove_action.setEnabled(selected is not None)
        self._placeholder_label.setVisible(not regions)

    def _get_or_create_item(self, row_index: int, column_index: int) -> QTableWidgetItem:
        item: QTableWidgetItem | None = self.table.item(row_index, column_index)
        if item is None:
            self.table.setItem(row_index, column_index, item := QTableWidgetItem())
            if column_index:
                item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
                item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        return item

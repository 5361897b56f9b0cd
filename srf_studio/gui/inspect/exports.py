"""Export actions for maps, region measurements and the current view."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject

from srf_studio.analysis.map_files import MAP_NAMES, export_map
from srf_studio.analysis.measurements import export_measurements, format_frame_suffix
from srf_studio.gui.dialogs import prompt_save_path
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.inspect.view_grid import ViewGrid
from srf_studio.gui.inspect.volume_view import VolumeView
from srf_studio.gui.plots.files import write_png
from srf_studio.gui.window import MainWindow

TIFF_FILTER = "Float TIFF (*.tif *.tiff)"


def suggest_file_name(window: MainWindow, suffix: str) -> str:
    document = window.workspace.image.document
    return f"{document.path.stem}-{suffix}" if document and document.path else suffix


def prompt_and_export(
    window: MainWindow,
    title: str,
    suffix: str,
    filters: str,
    write_function: Callable[[Path], object],
) -> None:
    """Prompt for an output path, then call `write_function` with it in a worker thread."""
    path = prompt_save_path(window, f"Export {title}", suggest_file_name(window, suffix), filters)
    if path is not None and not window.jobs.main_runner.busy:
        window.jobs.main_runner.start_job(
            partial(write_function, path),
            on_done=lambda _: window.show_status(f"Exported {path.name}."),
            label=f"Exporting {path.name}",
        )


class ExportController(QObject):
    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        super().__init__(window)
        self._window, self._inspection = window, inspection
        is_editable = window.workspace.is_editable
        window.add_action(
            "Export", "&View as Shown…", self._export_view, name="export_view", enabled=is_editable
        )
        window.add_menu("Export", "&Map")
        for name in MAP_NAMES:
            slot = partial(self._export_map, name)
            window.add_action(
                "Map", f"{name.capitalize()}…", slot, name=f"export_{name}", enabled=is_editable
            )
        self.measurements_action = window.add_action(
            "Export",
            "M&easurements…",
            self._export_measurements,
            name="export_measurements",
            icon="tray-arrow-down",
            tooltip="Save the table of regions as CSV",
            enabled=lambda: is_editable() and bool(inspection.regions),
        )
        inspection.regions_changed.connect(window.update_actions)

    def _export_view(self) -> None:
        viewer = self._inspection.active_view
        grid = viewer.parentWidget()
        widget = grid if isinstance(grid, ViewGrid) else viewer
        volumes = [view for view in self._window.findChildren(VolumeView) if view.isVisible()]
        image = (volumes[0] if volumes else widget).grab().toImage()
        suffix = f"{self._window.workspace.view.name.value.lower()}-view.png"
        prompt_and_export(
            self._window, "View", suffix, "PNG image (*.png)", partial(write_png, image)
        )

    def _export_map(self, name: str) -> None:
        picture, source = self._window.workspace.image.picture, self._inspection.get_source()
        if picture is not None and source is not None:
            options = self._inspection.options
            write_function = partial(
                export_map, [source], name, options.rho, picture, gradient=options.gradient
            )
            prompt_and_export(self._window, "Map", f"{name}.tif", TIFF_FILTER, write_function)

    def _export_measurements(self) -> None:
        workspace = self._window.workspace
        if workspace.image.picture and (source := self._inspection.get_source()):
            plane_name = format_frame_suffix(workspace.image.picture, workspace.image.frame)
            regions = [
                region._replace(name=region.name + plane_name)
                for region in self._inspection.regions
            ]
            write_function = partial(export_measurements, source, regions, self._inspection.options)
            prompt_and_export(
                self._window, "Measurements", "regions.csv", "CSV table (*.csv)", write_function
            )

"""Inspection tools: map views, live statistics, the probe, measurements and the timeline."""

from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.inspect.exports import ExportController
from srf_studio.gui.inspect.markers import add_tools
from srf_studio.gui.inspect.orientation_view import OrientationView
from srf_studio.gui.inspect.panel import InspectPanel
from srf_studio.gui.inspect.profile import ProfilePlot
from srf_studio.gui.inspect.scale_bar import add_scale_bar
from srf_studio.gui.inspect.smoothing_view import SmoothingView
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.inspect.statistics import StatisticsPlots
from srf_studio.gui.inspect.steered_view import SteeredView
from srf_studio.gui.inspect.timeline import Timeline
from srf_studio.gui.inspect.volume_view import VolumeView
from srf_studio.gui.state.view import INSPECT_PANEL
from srf_studio.gui.window import MainWindow


def install_inspection(
    window: MainWindow, document_controller: DocumentController
) -> InspectionState:
    inspection = InspectionState(window)
    add_tools(window, inspection)
    OrientationView(window, inspection)
    SteeredView(window, inspection)
    SmoothingView(window, inspection)
    VolumeView(window, inspection, add_scale_bar(window))
    StatisticsPlots(window, inspection)
    ProfilePlot(window, inspection)
    exports = ExportController(window, inspection)
    window.statusBar().insertPermanentWidget(
        1, timeline := Timeline(window, inspection, document_controller)
    )
    timeline.hide()
    window.add_panel(INSPECT_PANEL, InspectPanel(window, inspection, exports.measurements_action))
    return inspection

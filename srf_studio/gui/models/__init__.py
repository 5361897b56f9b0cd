"""The Model menu, method comparison, and the views of the scene-aware model."""

from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.models.compare import ComparisonController
from srf_studio.gui.models.menu import ModelMenu
from srf_studio.gui.models.scene import ScenePanel
from srf_studio.gui.models.uncertainty import UncertaintyView
from srf_studio.gui.window import MainWindow


def install_model_tools(window: MainWindow, inspection: InspectionState) -> None:
    ModelMenu(window)
    ComparisonController(window)
    UncertaintyView(window, inspection)
    ScenePanel(window)

"""Window assembly. The construction order sets the order of menus, tools, tabs and panels."""

from srf_studio.gui import inspect, models
from srf_studio.gui.controllers.batch import BatchController
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.filmstrip import FilmstripController
from srf_studio.gui.controllers.help import HelpController
from srf_studio.gui.controllers.history import HistoryController
from srf_studio.gui.controllers.layouts import LayoutController
from srf_studio.gui.controllers.masking import MaskController
from srf_studio.gui.controllers.opening import OpenController
from srf_studio.gui.controllers.operations import OperationController
from srf_studio.gui.controllers.planes import PlaneController
from srf_studio.gui.controllers.playback import PlaybackController
from srf_studio.gui.controllers.preferences import PreferencesController
from srf_studio.gui.controllers.presets import PresetController
from srf_studio.gui.controllers.preview import PreviewController
from srf_studio.gui.controllers.recovery import RecoveryController
from srf_studio.gui.controllers.round_trip import RoundTripBar
from srf_studio.gui.controllers.saving import SaveController
from srf_studio.gui.controllers.shoot_export import ShootExportController
from srf_studio.gui.controllers.status import StatusBarController
from srf_studio.gui.controllers.synchronizing import SyncController
from srf_studio.gui.controllers.tour import TourBar
from srf_studio.gui.controllers.viewing import ViewController
from srf_studio.gui.extensions import EXTENSION_TYPES
from srf_studio.gui.extensions.extension import Controllers, Extension
from srf_studio.gui.panels.mask import MaskPanel
from srf_studio.gui.panels.operations import OperationPanel
from srf_studio.gui.panels.welcome import WelcomePage
from srf_studio.gui.window import MainWindow
from srf_studio.operations import list_operations


def assemble_window(window: MainWindow) -> tuple[OpenController, RecoveryController]:
    document_controller = DocumentController(window)
    operation_controller = OperationController(window, document_controller)
    history_panel = HistoryController(window, document_controller).panel
    save_controller = SaveController(window, document_controller, operation_controller)
    open_controller = OpenController(
        window, document_controller, save_controller.confirm_unsaved_changes
    )
    save_controller.add_actions()
    ViewController(window)
    PlaneController(window)
    StatusBarController(window)
    _assemble_operations(window, document_controller, operation_controller)
    window.areas.tool_bar.addSpacing(12)
    models.install_model_tools(window, inspect.install_inspection(window, document_controller))
    BatchController(window)
    filmstrip_controller = FilmstripController(window, open_controller)
    SyncController(window, filmstrip_controller, operation_controller)
    ShootExportController(window, filmstrip_controller)
    RoundTripBar(window, document_controller, open_controller, save_controller)
    LayoutController(window, open_controller, history_panel, save_controller.export_action)
    PreferencesController(window)
    tour_controller = TourBar(window, open_controller)
    HelpController(window)
    welcome_page = WelcomePage(
        open_controller.action, open_controller.directory_action, tour_controller.action
    )
    welcome_page.sample_selected.connect(open_controller.open_sample)
    window.areas.pages.addWidget(welcome_page)
    document_controller.set_document(None)
    return open_controller, RecoveryController(window, open_controller)


def _assemble_operations(
    window: MainWindow,
    document_controller: DocumentController,
    operation_controller: OperationController,
) -> None:
    playback_controller = PlaybackController(window, document_controller, operation_controller)
    window.get_menu("Edit").addSeparator()
    window.add_menu("Edit", "&Tools")
    window.add_tool(
        None,
        "Pan",
        name="pan",
        icon="hand-back-right-outline",
        shortcut="H",
        tooltip="drag the image",
    )
    mask_controller = MaskController(window, document_controller)
    window.areas.tool_bar.addSpacing(12)
    controllers = Controllers(document_controller, operation_controller, mask_controller)
    extensions = {
        name: EXTENSION_TYPES.get(name, Extension)(window, controllers, name)
        for name in list_operations()
    }
    preview_controller = PreviewController(
        window, document_controller, operation_controller, lambda name: extensions[name].has_preview
    )
    OperationPanel(
        window,
        operation_controller,
        extensions,
        mask_panel=MaskPanel(window.workspace, mask_controller.actions),
        presets=PresetController(window, document_controller).controls,
        playback=playback_controller,
        preview_action=preview_controller.action,
    )

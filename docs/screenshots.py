"""The manual's screenshots, taken from the real window with the bundled samples."""

import os
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import ImageQt
from PySide6.QtCore import QEventLoop, QLineF, QPointF, QSettings, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QDialog, QWidget

from srf_studio.gui import create_window
from srf_studio.gui.controllers.batch import BatchController
from srf_studio.gui.controllers.opening import OpenController
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.panels.welcome import SAMPLES
from srf_studio.gui.plots.report import start_headless_application
from srf_studio.gui.state.view import INSPECT_LAYOUT, RESTORE_LAYOUT
from srf_studio.gui.window import MainWindow
from srf_studio.resources import get_resource_path

WINDOW_SIZE = 1280, 760
SAMPLE_PATHS = [get_resource_path("samples", sample.file) for sample in SAMPLES]


def wait_until_idle(window: MainWindow) -> None:
    """Wait for three consecutive idle polls, since plots are drawn after their job finishes."""
    idle_poll_count = 0
    while idle_poll_count < 3:
        loop = QEventLoop()
        QTimer.singleShot(200, loop.quit)
        loop.exec()
        idle_poll_count = (
            idle_poll_count + 1 if window.jobs.idle and not window.canvas.is_refining else 0
        )


def open_sample(window: MainWindow, name: str, layout: str = RESTORE_LAYOUT) -> None:
    window.workspace.view.layout.set_value(layout)
    window.findChild(OpenController).open_paths([get_resource_path("samples", name)])
    wait_until_idle(window)


def trigger_actions(window: MainWindow, *names: str) -> None:
    for name in names:
        window.findChild(QAction, name).trigger()
        wait_until_idle(window)


def set_up_history(window: MainWindow) -> QWidget:
    open_sample(window, "cat.png")
    trigger_actions(window, "remove_defects", "denoise")
    window.workspace.parameters.change_values("levels", auto=True)
    trigger_actions(window, "levels", "split")
    window.canvas.set_view_center(QPointF(210, 150), 2)
    return window


def set_up_denoising(window: MainWindow) -> QWidget:
    open_sample(window, "coffee.jpg")
    trigger_actions(window, "split")
    window.canvas.set_view_center(QPointF(290, 160), 2)
    return window


def set_up_filmstrip(window: MainWindow) -> QWidget:
    window.findChild(OpenController).open_paths(SAMPLE_PATHS)
    wait_until_idle(window)
    trigger_actions(window, "denoise")
    return window


def set_up_defect_mask(window: MainWindow) -> QWidget:
    open_sample(window, "cat.png")
    trigger_actions(window, "find_dust")
    window.canvas.set_view_center(QPointF(210, 150), 2)
    return window


def set_up_batch(window: MainWindow) -> QWidget:
    open_sample(window, "coffee.jpg")
    trigger_actions(window, "denoise")
    window.findChild(BatchController).show_dialog(SAMPLE_PATHS)
    dialog = window.findChild(QDialog, "batch_dialog")
    dialog.directory_edit.setText("clean")
    wait_until_idle(window)
    dialog.start_button.click()
    return dialog


def set_up_adaptation(window: MainWindow) -> QWidget:
    open_sample(window, "cell.tif")
    trigger_actions(window, "adapt")
    dialog = window.findChild(QDialog, "adaptation")
    dialog.output_field.line_edit.setText("camera.srfmodel")
    return dialog


def set_up_comparison(window: MainWindow) -> QWidget:
    open_sample(window, "coffee.jpg")
    trigger_actions(window, "compare_methods")
    dialog = window.findChild(QDialog, "comparison")
    dialog.start_button.click()
    wait_until_idle(window)
    dialog.cells[""].view.set_view_center(QPointF(330, 260), 2)
    return dialog


def set_up_model_menu(window: MainWindow) -> QWidget:
    open_sample(window, "coffee.jpg")
    return window.get_menu("Model")


def set_up_orientation(window: MainWindow) -> QWidget:
    open_sample(window, "camera.png", INSPECT_LAYOUT)
    window.show_view("Orientation")
    window.show_panel("Measure")
    window.canvas.set_view_center(QPointF(256, 200), 1)
    return window


def set_up_profiles(window: MainWindow) -> QWidget:
    open_sample(window, "cell.tif", INSPECT_LAYOUT)
    titles = [window.areas.plots.tabText(index) for index in range(window.areas.plots.count())]
    window.areas.plots.setCurrentIndex(titles.index("Profile"))
    window.findChild(InspectionState).set_profile_line(QLineF(60, 170, 310, 130))
    trigger_actions(window, "side_by_side", "denoise")
    return window


SCREENSHOTS = {
    "window.jpg": set_up_history,
    "denoising.jpg": set_up_denoising,
    "photo-shoot.jpg": set_up_filmstrip,
    "repairing.jpg": set_up_defect_mask,
    "batches.png": set_up_batch,
    "adapting.png": set_up_adaptation,
    "comparing.jpg": set_up_comparison,
    "model-menu.png": set_up_model_menu,
    "inspecting.jpg": set_up_orientation,
    "stack.jpg": set_up_profiles,
}
"""Each function prepares a new window, and returns the widget to capture."""


def save_screenshot(window: MainWindow, widget: QWidget, path: Path) -> None:
    wait_until_idle(window)
    window.statusBar().clearMessage()
    window.canvas.setFocus()
    QApplication.processEvents()
    image = ImageQt.fromqpixmap(widget.grab()).convert("RGB")
    image.save(path, quality=80, optimize=True)


def save_screenshots(output_directory: Path) -> None:
    output_directory = output_directory.resolve()
    start_headless_application()
    for name, set_up_window in SCREENSHOTS.items():
        # Qt may write its settings while the directory is being removed.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory, chdir(directory):
            os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_STATE_HOME"] = directory
            QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, directory)
            window = create_window()
            window.resize(*WINDOW_SIZE)
            window.show()
            save_screenshot(window, set_up_window(window), output_directory / name)
            window.close_guards.clear()
            window.close()

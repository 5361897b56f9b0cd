"""Fixtures for a real main window, and a driver that sends it mouse and key events."""

import os

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPointF, QSettings, Qt
from PySide6.QtGui import QAction, QImage, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QFileDialog, QMenu, QWidget

import srf_studio
from srf_studio.gui import create_window
from srf_studio.gui.settings_store import get_last_directory, write_setting

TIMEOUT_MS = 120_000
LEFT_BUTTON, NO_MODIFIER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


@pytest.fixture(autouse=True)
def _isolate_preferences(qapp, tmp_path_factory):
    directory = str(tmp_path_factory.mktemp("preferences"))
    get_last_directory()  # Blocks until the previous test's settings writes have finished.
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, directory)
    write_setting("preview_on_open", False)  # Most tests start from the unprocessed image.


@pytest.fixture
def wait_until_idle(qtbot):
    """Return a function that blocks until all of a window's jobs have finished."""

    def wait_for_jobs(window):
        QApplication.processEvents()
        qtbot.waitUntil(lambda: window.jobs.idle, timeout=TIMEOUT_MS)

    return wait_for_jobs


@pytest.fixture
def open_window(qapp, tmp_path, wait_until_idle):
    """Return a factory that shows a window for a path, a `Picture`, an array or None."""
    windows, initial_widgets = [], qapp.topLevelWidgets()

    def create_test_window(picture=None):
        path = picture
        if not (picture is None or isinstance(picture, os.PathLike)):
            path = tmp_path / "picture.tif"
            srf_studio.write(path, picture)
        window = create_window(path)
        windows.append(window)
        window.resize(1366, 740)
        window.show()
        window.activateWindow()
        QTest.qWaitForWindowActive(window)
        wait_until_idle(window)
        return window

    yield create_test_window
    for window in windows:
        window.close_guards.clear()
        window.close()
        window.deleteLater()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    # pyqtgraph gives each plot parentless menus, which only the garbage collector frees.
    leaked_widgets = [
        widget
        for widget in qapp.topLevelWidgets()
        if widget not in initial_widgets and not isinstance(widget, QMenu)
    ]
    assert not leaked_widgets, f"These widgets outlive the window: {leaked_widgets}"


@pytest.fixture
def window(open_window, noisy_ramp):
    return open_window(noisy_ramp)


class WindowDriver:
    """Simulates user input. Each action waits for the jobs it starts, unless `wait` is False."""

    def __init__(self, window, qtbot, wait_until_idle, monkeypatch):
        self.window, self.workspace, self.canvas = window, window.workspace, window.canvas
        self._qtbot, self._wait_until_idle, self._monkeypatch = qtbot, wait_until_idle, monkeypatch

    @property
    def pixels(self):
        return self.workspace.image.picture.pixels

    @property
    def mask(self):
        return self.workspace.image.document.get_mask(self.workspace.image.frame)

    @property
    def displayed_pixels(self):
        return self.workspace.display.after.read_region(self.workspace.display.after.bounds)

    def wait_until_ready(self, condition=None):
        if condition is not None:
            self._qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)
        else:
            self._wait_until_idle(self.window)

    def find_action(self, name):
        return self.window.findChild(QAction, name)

    def find_widget(self, name):
        return self.window.findChild(QWidget, name)

    def trigger_action(self, name, wait=True):
        assert self.find_action(name).isEnabled()
        self.find_action(name).trigger()
        if wait:
            self.wait_until_ready()

    def choose_operation(self, name):
        QTest.mouseClick(self.find_widget(f"choose_{name}"), LEFT_BUTTON)
        self.wait_until_ready()

    def click_history_row(self, row, check_box=False):
        """Click the text or the check box of a row of the history."""
        history = self.find_widget("history")
        index = history.model().index(row, 0)
        history.scrollTo(index)
        position = history.visualRect(index).center()
        if check_box:
            position.setX(history.visualRect(index).left() + 12)
        QTest.mouseClick(history.viewport(), LEFT_BUTTON, pos=position)
        self.wait_until_ready()

    def get_history_titles(self):
        model = self.find_widget("history").model()
        return [model.index(row, 0).data().split("  ")[0] for row in range(model.rowCount())]

    def find_open_dialog(self):
        """Return the last visible dialog, or None."""
        visible_dialogs = [
            dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()
        ]
        return visible_dialogs[-1] if visible_dialogs else None

    def click_button(self, text, wait=True):
        """Click the visible button or check box labeled `text`, in the open dialog if any."""
        buttons = (self.find_open_dialog() or self.window).findChildren(QAbstractButton)
        (button,) = (
            b
            for b in buttons
            if b.text().replace("&", "") == text and b.isVisible() and not b.property("chooser")
        )
        assert button.isEnabled()
        position = button.rect().center()
        position.setX(8)
        QTest.mouseClick(button, LEFT_BUTTON, pos=position)
        if wait:
            self.wait_until_ready()

    def press_key(self, key, modifiers=NO_MODIFIER, wait=True):
        self.window.activateWindow()
        QTest.qWaitForWindowActive(self.window)
        self.canvas.setFocus()
        QTest.keyClick(self.canvas, key, modifiers)
        if wait:
            self.wait_until_ready()

    def set_slider_value(self, name, value):
        """Enter `value` in the spin box, or the spin box of the slider, named `name`."""
        widget = self.find_widget(name)
        getattr(widget, "spin_box", widget).setValue(value)
        self.wait_until_ready()

    def select_method(self, name):
        combo_box = self.find_widget("method")
        combo_box.setCurrentIndex(combo_box.findData(name))
        self.wait_until_ready()

    def stub_file_dialog(self, path, selected_filter="PNG (*.png)"):
        """Make the native file dialogs return `path`."""
        for name in ("getOpenFileName", "getSaveFileName"):
            self._monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), selected_filter))
        self._monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    def map_to_viewport(self, x, y):
        return self.canvas.viewportTransform().map(QPointF(x + 0.5, y + 0.5))

    def drag_mouse(self, *points, modifiers=NO_MODIFIER, wait=True):
        """Drag with the left button through `points`, given as (x, y) image coordinates."""
        viewport, positions = (
            self.canvas.viewport(),
            [self.map_to_viewport(*point) for point in points],
        )
        no_button = Qt.MouseButton.NoButton
        for event_type, position, button, pressed_buttons in (
            (QEvent.Type.MouseButtonPress, positions[0], LEFT_BUTTON, LEFT_BUTTON),
            *(
                (QEvent.Type.MouseMove, position, no_button, LEFT_BUTTON)
                for position in positions[1:]
            ),
            (QEvent.Type.MouseButtonRelease, positions[-1], LEFT_BUTTON, no_button),
        ):
            event = QMouseEvent(
                event_type,
                position,
                viewport.mapToGlobal(position),
                button,
                pressed_buttons,
                modifiers,
            )
            QApplication.sendEvent(viewport, event)
        if wait:
            self.wait_until_ready()

    def get_screen_color(self, x, y):
        """Return the RGB color that the canvas paints at image pixel (`x`, `y`)."""
        # Repaint until stable: on a slow machine, each paint may render only one new tile.
        previous_image, image = None, self.canvas.viewport().grab().toImage()
        while image != previous_image:
            previous_image, image = image, self.canvas.viewport().grab().toImage()
        position = self.map_to_viewport(x, y)
        return image.pixelColor(int(position.x()), int(position.y())).getRgb()[:3]

    def copy_pixels(self):
        self.trigger_action("copy")
        image = QApplication.clipboard().image().convertToFormat(QImage.Format.Format_RGBA8888)
        return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3]


@pytest.fixture
def create_window_driver(open_window, qtbot, wait_until_idle, monkeypatch):
    """Return a factory that opens `picture` in a new window and returns its `WindowDriver`."""
    return lambda picture=None: WindowDriver(
        open_window(picture), qtbot, wait_until_idle, monkeypatch
    )


@pytest.fixture
def window_driver(create_window_driver, noisy_ramp):
    return create_window_driver(noisy_ramp)


@pytest.fixture(scope="session")
def large_noisy_image():
    """Return a noisy grayscale image that is larger than the maximum preview region."""
    noise = np.random.default_rng(2).normal(0, 12, (800, 1100))
    return np.clip(np.linspace(60, 190, 1100) + noise, 0, 255).astype(np.uint8)

"""Application startup: the QApplication, the main window and the background warm-up."""

import atexit
import builtins
import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtCore import QByteArray, QEvent, QEventLoop, QTimer, Signal
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication

from srf_studio.gui.overrides import called_by_qt

if TYPE_CHECKING:
    from srf_studio.gui.window import MainWindow

_DEFAULT_WINDOW_SIZE = (1440, 900)
_GIL_SWITCH_INTERVAL_SECONDS = 0.001
_WARM_UP_DELAY_MS = 200


class _Application(QApplication):
    file_opened = Signal(object)
    """Emitted with a Path. macOS delivers files opened from the Finder as events."""

    @called_by_qt
    def event(self, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent):
            self.file_opened.emit(Path(event.file()))
        return super().event(event)


def _shut_down_jobs() -> None:
    """Join the workers of windows that were never closed; Qt aborts if one outlives its owner."""
    from srf_studio.gui.window import MainWindow

    for widget in QApplication.topLevelWidgets():
        if isinstance(widget, MainWindow):
            widget.jobs.shut_down()


def _get_or_create_application() -> QApplication:
    from srf_studio.gui.garbage import collect_in_gui_thread
    from srf_studio.gui.panels.welcome import load_logo
    from srf_studio.gui.theme import apply_theme

    existing = QApplication.instance()
    application = existing if isinstance(existing, QApplication) else _Application(sys.argv[:1])
    if not application.styleSheet():
        application.setApplicationName("srf-studio")
        application.setDesktopFileName("srf-studio")
        application.setWindowIcon(load_logo())
        application.setStyle("Fusion")
        apply_theme()
        collect_in_gui_thread(application)
        atexit.register(_shut_down_jobs)
    # An event handled in Python waits up to this long for a worker thread to release the GIL.
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
    return application


def _create_empty_window() -> "MainWindow":
    from srf_studio.gui.panels.widgets import resize_within_screen
    from srf_studio.gui.settings_store import read_setting
    from srf_studio.gui.window import MainWindow

    window = MainWindow()
    if not window.restoreGeometry(read_setting("geometry", QByteArray())):
        resize_within_screen(window, *_DEFAULT_WINDOW_SIZE)
    return window


def create_window(path: str | os.PathLike[str] | None = None) -> "MainWindow":
    """Create the main window, without showing it.

    Parameters
    ----------
    path : str or os.PathLike, optional
        Image, project or directory to open. The call blocks until the first image is displayed.

    Returns
    -------
    MainWindow
        The window. A QApplication is created first if none exists.
    """
    from srf_studio.gui.assembly import assemble_window

    _get_or_create_application()
    window = _create_empty_window()
    open_controller, _ = assemble_window(window)
    _import_plot_modules()
    if path is not None:
        loop = QEventLoop()
        open_controller.open_paths([Path(path)])
        window.jobs.main_runner.state_changed.connect(loop.quit)
        while open_controller.is_loading:
            loop.exec()
    return window


def run_application(*paths: str | os.PathLike[str], writes_back: bool = False) -> int:
    """Show the main window with `paths` open, run the event loop and return the exit status.

    With `writes_back`, one click replaces the single file in `paths` with the result, and quits.
    """
    # PySide's import hook reads the source of every module, for an option that we don't use.
    builtins.__import__ = getattr(builtins, "__orig_import__", builtins.__import__)
    from srf_studio.gui.assembly import assemble_window
    from srf_studio.gui.controllers.round_trip import RoundTripBar
    from srf_studio.gui.errors import ErrorReporter

    application = _get_or_create_application()
    window = _create_empty_window()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.excepthook = ErrorReporter(window).handle_exception
    open_controller, recovery_controller = assemble_window(window)
    window.show()
    if writes_back and (round_trip_bar := window.findChild(RoundTripBar)):
        round_trip_bar.edit_file(Path(paths[0]))
    else:
        open_controller.open_paths([Path(path) for path in paths])
    if isinstance(application, _Application):
        application.file_opened.connect(lambda path: open_controller.open_paths([path]))
    recovery_controller.check_orphaned_autosaves()
    QTimer.singleShot(_WARM_UP_DELAY_MS, window, lambda: warm_up(window))
    return application.exec()


def warm_up(window: "MainWindow") -> None:
    """Import the plotting modules and compile the Numba kernels in a worker thread."""

    from srf_studio.gui.controllers.status import CompilerNotice

    def import_modules() -> Callable[[], bool]:
        _import_plot_modules()
        from srf_studio.gui.compilation_monitor import is_compiling

        return is_compiling

    def compile_kernels() -> Iterator[None]:
        from srf_studio.core.threads import poll_iterator
        from srf_studio.pipeline import warm_up as kernels

        return poll_iterator(kernels.warm_up_methods())

    def on_modules_imported(is_compiling: Callable[[], bool]) -> None:
        CompilerNotice(window, is_compiling)
        runner.start_job(compile_kernels)

    editor = window.areas.pages.widget(0)
    assert editor is not None
    editor.resize(window.areas.pages.size())
    editor.grab()  # Forces styling and layout before the first image is opened.
    # PySide creates each class on first use, and crashes if two threads do so concurrently.
    for module in (QtCore, QtGui, QtWidgets):
        inspect.getmembers(module)
    runner = window.jobs.create_runner()
    runner.start_job(import_modules, on_done=on_modules_imported)


def _import_plot_modules() -> None:
    import srf_studio.gui.plots.figure  # noqa: F401

"""Error messages and the unexpected-error dialog. The window and the document stay open."""

import platform
import sys
import traceback
from types import TracebackType

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QApplication, QDialog, QPlainTextEdit, QWidget

from srf_studio import __version__
from srf_studio.core.errors import USER_ERRORS, log_exception
from srf_studio.gui.panels.widgets import (
    create_button,
    create_column,
    create_heading,
    create_note,
    create_row,
    resize_within_screen,
)


def get_error_message(error: Exception) -> str:
    """Return the user-facing message for a MemoryError, OSError or InvalidInputError.

    Any other `error` is passed to `sys.excepthook`, and the result is an empty string.
    """
    if isinstance(error, MemoryError):
        return "There is not enough memory for this."
    if isinstance(error, USER_ERRORS):
        return str(error)
    sys.excepthook(type(error), error, error.__traceback__)
    return ""


class ErrorReporter(QObject):
    """The dialog for unexpected exceptions.

    `handle_exception` can be installed as `sys.excepthook`, and called from any thread.
    """

    _exception_caught = Signal(str)

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._dialog = QDialog(window)
        self._dialog.setObjectName("unexpected_error")
        self._dialog.setWindowTitle("Unexpected Error")
        self._details = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self._details.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        copy_button = create_button("Copy Details", self._copy_details)
        self._dialog.setLayout(
            create_column(
                create_heading("Something went wrong inside SRF Studio."),
                create_note(
                    "Your work is still open, and you can save it. These details help to fix it."
                ),
                self._details,
                create_row(
                    copy_button, None, create_button("Continue", self._dialog.accept, primary=True)
                ),
                margin=14,
            )
        )
        resize_within_screen(self._dialog, 680, 400)
        # Queued, because the exception may have been raised inside a paint event.
        self._exception_caught.connect(self._show_dialog, Qt.ConnectionType.QueuedConnection)

    def handle_exception(
        self, exception_type: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        sys.__excepthook__(exception_type, error, trace)
        log_exception(error)
        self._exception_caught.emit(
            "".join(traceback.format_exception(exception_type, error, trace))
        )

    def _show_dialog(self, trace: str) -> None:
        if self._dialog.isHidden():
            system = f"Python {platform.python_version()}, {platform.platform()}"
            self._details.setPlainText(f"SRF Studio {__version__}, {system}\n\n{trace}")
            self._dialog.show()

    def _copy_details(self) -> None:
        QApplication.clipboard().setText(self._details.toPlainText())

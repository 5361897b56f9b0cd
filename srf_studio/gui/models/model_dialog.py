"""The common parts of the dialogs that compute a model in the background and save it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QLineEdit, QProgressBar, QWidget

from srf_studio.gui import dialogs
from srf_studio.gui.errors import get_error_message
from srf_studio.gui.models.selection import MODEL_FILTER
from srf_studio.gui.panels.widgets import (
    create_button,
    create_note,
    create_row,
    set_widget_description,
)
from srf_studio.gui.window import MainWindow
from srf_studio.learn.training import TrainingUpdate


class PathField(QWidget):
    def __init__(self, name: str, hint: str, prompt_for_path: Callable[[], Path | None]) -> None:
        super().__init__()
        self.line_edit = set_widget_description(QLineEdit(placeholderText=hint), name, hint)
        self.confirmed_path: Path | None = None
        """The path last selected in a file dialog, which has already confirmed overwriting."""
        self._prompt_for_path = prompt_for_path
        browse_button = create_button("…", self._browse_for_path)
        browse_button.setAccessibleName("Browse")
        self.setLayout(create_row(self.line_edit, browse_button, spacing=4))

    def get_path(self) -> Path | None:
        return Path(self.line_edit.text()).expanduser() if self.line_edit.text() else None

    def _browse_for_path(self) -> None:
        if path := self._prompt_for_path():
            self.confirmed_path = path
            self.line_edit.setText(str(path))


class ModelDialog(QDialog):
    """A form, a progress bar and buttons. Closing the dialog does not cancel its job."""

    trained = Signal(object)
    """Emitted with the path of the new model file."""

    def __init__(self, window: MainWindow, title: str, start_text: str) -> None:
        super().__init__(window)
        self.setWindowTitle(title)
        self._window, self._form = window, QWidget()
        self.runner = window.jobs.create_runner()
        self.output_field = PathField(
            "model_file",
            "The model file to write",
            lambda: dialogs.prompt_save_path(
                self, "Save Model As", self._get_default_name(), MODEL_FILTER
            ),
        )
        self.progress, self.status_label = QProgressBar(textVisible=False), create_note()
        self.start_button = create_button(start_text, self._validate_and_start, primary=True)
        self.cancel_button = create_button("Cancel", self.runner.cancel_job)
        self.runner.state_changed.connect(self._update_buttons)
        window.add_close_confirmation(
            self.runner, "A model is still being trained.", "Stopping now leaves it unfinished."
        )

    def _get_default_name(self) -> str:
        raise NotImplementedError

    def _get_unavailable_reason(self) -> str | None:
        raise NotImplementedError

    def _validate_and_start(self) -> None:
        raise NotImplementedError

    def _update_buttons(self) -> None:
        busy = self.runner.busy
        self._form.setEnabled(not busy)
        self.start_button.setEnabled(not busy and not self._get_unavailable_reason())
        self.cancel_button.setEnabled(busy)
        self.progress.setVisible(busy)

    def _confirm_and_start(
        self, output_path: Path, task_function: Callable[[], object], on_done: Callable[[Any], None]
    ) -> None:
        start_job = partial(self._start_job, task_function, on_done)
        if output_path.exists() and output_path != self.output_field.confirmed_path:
            question = f"Replace {output_path.name}?"
            dialogs.create_question_box(self, question, "", {"Replace": start_job}).open()
        else:
            start_job()

    def _start_job(
        self, task_function: Callable[[], object], on_done: Callable[[Any], None]
    ) -> None:
        self.output_field.confirmed_path = None
        self.progress.setRange(0, 0)
        self.status_label.setText("Starting…")
        self.runner.start_job(
            task_function,
            on_progress=self._show_update,
            on_done=on_done,
            on_failed=self._on_failed,
            on_cancelled=lambda: self._reset_progress("Cancelled."),
        )

    def _show_update(self, update: TrainingUpdate) -> None:
        self.progress.setRange(0, update.total_count)
        self.progress.setValue(update.completed_count)
        self.status_label.setText(f"{update.stage}…")

    def _reset_progress(self, message: str) -> None:
        self.progress.setRange(0, 1)
        self.progress.reset()
        self.status_label.setText(message)

    def _on_failed(self, error: Exception) -> None:
        self._reset_progress(message := get_error_message(error))
        if self.isHidden():
            self._window.report_error(message)

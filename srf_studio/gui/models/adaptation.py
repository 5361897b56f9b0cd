"""The dialog that adapts the denoiser to the noise of the open image or of a directory."""

from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFormLayout, QSpinBox

from srf_studio.core.picture import Picture
from srf_studio.fields.model_file import SUFFIX
from srf_studio.files.atomic import check_writable
from srf_studio.files.reading import read
from srf_studio.gui import dialogs
from srf_studio.gui.models.model_dialog import ModelDialog, PathField
from srf_studio.gui.panels.widgets import (
    create_column,
    create_note,
    create_row,
    resize_within_screen,
    set_widget_description,
)
from srf_studio.gui.settings_store import get_last_directory
from srf_studio.gui.window import MainWindow
from srf_studio.learn.training import TrainingUpdate, get_adaptation_unavailable_reason

if TYPE_CHECKING:
    from srf_studio.learn.adaptation.api import AdaptationResult


def _adapt_and_save(
    source: Picture | Path, max_seconds: int, output_path: Path
) -> Generator[TrainingUpdate, None, "AdaptationResult"]:
    """Adapt to an image or a directory. Write `output_path` only if the model is better."""
    from srf_studio.learn.adaptation.api import AdaptationSettings, run_adaptation
    from srf_studio.learn.images import list_image_paths

    check_writable(output_path)
    pictures = map(read, list_image_paths(source)) if isinstance(source, Path) else [source]
    result = yield from run_adaptation(pictures, AdaptationSettings(max_seconds=max_seconds))
    if result.model.is_adapted:
        result.model.save(output_path)
    return result


class AdaptationDialog(ModelDialog):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window, "Adapt to Your Noise", "Adapt")
        self.setObjectName("adaptation")
        self.directory_field = PathField(
            "adaptation_images",
            "The open image, or choose a directory",
            partial(dialogs.prompt_directory, self, "Noisy Images"),
        )
        self.output_field.line_edit.setText(str(get_last_directory() / self._get_default_name()))
        self.max_seconds = set_widget_description(
            QSpinBox(minimum=10, maximum=3600, singleStep=30, suffix=" s", value=60),
            "adaptation_seconds",
            "The time limit for training and validation.",
        )
        rows = QFormLayout(self._form)
        rows.setContentsMargins(0, 0, 0, 0)
        rows.addRow("Noisy images", self.directory_field)
        rows.addRow("Time limit", self.max_seconds)
        rows.addRow("Save as", self.output_field)
        summary = create_note(
            "Trains the denoiser on the noise of one camera or detector, such as streaks or "
            "banding. No clean images are needed. The new model is saved and selected only if it "
            "is better on held-out parts of the images."
        )
        buttons = create_row(None, self.cancel_button, self.start_button)
        self.setLayout(
            create_column(
                summary, self._form, self.progress, self.status_label, None, buttons, margin=12
            )
        )
        self.start_button.setDefault(True)
        resize_within_screen(self, 520, 250)
        self.status_label.setText(self._get_unavailable_reason() or "")
        self._update_buttons()

    def _get_default_name(self) -> str:
        return f"adapted{SUFFIX}"

    def _get_unavailable_reason(self) -> str | None:
        return get_adaptation_unavailable_reason()

    def _validate_and_start(self) -> None:
        document, output_path = self._window.workspace.image.document, self.output_field.get_path()
        source = self.directory_field.get_path() or (document.original if document else None)
        if source is None:
            self.status_label.setText("Open a noisy image, or choose a directory of them.")
        elif output_path is None:
            self.status_label.setText("Choose a file to save the model as.")
        else:
            self._confirm_and_start(
                output_path,
                partial(_adapt_and_save, source, self.max_seconds.value(), output_path),
                partial(self._on_finished, output_path),
            )

    def _on_finished(self, output_path: Path, result: "AdaptationResult") -> None:
        if result.model.is_adapted:
            self._reset_progress(f"{result.message} Denoise now uses {output_path.name}.")
            self.trained.emit(output_path)
        else:
            self._reset_progress(message := f"{result.message} No model was saved.")
            self._window.show_status(message)

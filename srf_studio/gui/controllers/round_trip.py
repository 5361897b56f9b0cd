"""`--edit FILE`: a bar whose button writes the result back for the program that sent the file."""

from pathlib import Path

from PySide6.QtWidgets import QFrame

from srf_studio.files.formats import DNG, WRITABLE_FORMATS
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.opening import OpenController
from srf_studio.gui.controllers.saving import SaveController
from srf_studio.gui.panels.widgets import create_action_button, create_label, create_row
from srf_studio.gui.window import MainWindow


class RoundTripBar(QFrame):
    def __init__(
        self,
        window: MainWindow,
        document_controller: DocumentController,
        open_controller: OpenController,
        save_controller: SaveController,
    ) -> None:
        super().__init__()
        self.setObjectName("round_trip")
        self._window, self._document_controller = window, document_controller
        self._open_controller, self._save_controller = open_controller, save_controller
        self._path: Path | None = None
        self._label = create_label()
        self._label.setWordWrap(True)
        action = window.add_action(
            None,
            "Save and Return",
            self._save_and_close,
            name="save_and_return",
            shortcut="Ctrl+Return",
            tooltip="Replace the file with the displayed result, and quit",
            enabled=lambda: self._path is not None and document_controller.can_start_task(),
        )
        layout = create_row(self._label, create_action_button(action, primary=True), margin=6)
        layout.setContentsMargins(12, 6, 10, 6)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.hide()
        window.areas.header_layout.insertWidget(0, self)
        window.workspace.image.document_closing.connect(lambda: self._set_path(None))

    def edit_file(self, path: Path) -> None:
        def on_opened() -> None:
            writable_names = [format.name for format in WRITABLE_FORMATS if format is not DNG]
            format_name = self._document_controller.document.original.metadata.format
            if format_name in writable_names:
                self._set_path(path)
            else:
                self._window.report_error(
                    f"{path.name} can't be written back as {format_name}; use Export instead."
                )

        self._open_controller.open_path(path, on_opened)

    def _set_path(self, path: Path | None) -> None:
        self._path = path
        self._label.setText(f"Save and Return replaces {path.name}." if path else "")
        self.setVisible(path is not None)
        self._window.update_actions()

    def _save_and_close(self) -> None:
        window, path = self._window, self._path
        assert path is not None

        def save_file() -> None:
            if window.workspace.image.nodes:
                self._save_controller.save_image(path, window.close, prompts_for_options=False)
            else:
                window.close()

        self._save_controller.apply_preview(save_file)

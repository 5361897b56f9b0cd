"""Opening images and projects from the menu, drops, the clipboard, recent files and samples."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QEvent, QMimeData, QObject, Qt, Signal
from PySide6.QtGui import QDropEvent, QImage, QKeySequence
from PySide6.QtWidgets import QApplication

from srf_studio.batch.inputs import is_directory_to_scan
from srf_studio.document.document import Document
from srf_studio.document.project import SUFFIX
from srf_studio.document.saving import open_document
from srf_studio.files.reading import read
from srf_studio.gui import dialogs
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.welcome import SAMPLES, Sample
from srf_studio.gui.settings_store import add_recent_file, get_recent_files, set_last_directory
from srf_studio.gui.state.view import IMAGE_VIEW
from srf_studio.gui.window import MainWindow

UnsavedChangesGuard = Callable[[Callable[[], object]], object]
"""Calls its argument after the user has saved or discarded any unsaved changes."""

ResultT = TypeVar("ResultT")
_Key = QKeySequence.StandardKey


def _create_document_from_qimage(image: QImage) -> Document:
    """Convert `image` via a temporary PNG file, preserving bit depth, alpha and color profile."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "the pasted image.png")
        image.save(str(path), quality=100)
        return Document(read(path))


class OpenController(QObject):
    shoot_requested = Signal(object)
    """Emitted with the paths when several files or a directory are opened."""
    opened = Signal()

    def __init__(
        self,
        window: MainWindow,
        document_controller: DocumentController,
        unsaved_changes_guard: UnsavedChangesGuard,
    ) -> None:
        super().__init__(window)
        self._unsaved_changes_guard = unsaved_changes_guard
        self._window, self._document_controller = window, document_controller
        self.action = window.add_action(
            "File", "&Open…", self._prompt_open_file, name="open", shortcut=_Key.Open
        )
        self.directory_action = window.add_action(
            "File",
            "Open &Directory…",
            self._prompt_open_directory,
            name="open_directory",
            shortcut="Ctrl+Shift+O",
            tooltip="Show a directory's photos in the filmstrip",
        )
        self.is_cancelling = False
        """True while the main job is cancelled because another document is about to open."""
        self._loading_label = ""
        self._recent_menu = window.add_menu("File", "Open &Recent")
        window.get_menu("File").aboutToShow.connect(self._populate_recent_menu)
        window.add_menu("File", "Open Sa&mple")
        for sample in SAMPLES:
            window.add_action("Open Sample", sample.title, partial(self.open_sample, sample))
        window.add_action(
            "File",
            "&Close",
            lambda: self._replace_document(partial(document_controller.set_document, None)),
            name="close",
            shortcut=["Ctrl+W", _Key.Close],
            enabled=window.workspace.image.has_picture,
        )
        window.get_menu("File").addSeparator()
        window.add_action(
            "Edit",
            "&Paste as New Image",
            lambda: self._open_mime_data(QApplication.clipboard().mimeData()),
            name="paste",
            shortcut=_Key.Paste,
        )
        window.setAcceptDrops(True)
        window.installEventFilter(self)

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open a single file, or show several files or a directory in the filmstrip."""
        if len(paths) == 1 and not is_directory_to_scan(paths[0]):
            self.open_path(paths[0])
        elif paths:
            if len(paths) == 1:
                add_recent_file("recent", paths[0])
            self.shoot_requested.emit(paths)

    def open_path(self, path: Path, on_finished: Callable[[], object] = lambda: None) -> None:
        def on_opened() -> None:
            add_recent_file("recent", path)
            set_last_directory(path.absolute().parent)
            on_finished()

        self.load_document(partial(open_document, path), f"Opening {path.name}", on_opened)

    def open_sample(self, sample: Sample, on_finished: Callable[[], object] = lambda: None) -> None:
        def on_opened() -> None:
            self._window.show_view(IMAGE_VIEW)
            self._window.choose_operation(sample.operation)
            on_finished()

        # The document has no path, so that saving does not suggest the samples directory.
        self.load_document(lambda: Document(read(sample.path)), "Opening the sample", on_opened)

    def load_document(
        self, read_document: Callable[[], Document], label: str, on_finished: Callable[[], object]
    ) -> None:
        """Run `read_document` in a worker and open its result; on error, keep the open document."""

        def on_loaded(document: Document) -> None:
            self.show_document(document, on_finished)

        self.start_replacement(read_document, label, on_loaded)

    def start_replacement(
        self,
        task_function: Callable[[], ResultT],
        label: str,
        on_done: Callable[[ResultT], object],
        *,
        is_confirmed: bool = False,
    ) -> None:
        """Confirm any unsaved changes, cancel the main job, and run `task_function` instead."""
        self._loading_label = label
        start_job = partial(
            self._window.jobs.main_runner.start_job, task_function, on_done=on_done, label=label
        )
        self._replace_document(start_job, is_confirmed=is_confirmed)

    @property
    def is_loading(self) -> bool:
        runner = self._window.jobs.main_runner
        return runner.busy and runner.label == self._loading_label

    def show_document(
        self, document: Document, on_finished: Callable[[], object] = lambda: None
    ) -> None:
        """Display `document` at once, and render its initial steps in the background."""
        self._document_controller.set_document(document)
        if document.has_initial_steps:
            self._document_controller.enqueue_edit(lambda opened: opened.seek_history(1))
        if notes := document.picture.metadata.notes:
            self._window.report_error(" ".join(notes))
        self._window.canvas.setFocus()
        on_finished()
        self.opened.emit()

    def _replace_document(
        self, on_confirmed: Callable[[], object], *, is_confirmed: bool = False
    ) -> None:
        def enqueue_replacement() -> None:
            self.is_cancelling = True
            self._document_controller.cancel_main_job()
            self.is_cancelling = False
            self._document_controller.enqueue_task(on_confirmed)

        if is_confirmed:
            enqueue_replacement()
        else:
            self._unsaved_changes_guard(enqueue_replacement)

    def _prompt_open_directory(self) -> None:
        if directory := dialogs.prompt_directory(self._window, "Open Directory"):
            self.open_paths([directory])

    def _prompt_open_file(self) -> None:
        if path := dialogs.prompt_open_path(
            self._window, "Open", dialogs.build_image_filter(SUFFIX)
        ):
            self.open_path(path)

    def _populate_recent_menu(self) -> None:
        self._recent_menu.clear()
        for path in get_recent_files("recent"):
            self._recent_menu.addAction(
                str(path).replace("&", "&&"), partial(self.open_paths, [path])
            )
        self._recent_menu.setEnabled(not self._recent_menu.isEmpty())

    def _open_mime_data(self, mime_data: QMimeData | None) -> None:
        paths = [] if mime_data is None else dialogs.get_local_paths(mime_data)
        if paths:
            self.open_paths(paths)
        elif mime_data is not None and mime_data.hasImage():
            self.load_document(
                partial(_create_document_from_qimage, QImage(mime_data.imageData())),
                "Pasting",
                lambda: None,
            )
        else:
            self._window.report_error("The clipboard holds no image.")

    @called_by_qt
    def eventFilter(self, target: QObject, event: QEvent) -> bool:
        if not isinstance(event, QDropEvent):
            return False
        if dialogs.get_local_paths(event.mimeData()) or event.mimeData().hasImage():
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()
            if event.type() == QEvent.Type.Drop:
                self._open_mime_data(event.mimeData())
        return True

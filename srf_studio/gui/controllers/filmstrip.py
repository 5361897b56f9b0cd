"""The photos of a shoot: opening each with its own steps, and storing every change."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from PySide6.QtCore import QObject, QSignalBlocker, QTimer, Signal
from PySide6.QtGui import QImage

from srf_studio.batch.inputs import InputFile, find_input_files
from srf_studio.batch.tasks import TaskReport
from srf_studio.document.document import Document
from srf_studio.document.photo_steps import PhotoSteps
from srf_studio.document.saving import open_image
from srf_studio.files.formats import RAW
from srf_studio.files.thumbnails import read_thumbnail, reduce_pixels
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.controllers.opening import OpenController
from srf_studio.gui.panels.filmstrip import THUMBNAIL_SIZE, Filmstrip
from srf_studio.gui.panels.history import describe_step
from srf_studio.gui.window import MainWindow
from srf_studio.pipeline.node import Node

ResultT = TypeVar("ResultT")
_STORE_DELAY_MS = 400
_THUMBNAIL_DELAY_MS = 250


class _OpenPhoto(NamedTuple):
    row: int
    document_id: str
    steps: PhotoSteps


class _Thumbnail(NamedTuple):
    row: int
    image: QImage | None = None
    nodes: Sequence[Node] | None = None
    error_message: str = ""


def format_photo_count(count: int) -> str:
    return f"{count} photo{'' if count == 1 else 's'}"


class FilmstripController(QObject):
    changed = Signal()
    """The photos, the selection or the open photo changed."""
    _store_failed = Signal(object, str)

    def __init__(self, window: MainWindow, open_controller: OpenController) -> None:
        super().__init__(window)
        self._window, self._image = window, window.workspace.image
        self._open_controller = open_controller
        self.paths: list[Path] = []
        self.panel = Filmstrip()
        window.areas.footer_layout.addWidget(self.panel)
        self._open_photo: _OpenPhoto | None = None
        self._tracked_state = ""
        self._unstored_nodes: tuple[Node, ...] | None = None
        self._rendered_rows: set[int] = set()
        self._step_counts: dict[Path, int] = {}
        self._thumbnail_runner = window.jobs.create_runner()
        # Unlike a JobRunner, it never drops a write, and reads see all earlier writes.
        self._store_executor = ThreadPoolExecutor(1)
        self._store_timer = QTimer(self, singleShot=True, interval=_STORE_DELAY_MS)
        self._store_timer.timeout.connect(self.store_open_steps)
        self._thumbnail_timer = QTimer(self, singleShot=True, interval=_THUMBNAIL_DELAY_MS)
        self._thumbnail_timer.timeout.connect(self._render_open_thumbnail)
        self._store_failed.connect(self._on_store_failed)
        self.panel.photo_selected.connect(self._open_row)
        self.panel.list_widget.itemSelectionChanged.connect(self.changed)
        self.changed.connect(self._show_summary)
        self.changed.connect(window.update_actions)
        open_controller.shoot_requested.connect(self.open_shoot)
        self._image.history_changed.connect(self._track_history)
        self._image.picture_changed.connect(self._thumbnail_timer.start)
        self._image.document_changed.connect(self._on_document_changed)
        window.closing.connect(self._finish_storing)
        for text, name, offset, shortcut in (
            ("Pre&vious Photo", "previous_photo", -1, "Alt+Left"),
            ("&Next Photo", "next_photo", 1, "Alt+Right"),
        ):
            window.add_action(
                "Shoot",
                text,
                partial(self._move_selection, offset),
                name=name,
                shortcut=shortcut,
                enabled=lambda: bool(self.paths),
            )

    @property
    def open_row(self) -> int | None:
        return None if self._open_photo is None else self._open_photo.row

    def open_shoot(self, inputs: Sequence[Path]) -> None:
        """List the images in `inputs`, which are files or directories, and open the first."""
        self._open_controller.start_replacement(
            partial(find_input_files, inputs, lambda _: False), "Listing photos", self._show_shoot
        )

    def access_store(self, function: Callable[[], ResultT]) -> Future[ResultT]:
        """Run `function` in the store's thread, after all earlier writes. It is thread-safe."""
        return self._store_executor.submit(function)

    def store_open_steps(self) -> None:
        nodes, self._unstored_nodes = self._unstored_nodes, None
        if nodes is None or (photo := self._open_photo) is None:
            return

        def save_nodes() -> None:
            try:
                photo.steps.save_nodes(nodes)
            except Exception as error:
                self._store_failed.emit(error, photo.document_id)

        self.access_store(save_nodes)

    def has_steps(self, path: Path) -> bool:
        return bool(self._step_counts.get(path, path.suffix.lower() in RAW.extensions))

    def show_steps(self, row: int, nodes: Sequence[Node]) -> None:
        descriptions = [describe_step(node) for node in nodes if node.enabled]
        self._step_counts[self.paths[row]] = len(descriptions)
        self.panel.show_state(row, "pencil" if descriptions else "", "\n".join(descriptions))

    def _show_shoot(self, listing: tuple[list[InputFile], list[TaskReport]]) -> None:
        files, omissions = listing
        errors = [report.message for report in omissions if report.status == "failed"]
        if not files:
            self._window.report_error(" ".join(errors) or "There is no image in that directory.")
            return
        self._set_paths([file.path.absolute() for file in files])
        with QSignalBlocker(self.panel):
            self.panel.list_widget.setCurrentRow(0)
        self._open_row(0, is_confirmed=True)  # `open_shoot` has asked about unsaved changes.
        if omissions:
            names = ", ".join(report.task.source.name for report in omissions[:3])
            self._window.show_status(
                f"Skipped {len(omissions)} unsupported: {names}{', …' * (len(omissions) > 3)}"
            )
        self._thumbnail_runner.start_job(
            partial(self._read_thumbnails, self.paths), on_progress=self._show_thumbnail
        )

    def _set_paths(self, paths: list[Path]) -> None:
        self.store_open_steps()
        self._thumbnail_runner.cancel_job()
        self.paths, self._open_photo = paths, None
        self._rendered_rows, self._step_counts = set(), {}
        self.panel.show_paths(paths)
        self.changed.emit()

    def _read_thumbnails(self, paths: Sequence[Path]) -> Iterator[_Thumbnail]:
        for row, path in enumerate(paths):
            try:
                image = to_qimage(read_thumbnail(path, THUMBNAIL_SIZE))
                yield _Thumbnail(
                    row, image, self.access_store(PhotoSteps(path).load_nodes).result()
                )
            except OSError as error:
                yield _Thumbnail(row, error_message=str(error))

    def _show_thumbnail(self, thumbnail: _Thumbnail) -> None:
        if thumbnail.image is None:
            self.panel.show_state(thumbnail.row, "alert-outline", thumbnail.error_message)
        elif thumbnail.row not in self._rendered_rows:
            self.panel.show_thumbnail(thumbnail.row, thumbnail.image)
        if thumbnail.nodes is not None and self.paths[thumbnail.row] not in self._step_counts:
            self.show_steps(thumbnail.row, thumbnail.nodes)

    def _render_open_thumbnail(self) -> None:
        display, row = self._window.workspace.display, self.open_row
        if row is not None and (pyramid := display.after) is not None:
            level = max((max(pyramid.bounds.shape) // THUMBNAIL_SIZE).bit_length() - 1, 0)
            pixels = display.transform(pyramid.read_region(pyramid.bounds, level))
            self.panel.show_thumbnail(row, to_qimage(reduce_pixels(pixels, THUMBNAIL_SIZE)))
            self._rendered_rows.add(row)

    def _move_selection(self, offset: int) -> None:
        list_widget = self.panel.list_widget
        row = min(max(list_widget.currentRow() + offset, 0), len(self.paths) - 1)
        list_widget.clearSelection()
        list_widget.setCurrentRow(row)
        list_widget.item(row).setSelected(True)

    def _open_row(self, row: int, *, is_confirmed: bool = False) -> None:
        if row == self.open_row and not self._open_controller.is_loading:
            return
        path = self.paths[row]
        self.store_open_steps()

        def read_photo() -> tuple[Document, PhotoSteps]:
            steps = PhotoSteps(path)
            return open_image(path, self.access_store(steps.load_nodes).result()), steps

        def show_photo(result: tuple[Document, PhotoSteps]) -> None:
            document, steps = result
            self.store_open_steps()
            had_focus = self.panel.list_widget.hasFocus()
            self._open_photo = _OpenPhoto(row, document.id, steps)
            self._tracked_state = document.edits[-1].id if document.edits else ""
            self._open_controller.show_document(document)
            self.panel.mark_open_row(row)
            if had_focus:
                self.panel.list_widget.setFocus()
            self.changed.emit()

        self._open_controller.start_replacement(
            read_photo, f"Opening {path.name}", show_photo, is_confirmed=is_confirmed
        )

    def _on_document_changed(self) -> None:
        """Close the filmstrip when a document from elsewhere replaces its photo."""
        if self.paths and self._get_open_document() is None:
            self._set_paths([])

    def _get_open_document(self) -> Document | None:
        document, photo = self._image.document, self._open_photo
        return document if document and photo and document.id == photo.document_id else None

    def _track_history(self) -> None:
        document, row = self._get_open_document(), self.open_row
        if document is None or row is None:
            return
        # Cancelling a render undoes its edit. The stored steps must survive that if it happens
        # while they are first applied, or because another photo or the window's close interrupts.
        is_interrupted = self._open_controller.is_cancelling or self._window.jobs.closed
        is_before_stored_steps = document.position == 0 and document.has_initial_steps
        if document.state != self._tracked_state and not (is_interrupted or is_before_stored_steps):
            self._unstored_nodes = document.nodes
            self._store_timer.start()
            self.show_steps(row, document.nodes)
        if not is_before_stored_steps:
            self._tracked_state = document.state
        # A mask that no step uses is not stored, so it still needs the prompt.
        if document.modified and not document.has_selection:
            document.mark_saved(document.state)
            self._window.setWindowModified(False)

    def _on_store_failed(self, error: Exception, document_id: str) -> None:
        if (document := self._image.document) is not None and document.id == document_id:
            document.mark_saved(None)
            self._window.setWindowModified(True)
        self._window.report_error(error)

    def _finish_storing(self) -> None:
        self.store_open_steps()
        self.access_store(lambda: None).result()

    def _show_summary(self) -> None:
        row, selected_count = self.open_row, len(self.panel.get_selected_rows())
        text = format_photo_count(len(self.paths))
        text = text if row is None else f"{row + 1} of {text}"
        self.panel.summary_label.setText(
            text + f", {selected_count} selected" * (selected_count > 1)
        )

"""Saving, copying to the clipboard, and the unsaved-changes prompt."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtGui import QImage, QKeySequence
from PySide6.QtWidgets import QApplication

from srf_studio.batch.plan import get_output_path, get_output_suffix
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import Metadata
from srf_studio.core.picture import Picture
from srf_studio.document.project import SUFFIX, is_project_path, save_project
from srf_studio.document.saving import save_picture
from srf_studio.files.formats import DNG, OME_ZARR, WRITABLE_FORMATS, Format, get_output_format
from srf_studio.files.location import remove_location
from srf_studio.files.xmp import serialize_xmp
from srf_studio.gui import dialogs
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.operations import OperationController
from srf_studio.gui.panels.export_dialog import LOSSY_FORMATS, ExportDialog, list_losses
from srf_studio.gui.settings_store import add_recent_file
from srf_studio.gui.window import MainWindow
from srf_studio.operations import FIXED_PIXELS

_Key = QKeySequence.StandardKey
_OptionalCallback = Callable[[], object] | None
_PROJECT_FILTER = f"SRF Studio project (*{SUFFIX})"
_MAX_SYNC_COPY_PIXELS = 1_000_000


def _get_filter(format: Format) -> str:
    return f"{format.name} ({' '.join('*' + suffix for suffix in format.extensions)})"


def _may_contain_location(metadata: Metadata) -> bool:
    if metadata.exif or metadata.iptc or metadata.text or metadata.attachments:
        return True
    stripped = remove_location(metadata)
    if (stripped.stack, stripped.page_text) != (metadata.stack, metadata.page_text):
        return True
    return serialize_xmp(metadata) != serialize_xmp(stripped)


class SaveController(QObject):
    def __init__(
        self,
        window: MainWindow,
        document_controller: DocumentController,
        operation_controller: OperationController,
    ) -> None:
        super().__init__(window)
        self._window, self._workspace, self._document_controller = (
            window,
            window.workspace,
            document_controller,
        )
        self._copy_runner = window.jobs.create_runner()
        self._last_save: tuple[Path, Callable[[], object]] | None = None
        self._force_close = False
        self._operation_controller = operation_controller

    def add_actions(self) -> None:
        window, document_controller = self._window, self._document_controller
        add_action = partial(window.add_action, "File", enabled=document_controller.can_start_task)
        add_action(
            "&Save",
            partial(self._confirm_unapplied_preview, self._save_document),
            name="save",
            shortcut=_Key.Save,
        )
        save_as = partial(self._confirm_unapplied_preview, self._save_as)
        add_action("Save &As…", save_as, name="save_as", shortcut=["Ctrl+Shift+S", _Key.SaveAs])
        add_action("Save &Project…", partial(self._save_as, project=True), name="save_project")
        self.export_action = add_action(
            "&Export…",
            partial(
                self._confirm_unapplied_preview,
                partial(document_controller.enqueue_task, self._export_image),
            ),
            name="export",
            shortcut="Ctrl+E",
            tooltip="Save this image in a chosen format, size and color space",
        )
        window.add_menu("File", "S&hoot")
        window.add_menu("File", "Export").setTitle("Export &Inspection")
        window.get_menu("File").addSeparator()
        window.add_action(
            "Edit",
            "&Copy Image",
            self._copy_to_clipboard,
            name="copy",
            shortcut=_Key.Copy,
            enabled=self._workspace.image.has_picture,
        )
        window.close_guards.append(self._can_close)
        self._workspace.image.document_changed.connect(self._reset_state)
        self._workspace.image.history_changed.connect(self._update_title)
        self._update_title()

    def confirm_unsaved_changes(self, on_confirmed: Callable[[], object]) -> None:
        """Call `on_confirmed` once any unsaved changes have been saved or discarded."""
        if not self._has_unsaved_changes():
            on_confirmed()
            return

        document = self._document_controller.document
        needs_project = document.has_selection and not is_project_path(document.path)

        def save_and_continue() -> None:
            if not self._document_controller.is_replaying:
                self._document_controller.cancel_main_job()
            if needs_project:
                self._save_as(on_confirmed, project=True)
            else:
                self._save_document(on_confirmed)

        answers = {
            "Save Project" if needs_project else "Save": save_and_continue,
            "Discard": on_confirmed,
        }
        text = f"Save the changes to {self._get_document_name()}?"
        detail = "They will be lost otherwise."
        if needs_project:
            detail += " Only a project keeps the painted mask."
        dialogs.create_question_box(self._window, text, detail, answers).open()

    def _has_unsaved_changes(self) -> bool:
        document, main_runner = self._workspace.image.document, self._window.jobs.main_runner
        return document is not None and (
            self._document_controller.has_unsaved_edits
            or (main_runner.busy and not main_runner.interruptible)
        )

    def _can_close(self) -> bool:
        if self._force_close or not self._has_unsaved_changes():
            return True
        self.confirm_unsaved_changes(self._close_without_prompt)
        return False

    def _close_without_prompt(self) -> None:
        self._force_close = True
        self._window.close()
        self._force_close = False

    def _get_document_name(self) -> str:
        path = self._document_controller.document.path
        return "Untitled" if path is None else path.name

    def _update_title(self) -> None:
        document = self._workspace.image.document
        name = (
            ""
            if document is None
            else self._get_document_name().replace("[*]", "[*][*]") + "[*] – "
        )
        self._window.setWindowTitle(f"{name}SRF Studio")
        self._window.setWindowModified(document is not None and document.modified)

    def _reset_state(self) -> None:
        self._last_save = None

    def apply_preview(self, on_applied: Callable[[], object]) -> None:
        """Apply any previewed step, and call `on_applied` unless that is cancelled or fails."""
        image, run = self._workspace.image, self._workspace.runs.current
        expected_count = len(image.nodes)
        if run is not None and run.preview:
            expected_count += 1
            self._operation_controller.apply_operation(run.node.operation)
        self._document_controller.enqueue_task(
            lambda: len(image.nodes) >= expected_count and on_applied()
        )

    def _confirm_unapplied_preview(self, save_function: Callable[[], object]) -> None:
        """Call `save_function`, first prompting if the displayed preview is not yet applied."""
        if (run := self._workspace.runs.current) is None or not run.preview:
            save_function()
            return
        apply_and_save = partial(self.apply_preview, save_function)
        answers: dict[str, Callable[[], object]] = {
            "Apply and Save": apply_and_save,
            "Save Without It": save_function,
        }
        dialogs.create_question_box(
            self._window, "The preview is not applied yet.", "", answers
        ).open()

    def _save_document(self, on_finished: _OptionalCallback = None) -> None:
        """Save a project to its own file, and an image to the last output path or a new one."""
        document = self._document_controller.document
        if document.path and is_project_path(document.path):
            self._save_project(document.path, on_finished)
        elif self._last_save is None:
            self._save_as(on_finished)
        else:
            self._write_file(*self._last_save, on_finished)

    def _suggest_path(self, project: bool) -> Path:
        document = self._document_controller.document
        source = document.path.absolute() if document.path else None
        if source is None:
            source = Path("untitled.tif" if document.picture.stack_shape else "untitled.png")
        if project:
            return source.with_suffix(SUFFIX)
        if operations := {n.operation for n in document.nodes if n.enabled} - {FIXED_PIXELS}:
            name = operations.pop() if len(operations) == 1 else "apply"
            return get_output_path(source, get_output_suffix(name))
        suffix = "-copy" if document.path else ""
        return get_output_path(source, suffix)

    def _save_as(self, on_finished: _OptionalCallback = None, *, project: bool = False) -> None:
        title, formats = ("Save Project", ()) if project else ("Save As", WRITABLE_FORMATS)
        filters = ";;".join([*map(_get_filter, formats), _PROJECT_FILTER])
        path = dialogs.prompt_save_path(self._window, title, self._suggest_path(project), filters)
        if path is None:
            return
        if is_project_path(path):
            self._save_project(path, on_finished)
        else:
            self.save_image(path, on_finished)

    def _save_project(self, path: Path, on_finished: _OptionalCallback) -> None:
        task_function = partial(save_project, self._document_controller.document, path)
        self._write_file(path, task_function, on_finished, repeatable=False)

    def save_image(
        self, path: Path, on_finished: _OptionalCallback = None, *, prompts_for_options: bool = True
    ) -> None:
        """Save to `path`. Data that its format would lose is always confirmed first."""
        picture, frame = self._get_output_picture(), self._workspace.image.frame
        try:
            format, (losses, _) = get_output_format(path), list_losses(picture, path, frame)
        except InvalidInputError as error:
            self._window.report_error(error)
            return
        has_options = format.name in LOSSY_FORMATS or _may_contain_location(picture.metadata)
        if losses or (has_options and prompts_for_options):
            dialog = ExportDialog(self._window, [format], picture, frame)
            dialog.accepted.connect(lambda: self._write_with_options(path, dialog, on_finished))
            dialog.open()
        else:
            document = self._document_controller.document
            self._write_file(path, partial(save_picture, document, path), on_finished)

    def _get_output_picture(self) -> Picture:
        """Return the last rendered pixels, with the history of the current steps."""
        document = self._document_controller.document
        history = document.get_input_spec(len(document.nodes)).metadata.history
        return document.picture.with_metadata(history=history)

    def _export_image(self) -> None:
        picture = self._get_output_picture()
        formats = [f for f in WRITABLE_FORMATS if f is not DNG or picture.metadata.raw]
        dialog = ExportDialog(self._window, formats, picture, self._workspace.image.frame)

        def prompt_for_path() -> None:
            format, path = dialog.format, self._suggest_path(project=False)
            if path.suffix.lower() not in format.extensions:
                stem = path.stem if format is OME_ZARR else path.stem.removesuffix(".ome")
                path = path.with_name(stem + format.extensions[0])
            if target := dialogs.prompt_save_path(
                self._window, "Export", path, _get_filter(format)
            ):
                self._write_with_options(target, dialog, None)

        dialog.accepted.connect(prompt_for_path)
        dialog.open()

    def _write_with_options(
        self, path: Path, dialog: ExportDialog, on_finished: _OptionalCallback
    ) -> None:
        picture, options = self._get_output_picture(), dialog.get_options()
        frame = None
        with suppress(InvalidInputError):  # `save_picture` reports it, unless resizing resolves it.
            _, frame = list_losses(picture, path, self._workspace.image.frame)
        task_function = partial(
            save_picture,
            self._document_controller.document,
            path,
            frame=frame,
            encoding=dialog.get_encoding(),
            strip_location=dialog.strip_location_box.isChecked(),
            options=options,
        )
        is_complete = frame is None and options.max_size is None
        self._write_file(path, task_function, on_finished, repeatable=is_complete)

    def _write_file(
        self,
        path: Path,
        task_function: Callable[[], object],
        on_finished: _OptionalCallback,
        *,
        repeatable: bool = True,
    ) -> None:
        def on_saved(_: object) -> None:
            if repeatable:
                self._last_save = path, task_function
            add_recent_file("recent", path)
            self._workspace.image.history_changed.emit()
            self._window.show_status(f"Saved {path.name}.")
            if on_finished is not None:
                self.confirm_unsaved_changes(on_finished)

        self._document_controller.enqueue_job(
            task_function, on_done=on_saved, label=f"Saving {path.name}", interruptible=False
        )

    def _copy_to_clipboard(self) -> None:
        if self._document_controller.is_replaying:
            self._document_controller.enqueue_task(self._copy_to_clipboard)
            return
        document = self._document_controller.document
        compositor = self._workspace.display.compositor

        def render_image() -> QImage:
            with document.take_snapshot() as (picture, _):
                image = to_qimage(compositor.render_frames(picture.get_frame), premultiplied=False)
            if image.isNull():
                raise MemoryError
            return image

        def set_clipboard_image(image: QImage) -> None:
            QApplication.clipboard().setImage(image)
            self._window.show_status("Copied the image.")

        if document.get_mask().size < _MAX_SYNC_COPY_PIXELS:
            set_clipboard_image(render_image())
        else:
            self._window.show_status("Copying…")
            self._copy_runner.start_job(render_image, on_done=set_clipboard_image)

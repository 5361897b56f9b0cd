"""Background autosave, and the prompt to recover autosaves after a crash."""

from functools import partial

from PySide6.QtCore import QObject, QTimer

from srf_studio.document.autosave import Autosave, OrphanedAutosave, find_orphaned_autosaves
from srf_studio.gui.controllers.opening import OpenController
from srf_studio.gui.dialogs import create_question_box
from srf_studio.gui.window import MainWindow

_AUTOSAVE_DELAY_MS = 4000


class RecoveryController(QObject):
    def __init__(self, window: MainWindow, open_controller: OpenController) -> None:
        super().__init__(window)
        self._window, self._open_controller = window, open_controller
        self._autosave = Autosave()
        self._save_runner, self._scan_runner = (
            window.jobs.create_runner(),
            window.jobs.create_runner(),
        )
        self.autosave_timer = QTimer(self, singleShot=True, interval=_AUTOSAVE_DELAY_MS)
        self.autosave_timer.timeout.connect(self._write_autosave)
        window.workspace.image.history_changed.connect(self._schedule_autosave)
        window.closing.connect(lambda: self._autosave.delete_files())

    def check_orphaned_autosaves(self) -> None:
        self._scan_runner.start_job(find_orphaned_autosaves, on_done=self._prompt_recovery)

    def _schedule_autosave(self) -> None:
        if not self.autosave_timer.isActive():
            self.autosave_timer.start()

    def _write_autosave(self) -> None:
        document = self._window.workspace.image.document
        if self._save_runner.busy:
            self._schedule_autosave()
        elif document is None:
            self._save_runner.start_job(self._autosave.delete_files)
        else:
            self._save_runner.start_job(partial(self._autosave.save_document, document))

    def _prompt_recovery(self, orphans: list[OrphanedAutosave]) -> None:
        if not orphans:
            return
        orphan = orphans[0]

        def take_over_autosave() -> None:
            self._save_runner.start_job(self._autosave.delete_files)
            self._autosave = orphan.autosave

        def discard_orphan() -> None:
            self._scan_runner.start_job(
                orphan.autosave.delete_files, on_done=lambda _: self._prompt_recovery(orphans[1:])
            )

        name = "an untitled image" if orphan.path is None else orphan.path.name
        create_question_box(
            self._window,
            f"Recover your unsaved work on {name}?",
            "SRF Studio ended unexpectedly. "
            f"The work is from {orphan.modified_time:%Y-%m-%d %H:%M}.",
            {
                "Recover": partial(
                    self._open_controller.load_document,
                    orphan.recover_document,
                    "Recovering",
                    take_over_autosave,
                ),
                "Discard": discard_orphan,
            },
            cancel_label="Later",
        ).open()

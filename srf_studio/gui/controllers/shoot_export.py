"""Exporting the filmstrip's photos in the background, each with its own steps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QLineEdit, QProgressBar

from srf_studio.batch.plan import plan
from srf_studio.batch.recipe import Recipe
from srf_studio.batch.running import run_batch
from srf_studio.batch.tasks import Task, TaskReport, create_failure_report
from srf_studio.document.photo_steps import PhotoSteps
from srf_studio.files.formats import DNG, RAW, WRITABLE_FORMATS, EncodingOptions, get_output_format
from srf_studio.gui import dialogs
from srf_studio.gui.controllers.filmstrip import FilmstripController, format_photo_count
from srf_studio.gui.panels.export_dialog import DEFAULT_QUALITY, ExportDialog
from srf_studio.gui.panels.widgets import (
    create_action_button,
    create_button,
    create_label,
    create_note,
    create_row,
)
from srf_studio.gui.window import MainWindow

_SUMMARY_TIMEOUT_MS = 60_000
_MAX_LISTED_MESSAGES = 3


def _load_recipes(
    tasks: Sequence[Task], template: Recipe
) -> tuple[dict[Path, Recipe], list[TaskReport]]:
    recipes, failures = {}, []
    for task in tasks:
        try:
            steps, options = PhotoSteps(task.source), template.export
            if steps.has_raw_extension and get_output_format(task.target).max_bit_depth == 8:
                options = options._replace(bit_depth=8)  # Expected, so it needs no message.
            nodes = steps.load_nodes_or_default()
            recipes[task.source] = replace(template, settings=nodes, export=options)
        except OSError as error:
            failures.append(create_failure_report(task, error))
    return recipes, failures


class ShootExportController(QObject):
    def __init__(self, window: MainWindow, filmstrip: FilmstripController) -> None:
        super().__init__(window)
        self._window, self._filmstrip = window, filmstrip
        self._runner = window.jobs.create_runner()
        self._reports: list[TaskReport] = []
        self._task_count, self._last_directory = 0, tuple[Path, ...]()
        action = window.add_action(
            "Shoot",
            "&Export Photos…",
            self._prompt_for_options,
            name="export_all",
            shortcut="Ctrl+Shift+E",
            tooltip="Export the selected photos, or all, each with its own steps",
            enabled=lambda: bool(filmstrip.paths) and not self._runner.busy,
        )
        self._export_button = create_action_button(action)
        self._progress_label = create_label()
        self._progress_bar = QProgressBar(textVisible=False, maximum=1000)
        self._progress_bar.setObjectName("export_progress")
        self._progress_bar.setAccessibleName("Export progress")
        self._progress_bar.setFixedWidth(120)
        self._stop_button = create_button("Stop Export", self._runner.cancel_job)
        filmstrip.panel.add_controls(
            self._progress_label, self._progress_bar, self._stop_button, self._export_button
        )
        filmstrip.changed.connect(self._update_controls)
        self._runner.state_changed.connect(self._update_controls)
        self._runner.state_changed.connect(window.update_actions)
        window.add_close_confirmation(
            self._runner, "An export is still running.", "The photos that are finished stay."
        )

    def _list_sources(self) -> list[Path]:
        paths, rows = self._filmstrip.paths, self._filmstrip.panel.get_selected_rows()
        return [paths[row] for row in rows] if len(rows) > 1 else paths

    def _update_controls(self) -> None:
        is_all, is_running = (
            len(self._list_sources()) == len(self._filmstrip.paths),
            self._runner.busy,
        )
        self._export_button.setText("Export All…" if is_all else "Export Selected…")
        self._export_button.setVisible(not is_running)
        for widget in (self._progress_bar, self._progress_label, self._stop_button):
            widget.setVisible(is_running)
        self._filmstrip.panel.setVisible(is_running or bool(self._filmstrip.paths))

    def _prompt_for_options(self) -> None:
        sources, filmstrip = self._list_sources(), self._filmstrip
        are_raw = all(path.suffix.lower() in RAW.extensions for path in sources)
        dialog = ExportDialog(
            self._window, [f for f in WRITABLE_FORMATS if f is not DNG or are_raw], None
        )
        source_directory = sources[0].parent
        is_repeated = self._last_directory[:1] == (source_directory,)
        directory_edit = QLineEdit(
            str(self._last_directory[1] if is_repeated else source_directory / "export")
        )
        directory_edit.setObjectName("export_directory")

        def prompt_for_directory() -> None:
            if directory := dialogs.prompt_directory(dialog, "Export To"):
                directory_edit.setText(str(directory))

        browse_button = create_button("Choose…", prompt_for_directory)
        browse_button.setAutoDefault(False)
        dialog.form.insertRow(0, "Directory", create_row(directory_edit, browse_button))
        dialog.accept_button.setText(f"Export {format_photo_count(len(sources)).title()}")
        if unedited_count := sum(not filmstrip.has_steps(path) for path in sources):
            dialog.form.addRow(
                create_note(
                    f"{unedited_count} of these have no applied step, and are only converted."
                    " Sync copies steps to them."
                )
            )

        def start_planning() -> None:
            directory = source_directory / Path(directory_edit.text().strip()).expanduser()
            self._last_directory = source_directory, directory
            encoding = dialog.get_encoding()
            # Only the default encoding lets a masked edit of a JPEG keep the source's tables.
            is_default = dialog.format.name == "JPEG" and encoding == EncodingOptions(
                DEFAULT_QUALITY
            )
            template = Recipe(
                (),
                encoding=EncodingOptions() if is_default else encoding,
                strip_location=dialog.strip_location_box.isChecked(),
                export=dialog.get_options(),
            )
            self._plan_export(sources, directory, dialog.format.extensions[0], template)

        dialog.accepted.connect(start_planning)
        dialog.open()

    def _plan_export(
        self, sources: Sequence[Path], directory: Path, extension: str, template: Recipe
    ) -> None:
        filmstrip = self._filmstrip
        filmstrip.store_open_steps()

        def plan_tasks() -> tuple[list[Task], list[Task], dict[Path, Recipe], list[TaskReport]]:
            tasks = plan(sources, "apply", folder=directory, extension=extension)
            recipes, failures = filmstrip.access_store(
                partial(_load_recipes, tasks, template)
            ).result()
            valid_tasks = [task for task in tasks if task.source in recipes]
            return valid_tasks, [t for t in valid_tasks if not t.target.exists()], recipes, failures

        def confirm_replacement(
            result: tuple[list[Task], list[Task], dict[Path, Recipe], list[TaskReport]],
        ) -> None:
            tasks, new_tasks, recipes, failures = result
            start_export = partial(self._start_export, recipes, failures, directory)
            if len(new_tasks) == len(tasks):
                start_export(tasks, overwrite=False)
                return
            answers = {
                "Skip Them": partial(start_export, new_tasks, overwrite=False),
                "Replace": partial(start_export, tasks, overwrite=True),
            }
            text = f"{len(tasks) - len(new_tasks)} of the files already exist in {directory}."
            dialogs.create_question_box(self._window, text, "", answers).open()

        self._progress_label.clear()
        self._progress_bar.reset()
        self._runner.start_job(plan_tasks, on_done=confirm_replacement)

    def _start_export(
        self,
        recipes: Mapping[Path, Recipe],
        failures: Sequence[TaskReport],
        directory: Path,
        tasks: Sequence[Task],
        *,
        overwrite: bool,
    ) -> None:
        self._reports, self._task_count = list(failures), len(tasks) + len(failures)
        self._progress_label.setText(f"Exported 0 of {self._task_count}")
        self._runner.start_job(
            partial(run_batch, tasks, recipes, overwrite=overwrite),
            on_progress=self._show_report,
            on_done=lambda _: self._show_summary(directory),
            on_cancelled=partial(self._show_summary, directory),
        )

    def _show_report(self, report: TaskReport) -> None:
        is_running, progress_bar = report.status == "running", self._progress_bar
        if not is_running:
            self._reports.append(report)
            self._progress_label.setText(f"Exported {len(self._reports)} of {self._task_count}")
        fraction = (len(self._reports) + is_running * report.progress) / self._task_count
        progress_bar.setValue(max(progress_bar.value(), round(fraction * progress_bar.maximum())))

    def _show_summary(self, directory: Path) -> None:
        done_count = sum(report.status == "done" for report in self._reports)
        summary = f"Exported {done_count} of {format_photo_count(self._task_count)} to {directory}."
        self._window.statusBar().showMessage(summary, _SUMMARY_TIMEOUT_MS)
        # Failures come first. A conversion that many photos share is listed once.
        messages = [report.message for report in self._reports if report.status != "done"]
        conversions = {
            report.message.removeprefix(f"{report.task.source.name}:"): report.message
            for report in self._reports
            if report.status == "done" and report.message
        }
        messages += conversions.values()
        if messages:
            remaining_count = len(messages) - _MAX_LISTED_MESSAGES
            remainder = [f"There are {remaining_count} more messages."] * (remaining_count > 0)
            lines = [summary, *messages[:_MAX_LISTED_MESSAGES], *remainder]
            self._window.report_error("\n".join(lines))

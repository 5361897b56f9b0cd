"""The Batch dialog's controller: applies one recipe to many files in a background job."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject

from srf_studio.batch.plan import Task, plan
from srf_studio.batch.presets import Preset, get_preset_path, list_preset_names
from srf_studio.batch.recipe import Recipe
from srf_studio.batch.running import ReportGenerator, TaskReport, run_batch
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.formats import EncodingOptions
from srf_studio.gui import dialogs
from srf_studio.gui.controllers.presets import list_portable_nodes
from srf_studio.gui.errors import get_error_message
from srf_studio.gui.panels.batch import BatchDialog
from srf_studio.gui.panels.widgets import create_action_button
from srf_studio.gui.window import MainWindow
from srf_studio.pipeline.node import Node, create_node

_NodeLoader = Callable[[], Sequence[Node]]


class _RecipeChoice(NamedTuple):
    label: str
    operation: str
    """Determines the default suffix of the output names."""
    prepare_nodes: Callable[[], _NodeLoader]
    """Reads the window's state, and returns a function to call in a worker thread."""


def _create_steps_choice(prefix: str, nodes: Sequence[Node]) -> _RecipeChoice:
    label = f"{prefix}: {', '.join(dict.fromkeys(node.title for node in nodes))}"
    operation = nodes[0].operation if len(nodes) == 1 else "apply"
    return _RecipeChoice(label, operation, lambda: lambda: nodes)


def _prepare_preset(name: str) -> _NodeLoader:
    return lambda: Preset.load(get_preset_path(name)).nodes


class BatchController(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._plan_runner, self._batch_runner = (
            window.jobs.create_runner(),
            window.jobs.create_runner(),
        )
        self._input_paths: list[Path] = []
        self._tasks: list[Task] = []
        self._choices: dict[str, _RecipeChoice] = {}
        self._status_counts: Counter[str] = Counter()
        action = window.add_action(
            "File", "&Batch…", lambda: self.show_dialog([]), name="batch", shortcut="Ctrl+B"
        )
        self._status_button = create_action_button(action)
        window.statusBar().insertPermanentWidget(1, self._status_button)
        self._status_button.hide()
        window.add_close_confirmation(
            self._batch_runner, "A batch is still running.", "The results that are finished stay."
        )

    @cached_property
    def _dialog(self) -> BatchDialog:
        dialog = BatchDialog(self._window)
        dialog.add_files_button.clicked.connect(self._prompt_input_files)
        dialog.add_directory_button.clicked.connect(self._prompt_input_directory)
        dialog.browse_button.clicked.connect(self._prompt_output_directory)
        dialog.clear_button.clicked.connect(self._clear_inputs)
        dialog.start_button.clicked.connect(self._start_batch)
        dialog.stop_button.clicked.connect(self._batch_runner.cancel_job)
        dialog.paths_dropped.connect(self.show_dialog)
        for signal in (
            dialog.recursive.toggled,
            dialog.recipe.activated,
            dialog.format.activated,
            dialog.directory_edit.textChanged,
            dialog.pattern.textChanged,
        ):
            signal.connect(self._plan_tasks)
        for runner in (self._plan_runner, self._batch_runner):
            runner.state_changed.connect(self._update_controls)
        self._workspace.image.history_changed.connect(self._on_history_changed)
        return dialog

    def show_dialog(self, paths: list[Path]) -> None:
        if self._batch_runner.busy and paths:
            self._window.report_error("A batch is running; add these files when it has ended.")
        elif not self._batch_runner.busy:
            self._input_paths += paths
            self._populate_recipes()
            if paths or not self._status_counts:  # Otherwise keep the last batch's results.
                self._plan_tasks()
        self._dialog.show()
        self._dialog.raise_()

    def _on_history_changed(self) -> None:
        if self._dialog.isVisible() and not self._batch_runner.busy:
            operation = self._get_choice().operation
            self._populate_recipes()
            if operation != self._get_choice().operation:
                self._plan_tasks()

    def _populate_recipes(self) -> None:
        nodes, unmasked_nodes = (
            list_portable_nodes(self._workspace, with_masks=choice) for choice in (True, False)
        )
        choices = {}
        if unmasked_nodes and len(unmasked_nodes) < len(nodes):
            choices["steps"] = _create_steps_choice("The steps without masks", unmasked_nodes)
            choices["all steps"] = _create_steps_choice("All steps, with their masks", nodes)
        elif nodes:
            choices["steps"] = _create_steps_choice("The window's steps", nodes)
        for operation, label in (
            ("denoise", "Denoise with the window's settings"),
            ("remove_defects", "Find dust and scratches, and fill them"),
            ("inpaint", "Fill the window's mask in each image"),
        ):
            prepare_nodes = partial(self._prepare_operation, operation)
            choices[operation] = _RecipeChoice(label, operation, prepare_nodes)
        for name in list_preset_names():
            prepare_nodes = partial(_prepare_preset, name)
            choices[f"preset {name}"] = _RecipeChoice(f"The preset {name}", "apply", prepare_nodes)
        combo_box, self._choices = self._dialog.recipe, choices
        selected_key = combo_box.currentData() if self._dialog.isVisible() else None
        combo_box.clear()
        for key, choice in choices.items():
            combo_box.addItem(choice.label, key)
        combo_box.setCurrentIndex(max(combo_box.findData(selected_key), 0))

    def _get_choice(self) -> _RecipeChoice:
        return self._choices[self._dialog.recipe.currentData()]

    def _prepare_operation(self, operation: str) -> _NodeLoader:
        parameters, image = self._workspace.parameters, self._workspace.image
        options = parameters.get_values(operation)
        if operation == "inpaint":
            if image.document is None or not image.document.get_mask(image.frame).any():
                raise InvalidInputError("Open an image and paint a mask first.")
            options["mask"] = image.document.get_mask(image.frame).copy()
            return lambda: [create_node(operation, options)]
        if operation == "remove_defects":
            options["inpaint"] = parameters.inpaint
        return lambda: [create_node(operation, options).reset_image_specific_parameters()]

    def _prompt_input_files(self) -> None:
        self.show_dialog(
            dialogs.prompt_open_paths(self._dialog, "Add Files", dialogs.build_image_filter())
        )

    def _prompt_input_directory(self) -> None:
        if directory := dialogs.prompt_directory(self._dialog, "Add Directory"):
            self.show_dialog([directory])

    def _prompt_output_directory(self) -> None:
        if directory := dialogs.prompt_directory(self._dialog, "Directory for the Results"):
            self._dialog.directory_edit.setText(str(directory))

    def _clear_inputs(self) -> None:
        self._input_paths = []
        self._plan_tasks()

    def _plan_tasks(self) -> None:
        dialog = self._dialog
        task_function = partial(
            plan,
            list(self._input_paths),
            self._get_choice().operation,
            folder=dialog.get_output_directory(),
            recursive=dialog.recursive.isChecked(),
            extension=dialog.format.currentData(),
            pattern=dialog.pattern.text() or None,
        )
        self._plan_runner.start_job(
            task_function, on_done=self._on_plan_finished, on_failed=self._on_plan_failed
        )

    def _on_plan_failed(self, error: Exception) -> None:
        self._on_plan_finished([])
        self._dialog.summary.setText(get_error_message(error))

    def _on_plan_finished(self, tasks: list[Task]) -> None:
        self._status_counts.clear()
        self._tasks = tasks
        self._dialog.show_tasks(tasks)
        count_text = f"{len(tasks)} image{'' if len(tasks) == 1 else 's'}"
        self._dialog.summary.setText(
            count_text if self._input_paths else "Add or drop files and directories."
        )

    def _update_controls(self) -> None:
        is_running = self._batch_runner.busy
        self._dialog.options.setDisabled(is_running)
        self._dialog.stop_button.setEnabled(is_running)
        self._dialog.start_button.setEnabled(
            bool(self._tasks) and not (is_running or self._plan_runner.busy)
        )
        self._status_button.setText("Batch: starting")
        self._status_button.setVisible(is_running)

    def _start_batch(self) -> None:
        dialog, tasks = self._dialog, self._tasks
        try:
            load_nodes = self._get_choice().prepare_nodes()
        except InvalidInputError as error:
            dialog.summary.setText(str(error))
            return
        create_recipe = partial(
            Recipe,
            encoding=EncodingOptions(dialog.get_quality()),
            strip_location=dialog.strip_location.isChecked(),
        )
        overwrite = not dialog.skip.isChecked()

        def run_tasks() -> ReportGenerator:
            return run_batch(tasks, create_recipe(load_nodes()), overwrite=overwrite)

        dialog.show_tasks(tasks)
        self._status_counts.clear()
        self._batch_runner.start_job(
            run_tasks,
            on_progress=self._show_report,
            on_done=lambda _: self._window.show_status(
                f"The batch has ended: {self._format_status_counts()}."
            ),
            on_failed=lambda error: dialog.summary.setText(get_error_message(error)),
            on_cancelled=dialog.show_stopped,
        )

    def _format_status_counts(self) -> str:
        return ", ".join(
            f"{count} {status}" for status, count in sorted(self._status_counts.items())
        )

    def _show_report(self, report: TaskReport) -> None:
        self._dialog.show_report(report)
        total_count = self._dialog.queue.topLevelItemCount()
        is_running = report.status == "running"
        if not is_running:
            self._status_counts[report.status] += 1
            self._dialog.summary.setText(
                f"{self._status_counts.total()} of {total_count}: {self._format_status_counts()}"
            )
        fraction = (self._status_counts.total() + is_running * report.progress) / total_count
        self._status_button.setText(f"Batch: {self._status_counts.total()} of {total_count}")
        progress_bar = self._dialog.progress
        progress_bar.setValue(max(progress_bar.value(), round(fraction * progress_bar.maximum())))

"""Copying the open photo's steps to other photos of the filmstrip."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QDialog, QLayout

from srf_studio.document.photo_steps import PhotoSteps
from srf_studio.gui.controllers.filmstrip import FilmstripController, format_photo_count
from srf_studio.gui.controllers.operations import OperationController
from srf_studio.gui.controllers.presets import list_portable_nodes, merge_preset_nodes
from srf_studio.gui.panels.history import describe_step
from srf_studio.gui.panels.widgets import (
    create_action_button,
    create_button,
    create_checkbox,
    create_column,
    create_heading,
    create_note,
    create_row,
)
from srf_studio.gui.window import MainWindow
from srf_studio.pipeline.node import Node

_FRAMING_OPERATIONS = ("crop", "rotate")


def _merge_into_photo(path: Path, nodes: Sequence[Node], *, is_from_raw: bool) -> list[Node]:
    steps = PhotoSteps(path)
    merged_nodes = steps.load_nodes_or_default()
    # Develop does a RAW file's denoising, so neither step suits the other kind of file.
    skipped_operation = "denoise" if steps.has_raw_extension else "develop"
    for operation in dict.fromkeys(node.operation for node in nodes):
        if operation != skipped_operation or (is_from_raw and steps.has_raw_extension):
            new_nodes = [node for node in nodes if node.operation == operation]
            merged_nodes = merge_preset_nodes(merged_nodes, new_nodes)
    merged_nodes.sort(key=lambda node: node.operation != "develop")
    steps.save_nodes(merged_nodes)
    return merged_nodes


class SyncController(QObject):
    def __init__(
        self,
        window: MainWindow,
        filmstrip: FilmstripController,
        operation_controller: OperationController,
    ) -> None:
        super().__init__(window)
        self._window, self._filmstrip = window, filmstrip
        self._operation_controller = operation_controller
        self._runner = window.jobs.create_runner()
        action = window.add_action(
            "Shoot",
            "&Synchronize Steps…",
            self._prompt_for_steps,
            name="synchronize",
            tooltip="Copy this photo's steps to the selected photos, or to all",
            enabled=lambda: bool(self._list_target_rows()) and not self._runner.busy,
        )
        self._button = create_action_button(action)
        filmstrip.panel.add_controls(self._button)
        filmstrip.changed.connect(self._update_button)
        self._runner.state_changed.connect(window.update_actions)

    def _list_target_rows(self) -> list[int]:
        """Return the other selected rows, or all other rows if there are none."""
        filmstrip, open_row = self._filmstrip, self._filmstrip.open_row
        rows = [row for row in filmstrip.panel.get_selected_rows() if row != open_row]
        rows = rows or [row for row in range(len(filmstrip.paths)) if row != open_row]
        return [] if open_row is None else rows

    def _update_button(self) -> None:
        is_all = len(self._list_target_rows()) == len(self._filmstrip.paths) - 1
        self._button.setText("Sync to All…" if is_all else "Sync to Selected…")

    def _prompt_for_steps(self) -> None:
        nodes, rows = (
            list_portable_nodes(self._window.workspace, with_masks=False),
            self._list_target_rows(),
        )
        if not nodes:
            self._window.report_error("This photo has no step without a mask to synchronize.")
            return
        dialog = QDialog(self._window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Synchronize Steps")
        boxes = [
            create_checkbox(
                dialog.fontMetrics()
                .elidedText(describe_step(node), Qt.TextElideMode.ElideRight, 460)
                .replace("&", "&&"),
                describe_step(node),
                checked=node.operation not in _FRAMING_OPERATIONS,
            )
            for node in nodes
        ]
        accept_button = create_button("Synchronize", dialog.accept, primary=True)
        accept_button.setDefault(True)
        layout = create_column(
            create_heading(f"Copy to {format_photo_count(len(rows))}"),
            *boxes,
            create_note("They replace steps of the same kind. Retouching is kept."),
            create_row(None, create_button("Cancel", dialog.reject), accept_button),
            margin=16,
            spacing=12,
        )
        layout.addStrut(420)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        dialog.setLayout(layout)
        dialog.accepted.connect(
            lambda: self._synchronize_steps(
                [node for node, box in zip(nodes, boxes, strict=True) if box.isChecked()], rows
            )
        )
        dialog.open()

    def _synchronize_steps(self, nodes: Sequence[Node], rows: Sequence[int]) -> None:
        window, filmstrip, paths = self._window, self._filmstrip, self._filmstrip.paths
        if not nodes:
            return
        if window.workspace.image.find_node_index(nodes[-1].id) is None:  # It is only previewed.
            self._operation_controller.apply_operation(nodes[-1].operation)
        is_from_raw = any(node.operation == "develop" for node in window.workspace.image.nodes)
        # Queue all writes now, so that a photo that is opened next has its new steps.
        futures = [
            filmstrip.access_store(
                partial(_merge_into_photo, paths[row], nodes, is_from_raw=is_from_raw)
            )
            for row in rows
        ]
        errors: list[str] = []

        def collect_results() -> Iterator[tuple[int, list[Node]]]:
            for row, future in zip(rows, futures, strict=True):
                try:
                    yield row, future.result()
                except OSError as error:
                    errors.append(str(error))

        def show_result(result: tuple[int, list[Node]]) -> None:
            if filmstrip.paths is paths:
                filmstrip.show_steps(*result)

        def show_completion(_: object) -> None:
            window.show_status(f"Synchronized {format_photo_count(len(rows) - len(errors))}.")
            window.report_error(" ".join(errors[:3]))

        self._runner.start_job(collect_results, on_progress=show_result, on_done=show_completion)

"""The Compare Methods dialog: one result per method, in a grid of linked views."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QGridLayout, QSizePolicy, QWidget

from srf_studio.gui.canvas.image_view import ImageView, create_image_layer
from srf_studio.gui.canvas.pyramid import Pyramid
from srf_studio.gui.errors import get_error_message
from srf_studio.gui.models.comparison_case import create_case_factory
from srf_studio.gui.panels.widgets import (
    create_button,
    create_checkbox,
    create_column,
    create_label,
    create_note,
    create_row,
    format_tooltip,
)
from srf_studio.gui.window import MainWindow
from srf_studio.restore.methods import Operation, find_method, list_methods

if TYPE_CHECKING:
    from srf_studio.restore.comparison import ComparisonCase, ComparisonResult

_DEFAULT_METHODS = ("auto", "adaptive", "patch", "srf", "pairwise")


class ComparisonCell(QWidget):
    def __init__(self, title: str, on_use: Callable[[], object]) -> None:
        super().__init__()
        self.view = ImageView()
        self.view.set_caption(title)
        self.view.setAccessibleName(title)
        self.metrics_label = create_label("Waiting…")
        self.metrics_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.metrics_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.use_button = create_button("Use", on_use)
        self.use_button.setToolTip(format_tooltip("Choose this method in the window."))
        self.use_button.setAutoDefault(False)
        self.comparison_result: ComparisonResult | None = None
        self.metrics_label.setMinimumHeight(self.use_button.sizeHint().height())
        footer = create_row(self.metrics_label, self.use_button)
        footer.setStretch(0, 1)
        self.setLayout(create_column(self.view, footer, spacing=3))


class CompareDialog(QDialog):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self.setWindowTitle("Compare Methods")
        self.setObjectName("comparison")
        self._workspace = window.workspace
        self._runner = window.jobs.create_runner()
        self._operation: Operation = window.workspace.steps.field_operation
        self._case: ComparisonCase | None = None
        self.cells: dict[str, ComparisonCell] = {}
        self.method_checkboxes: dict[str, QCheckBox] = {}
        self._checkbox_layout = create_row(None, spacing=12)
        self._grid = QGridLayout()
        self._grid.setHorizontalSpacing(14)
        self.status_label = create_note()
        self.start_button = create_button("Compare", self.start_comparison, primary=True)
        self.cancel_button = create_button("Cancel", self._runner.cancel_job)
        bottom = create_row(self.status_label, self.cancel_button, self.start_button)
        bottom.setStretch(0, 1)
        layout = create_column(self._checkbox_layout, self._grid, bottom, margin=12)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.resize(window.size() * 0.92)
        self._runner.state_changed.connect(lambda: self.cancel_button.setEnabled(self._runner.busy))
        self.finished.connect(self._clear_cells)
        self._workspace.image.document_changed.connect(self.reject)

    def reset_and_show(self) -> None:
        self._operation = self._workspace.steps.field_operation
        for checkbox in self.method_checkboxes.values():
            checkbox.hide()
            checkbox.deleteLater()
        self.method_checkboxes = {}
        for method in list_methods(self._operation):
            is_selected = method.name in (
                *_DEFAULT_METHODS,
                self._workspace.parameters.get_field_settings(self._operation).method,
            )
            checkbox = self.method_checkboxes[method.name] = create_checkbox(
                method.label, method.summary, checked=is_selected
            )
            self._checkbox_layout.insertWidget(self._checkbox_layout.count() - 1, checkbox)
        self.show()
        self.raise_()
        self.start_comparison()

    def start_comparison(self) -> None:
        if self._operation != self._workspace.steps.field_operation:
            self.reset_and_show()
            return
        self._clear_cells()
        methods = [
            name for name, checkbox in self.method_checkboxes.items() if checkbox.isChecked()
        ]
        titles = {"": "Input"} | {
            name: find_method(name, self._operation).label for name in methods
        }
        self.cells = {
            name: ComparisonCell(title, partial(self._select_method, name))
            for name, title in titles.items()
        }
        column_count = len(self.cells) if len(self.cells) < 4 else math.ceil(len(self.cells) / 2)
        for index, (name, cell) in enumerate(self.cells.items()):
            self._grid.addWidget(cell, *divmod(index, column_count))
            cell.use_button.setEnabled(False)
            cell.use_button.setVisible(bool(name))
        create_case = create_case_factory(self._workspace)

        def task_function() -> Iterator[tuple["ComparisonCase", "ComparisonResult"] | None]:
            case = create_case()
            for comparison_result in case.compare_methods(methods):
                yield comparison_result and (case, comparison_result)

        self.status_label.setText("Comparing…")
        self._runner.start_job(
            task_function,
            on_progress=self._show_result,
            on_done=self._on_finished,
            on_failed=lambda error: self.status_label.setText(get_error_message(error)),
            on_cancelled=lambda: self.status_label.setText("Cancelled."),
        )

    def _clear_cells(self) -> None:
        self._runner.cancel_job()
        for cell in self.cells.values():
            cell.view.unlink_view()
            self._grid.removeWidget(cell)
            cell.hide()
            cell.deleteLater()
        self.cells, self._case = {}, None

    def _show_result(self, update: tuple["ComparisonCase", "ComparisonResult"] | None) -> None:
        if update is None:
            return
        self._case, comparison_result = update
        cell = self.cells[comparison_result.method]
        cell.comparison_result = comparison_result
        cell.view.set_layer(
            create_image_layer(
                Pyramid(comparison_result.pixels), self._workspace.display.transform
            ),
            is_transparent="alpha" in self._case.picture.samples,
        )
        if comparison_result.method:
            cell.view.link_view(self.cells[""].view)
        metric_texts = (
            [] if comparison_result.seconds is None else [f"{comparison_result.seconds:.2f} s"]
        )
        if comparison_result.scores is not None:
            metric_texts += [
                f"PSNR {comparison_result.scores[0]:.2f} dB",
                f"SSIM {comparison_result.scores[1]:.3f}",
            ]
        cell.metrics_label.setText("   ".join(metric_texts))
        cell.use_button.setEnabled(True)

    def _on_finished(self, _: object) -> None:
        if (case := self._case) is not None:
            height, width = case.region.shape
            hint = "" if case.reference else " With a clean reference, PSNR and SSIM are shown."
            self.status_label.setText(
                f"{width} × {height} pixels. Drag to pan, and scroll to zoom.{hint}"
            )

    def _select_method(self, method: str) -> None:
        if self._case is not None:
            self._workspace.parameters.set_field_settings(self._case.settings.with_method(method))
            self.accept()


class ComparisonController(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._dialog: CompareDialog | None = None
        window.add_action(
            "Model",
            "&Compare Methods…",
            self._open_dialog,
            name="compare_methods",
            enabled=window.workspace.image.has_picture,
        )

    def _open_dialog(self) -> None:
        self._dialog = self._dialog or CompareDialog(self._window)
        self._dialog.reset_and_show()

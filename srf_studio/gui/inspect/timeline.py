"""A slider that selects an iteration of the last run, and a button that applies it."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QSlider, QWidget

from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.panels.widgets import (
    create_button,
    create_label,
    create_row,
    format_tooltip,
    set_widget_description,
)
from srf_studio.gui.plots.convergence import ConvergencePlot
from srf_studio.gui.state.view import INSPECT_LAYOUT
from srf_studio.gui.window import MainWindow


class Timeline(QWidget):
    def __init__(
        self,
        window: MainWindow,
        inspection: InspectionState,
        document_controller: DocumentController,
    ) -> None:
        super().__init__()
        self._window, self._workspace, self._inspection = window, window.workspace, inspection
        self._document_controller = document_controller
        self.slider = set_widget_description(
            QSlider(Qt.Orientation.Horizontal),
            "timeline",
            "Look back at the run. The image, maps and plots follow.",
        )
        self.slider.setFixedWidth(140)
        self.slider.valueChanged.connect(self._seek_iteration)
        self.position_label = create_label()
        self.position_label.setMinimumWidth(
            self.fontMetrics().horizontalAdvance("Iteration 000 of 000")
        )
        self.position_label.setAlignment(
            Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        )
        self.keep_button = create_button("Keep This Iteration", self._keep_iteration)
        self.keep_button.setObjectName("keep_iteration")
        self.keep_button.setToolTip(
            format_tooltip("Restore the whole image again, and stop at this iteration.")
        )
        self.setLayout(create_row(self.position_label, self.slider, self.keep_button, spacing=10))
        inspection.iteration_changed.connect(self._update_controls)
        window.jobs.main_runner.state_changed.connect(self._update_controls)
        self._workspace.view.layout.changed.connect(self._on_layout_changed)

    def _on_layout_changed(self) -> None:
        if self.isVisible():
            self.slider.setValue(self.slider.maximum())
        self._update_controls()

    def _update_controls(self) -> None:
        iterations = self._inspection.recording.iterations
        ready = len(iterations) > 1 and not self._window.jobs.main_runner.busy
        self.setVisible(ready and self._workspace.view.layout.value == INSPECT_LAYOUT)
        if ready:
            displayed_iteration = self._inspection.iteration or iterations[-1]
            with QSignalBlocker(self.slider):
                self.slider.setMaximum(len(iterations) - 1)
                self.slider.setValue(iterations.index(displayed_iteration))
            self.position_label.setText(f"Iteration {displayed_iteration} of {iterations[-1]}")
            run = self._workspace.runs.current
            can_stop = run is not None and "iterations" in dict(run.node.parameters)
            self.keep_button.setEnabled(can_stop and displayed_iteration != iterations[-1])

    def _seek_iteration(self, index: int) -> None:
        self._inspection.show_iteration(self._inspection.recording.iterations[index])
        for plot in self._window.findChildren(ConvergencePlot):
            plot.mark_iteration(self._inspection.displayed_updates[0].completed_count)

    def _keep_iteration(self) -> None:
        if (run := self._workspace.runs.current) is not None:
            parameters = run.node.parameters.with_changes(iterations=self._inspection.iteration)
            self._document_controller.update_step(run.node.id, parameters=parameters)

"""The Scene panel: the scene-aware MRF's visual words, blend weights and blended prior."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QSignalBlocker, QSize
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QButtonGroup, QToolButton

from srf_studio.analysis.charts import COLOR_CYCLE, Chart, Series
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.inspect.refresher import Refresher, TaskFunction
from srf_studio.gui.panels.widgets import create_options_combo_box, create_row
from srf_studio.gui.plots.filters import compute_filter_colors, format_filter
from srf_studio.gui.plots.pane import PlotPane
from srf_studio.gui.window import MainWindow

if TYPE_CHECKING:
    from srf_studio.restore.methods.scene_aware import SceneAnalysis

METHOD = "sa-mrf"
_ICON_SIZE = 21


def _create_charts(scene: "SceneAnalysis") -> list[list[Chart]]:
    """Return three charts per filter: visual words, blend weights and the filter's potentials."""
    from srf_studio.restore.inspection import create_potentials_chart

    words = Series(
        "Words",
        np.arange(len(scene.word_frequencies)) + 1,
        100 * scene.word_frequencies,
        "grey",
        "bars",
    )
    cluster_numbers = range(1, len(scene.cluster_weights) + 1)
    bars = [
        Series(
            "",
            np.array([cluster_number]),
            np.array([weight]),
            COLOR_CYCLE[(cluster_number - 1) % 5],
            "bars",
        )
        for cluster_number, weight in zip(cluster_numbers, scene.cluster_weights, strict=True)
    ]
    y_max = 1.05 * float(words.y.max()) or 1
    shared = [
        Chart("Visual words", "word", "% of patches", [words], y_span=(0, y_max)),
        Chart(
            "Blend weights",
            "cluster",
            "weight",
            bars,
            (0.4, len(bars) + 0.6),
            (0, 1.05),
            "  ".join(f"{weight:.2f}" for weight in scene.cluster_weights),
            x_ticks=cluster_numbers,
        ),
    ]
    charts_by_filter = []
    for index, blended in enumerate(scene.blended_potentials):
        cluster_potentials = {
            f"Cluster {n}": potentials[index]
            for n, potentials in zip(cluster_numbers, scene.cluster_potentials, strict=True)
        }
        title = f"Potentials of filter {index + 1}"
        charts_by_filter.append(
            [
                *shared,
                create_potentials_chart(
                    title, cluster_potentials | {"Blend": blended}, highlight_last=True
                ),
            ]
        )
    return charts_by_filter


class ScenePanel(PlotPane):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(
            "The scene-aware MRF weights its clusters by the image's visual-word histogram.",
            "Classifying the scene…",
        )
        self._workspace = workspace = window.workspace
        self._charts_by_filter: list[list[Chart]] = []
        self.filter_buttons = QButtonGroup(self)
        self._filter_row = create_row(spacing=0)
        self.cluster_combo = create_options_combo_box(
            "scene_cluster",
            "Restore with the scene-aware MRF, by one cluster's prior alone.",
            {"Blend by scene": None},
        )
        self.header.insertLayout(1, self._filter_row)
        self.header.insertWidget(2, self.cluster_combo)
        window.areas.add_plot("Scene", self)
        self._tabs = window.areas.plots
        self.refresher = Refresher(
            window.jobs,
            self._create_task,
            self._show_result,
            window.areas.plots.currentChanged,
            workspace.image.picture_changed,
            workspace.image.mask_changed,
            workspace.parameters.changed,
            workspace.steps.selection_changed,
        )
        self.filter_buttons.idClicked.connect(self._show_filter)
        self.cluster_combo.currentIndexChanged.connect(self._force_cluster)
        workspace.image.document_changed.connect(self._reset_state)

    def _reset_state(self) -> None:
        self.show_charts(())
        self.refresher.restart_refresh()

    def _create_task(self) -> TaskFunction | None:
        workspace = self._workspace
        if self._tabs.currentWidget() is not self or workspace.image.document is None:
            return None
        picture, frame = workspace.image.document.picture, workspace.image.frame
        settings = workspace.parameters.get_field_settings(
            workspace.steps.field_operation
        ).with_method(METHOD)
        mask = (
            workspace.image.document.get_mask(frame)
            if workspace.steps.field_operation == "inpaint"
            else None
        )

        def task_function() -> tuple["SceneAnalysis", list[list[Chart]], int | None]:
            from srf_studio.restore.methods.scene_aware import analyze_scene

            scene = analyze_scene(picture, settings, frame, mask)
            return scene, _create_charts(scene), settings.cluster

        return task_function

    def _show_result(self, result: tuple["SceneAnalysis", list[list[Chart]], int | None]) -> None:
        scene, self._charts_by_filter, forced_cluster = result
        for index, taps in enumerate(scene.filters):
            if (filter_button := self.filter_buttons.button(index)) is None:
                filter_button = QToolButton()
                filter_button.setCheckable(True)
                filter_button.setChecked(index == 0)
                filter_button.setIconSize(QSize(_ICON_SIZE, _ICON_SIZE))
                filter_button.setAccessibleName(f"Filter {index + 1}")
                self.filter_buttons.addButton(filter_button, index)
                self._filter_row.addWidget(filter_button)
            filter_button.setIcon(
                QIcon(
                    QPixmap(
                        to_qimage(compute_filter_colors(taps)).scaled(
                            3 * _ICON_SIZE, 3 * _ICON_SIZE
                        )
                    )
                )
            )
            filter_button.setToolTip(f"Filter {index + 1}\n{format_filter(taps)}")
        with QSignalBlocker(self.cluster_combo):
            while self.cluster_combo.count() > len(scene.cluster_weights) + 1:
                self.cluster_combo.removeItem(self.cluster_combo.count() - 1)
            for cluster_number in range(self.cluster_combo.count(), len(scene.cluster_weights) + 1):
                self.cluster_combo.addItem(f"Force cluster {cluster_number}")
            self.cluster_combo.setCurrentIndex(0 if forced_cluster is None else forced_cluster + 1)
        self._show_filter(self.filter_buttons.checkedId())

    def _show_filter(self, index: int) -> None:
        self.show_charts(self._charts_by_filter[index])

    def _force_cluster(self, index: int) -> None:
        settings = self._workspace.parameters.get_field_settings(
            self._workspace.steps.field_operation
        ).with_method(METHOD)
        self._workspace.parameters.set_field_settings(
            settings.with_changes(cluster=index - 1 if index else None)
        )

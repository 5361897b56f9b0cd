"""The training dialog: background training with live plots of the loss or potentials."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtWidgets import (
    QFormLayout,
    QSpinBox,
    QWidget,
)

from srf_studio.analysis.charts import Chart, Series
from srf_studio.analysis.histograms import compute_log_density
from srf_studio.analysis.statistics import LOG_DENSITY, RESPONSE_UNIT, compute_log_span
from srf_studio.fields.model_file import SUFFIX
from srf_studio.gui import dialogs
from srf_studio.gui.models.model_dialog import ModelDialog, PathField
from srf_studio.gui.models.selection import MODEL_FILTER
from srf_studio.gui.panels.widgets import (
    create_button,
    create_column,
    create_options_combo_box,
    create_row,
    resize_within_screen,
    set_widget_description,
)
from srf_studio.gui.plots.pane import PlotPane
from srf_studio.gui.window import MainWindow
from srf_studio.learn.training import (
    KINDS,
    PotentialFit,
    TrainingOptions,
    TrainingUpdate,
    train_model,
)

_REDRAW_DELAY_MS = 300
_LOSS_POINT_COUNT = 300


def _create_spin_box(name: str, tooltip: str, zero_text: str = "") -> QSpinBox:
    box = set_widget_description(QSpinBox(maximum=10_000_000), name, tooltip)
    box.setSpecialValueText(zero_text)
    return box


def _create_fit_chart(fit: PotentialFit) -> Chart:
    histogram = Series("Histogram", fit.responses, compute_log_density(fit.histogram))
    potential = Series(
        "Potential", fit.responses, compute_log_density(fit.potential), "ink", "dash-dotted"
    )
    span = compute_log_span([histogram.y], [np.nanmax(potential.y)])
    potential.y[potential.y < span[0] - 10] = np.nan
    return Chart(fit.name, RESPONSE_UNIT, LOG_DENSITY, (histogram, potential), y_span=span)


class TrainingDialog(ModelDialog):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window, "Train a Model", "Train")
        self.setObjectName("training")
        self._losses: list[tuple[int, float]] = []
        self._fits: list[Chart] = []
        self._stage = ""
        self._form.setLayout(self._create_form_layout())
        self._form.setFixedWidth(340)
        self.plot = PlotPane(
            "A network's loss, or each potential against the histogram of its filter's responses.",
            "Choose a directory of clean images, and press Train.",
            column_count=4,
        )
        self.pause_button = create_button(
            "Pause", lambda: self.runner.set_paused(not self.runner.paused)
        )
        self.start_button.setDefault(True)
        top = create_row(self._form, self.plot, spacing=16)
        bottom = create_row(
            self.status_label, self.pause_button, self.cancel_button, self.start_button
        )
        layout = create_column(top, self.progress, bottom, margin=12)
        for box, stretch_index in ((top, 1), (bottom, 0), (layout, 0)):
            box.setStretch(stretch_index, 1)
        self.setLayout(layout)
        resize_within_screen(self, 1040, 480)
        self.kind.currentIndexChanged.connect(self._show_options)
        self._show_options()

    def _create_form_layout(self) -> QFormLayout:
        kinds = {kind.label: kind.name for kind in KINDS}
        self.kind = create_options_combo_box("model_kind", "What to train.", kinds)
        self.directory_field = PathField(
            "training_pictures",
            "A directory of clean images",
            partial(dialogs.prompt_directory, self, "Training Images"),
        )
        self.learning = create_options_combo_box(
            "learning",
            "Contrastive divergence learns as the paper does; EM only fits the histograms.",
            {"Contrastive divergence": "cd", "EM (quick)": "em"},
        )
        self.quality = create_options_combo_box(
            "network_size",
            "The size of the network. Default is that of the start model, or else Fast.",
            {"Default": None, "Fast": "fast", "Best": "best"},
        )
        self.domain = create_options_combo_box(
            "training_domain",
            "The scenes and noise to simulate. Default is that of the start model, or else All.",
            {
                "Default": None,
                "All": "all",
                "Photos": "photo",
                "Gray photos": "gray",
                "Measurement data": "measurement",
            },
        )
        self.teacher = PathField(
            "teacher",
            "Optional: a model to distill",
            partial(dialogs.prompt_open_path, self, "Teacher", MODEL_FILTER),
        )
        self.steps = _create_spin_box("training_steps", "The number of learning steps.", "Default")
        self.minutes = _create_spin_box(
            "training_minutes",
            "Train for this long. Default is 60, unless steps are given.",
            "Default",
        )
        self.start_from = PathField(
            "start_from",
            "Optional: a start model",
            partial(dialogs.prompt_open_path, self, "Start From", MODEL_FILTER),
        )
        self.rate = _create_spin_box(
            "training_rate",
            "Of the full learning rate. Default is 100%, or 40% to fine-tune.",
            "Default",
        )
        self.rate.setSuffix("%")
        self.pairs = PathField(
            "pairs",
            "Optional: noisy and clean pairs",
            partial(dialogs.prompt_directory, self, "Pairs"),
        )
        self.seed = _create_spin_box("training_seed", "Equal seeds give equal models.")
        self._rows = QFormLayout()
        self._rows.setContentsMargins(0, 0, 0, 0)
        for title, field in (
            ("Model", self.kind),
            ("Images", self.directory_field),
            ("Save as", self.output_field),
        ):
            self._rows.addRow(title, field)
        self._options: dict[str, tuple[QWidget, Callable[[], Any]]] = {
            "learning": (self.learning, self.learning.currentData),
            "quality": (self.quality, self.quality.currentData),
            "domain": (self.domain, self.domain.currentData),
            "steps": (self.steps, lambda: self.steps.value() or None),
            "minutes": (self.minutes, lambda: self.minutes.value() or None),
            "start_from": (self.start_from, self.start_from.get_path),
            "rate": (self.rate, lambda: self.rate.value() / 100 or None),
            "pairs": (self.pairs, self.pairs.get_path),
            "teacher": (self.teacher, self.teacher.get_path),
        }
        for name, (widget, _) in self._options.items():
            self._rows.addRow(name.replace("_", " ").capitalize(), widget)
        self._rows.addRow("Seed", self.seed)
        self.learning.currentIndexChanged.connect(self._show_options)
        return self._rows

    def _get_default_name(self) -> str:
        return f"my-{self.kind.currentData()}{SUFFIX}"

    def _get_unavailable_reason(self) -> str | None:
        return KINDS[self.kind.currentIndex()].unavailable_reason

    def _get_supported_options(self) -> set[str]:
        options = set(KINDS[self.kind.currentIndex()].options)
        uses_em = "learning" in options and self.learning.currentData() == "em"
        return options - {"steps"} if uses_em else options

    def _show_options(self) -> None:
        for name, (widget, _) in self._options.items():
            self._rows.setRowVisible(widget, name in self._get_supported_options())
        self.status_label.setText(self._get_unavailable_reason() or "")
        self._update_buttons()

    def _update_buttons(self) -> None:
        super()._update_buttons()
        self.pause_button.setEnabled(self.runner.busy)
        self.pause_button.setText("Resume" if self.runner.paused else "Pause")

    def _validate_and_start(self) -> None:
        image_directory, output_path = self.directory_field.get_path(), self.output_field.get_path()
        if image_directory is None or output_path is None:
            self.status_label.setText(
                "Choose the directory of images, and a file to save the model as."
            )
            return
        explicit_options = {
            name: self._options[name][1]() for name in self._get_supported_options()
        }
        options = TrainingOptions(seed=self.seed.value(), **explicit_options)
        self._losses, self._fits, self._stage = [], [], ""
        self.plot.show_charts(())
        self._confirm_and_start(
            output_path,
            partial(train_model, self.kind.currentData(), image_directory, output_path, options),
            lambda _: self._on_finished(output_path),
        )

    def _show_update(self, update: TrainingUpdate) -> None:
        super()._show_update(update)
        self.status_label.setText(
            f"{update.stage}: {update.completed_count} of {update.total_count}"
        )
        if update.fits:
            self._fits = [_create_fit_chart(fit) for fit in update.fits]
            self.plot.show_charts(self._fits, delay_ms=_REDRAW_DELAY_MS)
        elif update.loss is not None and not self._fits:
            self._show_loss(update.stage, update.completed_count, update.loss)

    def _show_loss(self, stage: str, step_number: int, loss: float) -> None:
        if stage != self._stage:
            self._stage, self._losses = stage, []
        self._losses.append((step_number, loss))
        if len(self._losses) > 2 * _LOSS_POINT_COUNT:
            self._losses = self._losses[::2]
        series = Series("Loss", *np.array(self._losses).T)
        self.plot.show_charts([Chart(stage, "step", "loss", [series])], delay_ms=_REDRAW_DELAY_MS)

    def _on_finished(self, output_path: Path) -> None:
        self._reset_progress(f"Saved {output_path.name}. It is listed under Model, Choose Model.")
        self.trained.emit(output_path)

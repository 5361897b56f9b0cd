"""Teaching tools: synthetic noise, a clean reference, and plots of energy, PSNR and SSIM."""

from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QObject

from srf_studio.analysis.metrics import compute_psnr, compute_ssim
from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Picture
from srf_studio.files.levels import compute_default_levels
from srf_studio.files.masks import check_size_matches
from srf_studio.files.reading import read
from srf_studio.gui import dialogs
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.panels.widgets import (
    create_action_button,
    create_column,
    create_note,
    create_row,
    create_spin_box,
    wrap_layout,
)
from srf_studio.gui.plots.convergence import ConvergencePlot
from srf_studio.gui.state.runs import Run
from srf_studio.gui.window import MainWindow
from srf_studio.pipeline.node import Node, create_fixed_node
from srf_studio.restore.field_settings import FieldSettings
from srf_studio.restore.methods import Operation, find_method
from srf_studio.restore.plane_statistics import cast_to_dtype
from srf_studio.restore.progress import ProgressUpdate

_STRIP_HEIGHT = 128
_Scores = tuple[float, float]


def _get_peak_value(picture: Picture) -> float:
    black, white = compute_default_levels(picture)
    return white - black


def _read_reference(path: Path, source_picture: Picture) -> Picture:
    reference = read(path)
    check_size_matches(f"reference {path.name}", reference.size, source_picture.size)
    if (reference.pixels.shape, reference.pixels.dtype) != (
        source_picture.pixels.shape,
        source_picture.pixels.dtype,
    ):
        raise InvalidInputError(
            f"{path.name} must have the same depth, channels and planes as the open image."
        )
    return reference


class ExperimentController(QObject):
    def __init__(self, window: MainWindow, document_controller: DocumentController) -> None:
        super().__init__(window)
        self._window, self._workspace, self._document_controller = (
            window,
            window.workspace,
            document_controller,
        )
        self._score_runner = window.jobs.create_runner()
        self._unscored_updates: list[ProgressUpdate] = []
        self._peak_value = 1.0
        self._plot = ConvergencePlot()
        window.areas.add_plot("Convergence", self._plot)
        self._sigma_spin_box = create_spin_box(
            "The noise's standard deviation, on a scale where black is 0 and white is 255.", 1, 255
        )
        self._sigma_spin_box.setPrefix("σ = ")
        self._sigma_spin_box.setValue(20)
        self._scores_label = create_note()
        window.add_menu("Restore", "&Experiment")
        add_action = partial(
            window.add_action, "Experiment", enabled=document_controller.can_start_task
        )
        self.add_noise_action = add_action(
            "&Add Gaussian Noise",
            partial(document_controller.enqueue_task, self._add_noise),
            name="add_noise",
            tooltip="Add noise, and keep the clean image as the reference",
        )
        load_action = add_action(
            "&Load Clean Reference…", self._load_reference, name="load_reference"
        )
        clear_action = add_action(
            "&Forget Reference",
            partial(self._workspace.image.set_reference, None),
            name="forget_reference",
            enabled=lambda: self._workspace.image.reference is not None,
        )
        self.controls = wrap_layout(
            create_column(
                create_row(
                    create_action_button(self.add_noise_action, "Add Noise"), self._sigma_spin_box
                ),
                create_row(
                    create_action_button(load_action, "Load Reference…"),
                    create_action_button(clear_action, "Forget"),
                ),
                self._scores_label,
                spacing=6,
            )
        )
        self._workspace.runs.started.connect(self._start_plot)
        self._workspace.runs.stepped.connect(self._add_iteration)
        self._workspace.image.document_changed.connect(lambda: self._plot.reset_plot("Energy"))
        self._workspace.image.reference_changed.connect(self._on_reference_changed)

    def _add_noise(self) -> None:
        document, sigma_8bit = self._document_controller.document, self._sigma_spin_box.value()
        label = f"Add Noise (σ = {sigma_8bit:g})"

        def compute_edit() -> Generator[None, None, tuple[Node, Picture]]:
            clean = document.picture.with_pixels(document.picture.pixels.copy())
            noisy = clean.with_pixels(clean.pixels.copy())
            sigma, rng = (
                sigma_8bit * _get_peak_value(clean) / 255,
                np.random.default_rng(document.position),
            )
            for plane in (
                plane for frame in noisy.list_frames() for plane in noisy.list_planes(frame)
            ):
                for strip in Rect.from_shape(noisy.size).iter_tiles(_STRIP_HEIGHT, noisy.size[1]):
                    pixels = noisy.get_plane(plane)[strip.slices]
                    noise = rng.normal(0, sigma, pixels.shape)
                    pixels[:] = cast_to_dtype(pixels + noise, pixels.dtype)
                    yield
            return create_fixed_node(label, clean, noisy), clean

        def on_done(result: tuple[Node, Picture]) -> None:
            node, clean = result
            self._workspace.image.set_reference(self._workspace.image.reference or clean)
            self._workspace.image.set_baseline_node(node.id)
            self._document_controller.apply_edit(lambda document: document.append_node(node))

        self._window.jobs.main_runner.start_job(compute_edit, on_done=on_done, label="Adding noise")

    def _load_reference(self) -> None:
        if path := dialogs.prompt_open_path(
            self._window, "Load Clean Reference", dialogs.build_image_filter()
        ):
            self._document_controller.enqueue_job(
                partial(_read_reference, path, self._document_controller.document.picture),
                on_done=self._workspace.image.set_reference,
                label=f"Opening {path.name}",
            )

    def _on_reference_changed(self) -> None:
        self._stop_scoring()
        if (reference := self._workspace.image.reference) is None:
            self._scores_label.setText(
                "With a clean reference, PSNR and SSIM are plotted as a run goes."
            )
        else:
            self._peak_value = _get_peak_value(reference)
            self._scores_label.setText("Preview or denoise to see PSNR and SSIM.")

    def _stop_scoring(self) -> None:
        self._score_runner.cancel_job()
        self._unscored_updates = []

    def _start_plot(self, run: Run) -> None:
        self._stop_scoring()
        settings, label = run.node.parameters, "Energy"
        if isinstance(settings, FieldSettings):
            operation: Operation = "inpaint" if run.node.operation == "inpaint" else "denoise"
            label = find_method(settings.method, operation).plot_label
        self._plot.reset_plot(label)

    def _add_iteration(self, update: ProgressUpdate) -> None:
        self._plot.add_iteration(update.completed_count, update.total_count, update.energy)
        if self._workspace.get_displayed_reference() is not None:
            self._unscored_updates.append(update)
            self._score_pending_updates()

    def _score_pending_updates(self, _: object = None) -> None:
        reference, before = self._workspace.image.reference, self._workspace.display.before
        if (
            self._score_runner.busy
            or not self._unscored_updates
            or reference is None
            or before is None
        ):
            return
        updates, self._unscored_updates, peak = self._unscored_updates, [], self._peak_value
        samples = slice(0, reference.list_planes(updates[0].frame)[-1].samples.stop)

        def compute_scores(update: ProgressUpdate, pixels: Array) -> _Scores:
            pair = (
                pixels[..., samples],
                reference.get_frame(update.frame)[update.region.slices][..., samples],
            )
            return compute_psnr(*pair, peak=peak), compute_ssim(*pair, peak=peak)

        def iterate_scores() -> Iterator[tuple[ProgressUpdate, _Scores, _Scores]]:
            initial_scores = compute_scores(updates[0], before.read_region(updates[0].region))
            for update in updates:
                yield update, initial_scores, compute_scores(update, update.estimate)

        self._score_runner.start_job(
            iterate_scores, on_progress=self._show_scores, on_done=self._score_pending_updates
        )

    def _show_scores(self, scored_update: tuple[ProgressUpdate, _Scores, _Scores]) -> None:
        update, initial_scores, current_scores = scored_update
        self._plot.add_iteration(
            update.completed_count, update.total_count, update.energy, *current_scores
        )
        self._scores_label.setText(
            "In the preview region, "
            f"PSNR went from {initial_scores[0]:.2f} to {current_scores[0]:.2f} dB,"
            f" and SSIM from {initial_scores[1]:.3f} to {current_scores[1]:.3f}."
        )

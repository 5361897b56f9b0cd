"""A short tour, in which the Steerable Random Field denoises a sample."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from srf_studio.gui.controllers.opening import OpenController
from srf_studio.gui.panels.welcome import CLEAN_SAMPLE
from srf_studio.gui.panels.widgets import create_button, create_label, create_row
from srf_studio.gui.state.view import IMAGE_VIEW, INSPECT_LAYOUT
from srf_studio.gui.window import MainWindow
from srf_studio.restore.settings import DenoiseSettings


class _TourPage(NamedTuple):
    text: str
    button_text: str
    callback: Callable[[], object]


class TourBar(QFrame):
    def __init__(self, window: MainWindow, open_controller: OpenController) -> None:
        super().__init__()
        self.setObjectName("tour")
        self._window = window
        self._index = 0
        self._previous_settings = DenoiseSettings()
        self._pages = (
            _TourPage(
                "This image is clean, so we can measure how well it comes back. First, spoil it.",
                "Add Noise",
                lambda: self._find_action("add_noise").trigger(),
            ),
            _TourPage(
                "The Steerable Random Field smooths along edges more than across them."
                " Watch it converge, slowed down, as the energy falls and the PSNR rises.",
                "Run the SRF",
                self._run_srf,
            ),
            _TourPage(
                "Drag the white line to compare, and turn the wheel to zoom."
                " How did the model know where the edges run?",
                "Show Orientation",
                partial(window.show_view, "Orientation"),
            ),
            _TourPage(
                "At each pixel, the structure tensor gives the direction by which the filters are"
                " steered. A good denoiser takes away noise and nothing else.",
                "Show What Was Removed",
                partial(window.show_view, "Removed"),
            ),
            _TourPage(
                "For your own photos, open one and press Denoise: the default, the adaptive field,"
                " handles real camera noise. Remove repairs damage.",
                "Finish",
                self._end_tour,
            ),
        )
        self._text_label = create_label()
        self._text_label.setWordWrap(True)
        self._next_button = create_button("", self._advance_page, primary=True)
        self._next_button.setObjectName("tour_next")
        layout = create_row(
            self._text_label,
            self._next_button,
            create_button("End Tour", self._end_tour),
            margin=8,
            spacing=10,
        )
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.hide()
        window.areas.header_layout.insertWidget(0, self)
        start_tour = partial(open_controller.open_sample, CLEAN_SAMPLE, self._start_tour)
        self.action = window.add_action("Help", "Take the &Tour", start_tour, name="take_tour")
        window.jobs.main_runner.state_changed.connect(self._on_job_changed)
        window.workspace.image.document_closing.connect(self._end_tour)

    def _on_job_changed(self) -> None:
        was_disabled, busy = not self._next_button.isEnabled(), self._window.jobs.main_runner.busy
        self._next_button.setDisabled(busy)
        if was_disabled and not busy and self.isVisible():
            self._next_button.setFocus()

    def _find_action(self, name: str) -> QAction:
        action = self._window.findChild(QAction, name)
        assert action is not None
        return action

    def _start_tour(self) -> None:
        self._window.workspace.view.layout.set_value(INSPECT_LAYOUT)
        self._previous_settings = self._window.workspace.parameters.denoise
        self._show_page(0)
        self.show()
        self._next_button.setFocus()

    def _show_page(self, index: int) -> None:
        self._index, page = index, self._pages[index]
        self._text_label.setText(f"{index + 1} of {len(self._pages)}.  {page.text}")
        self._next_button.setText(page.button_text)

    def _advance_page(self) -> None:
        self._pages[self._index].callback()
        self._show_page(min(self._index + 1, len(self._pages) - 1))

    def _run_srf(self) -> None:
        self._window.workspace.parameters.set_field_settings(DenoiseSettings(method="srf"))
        self._window.areas.plots.setCurrentIndex(0)
        self._find_action("split").setChecked(True)
        self._find_action("slow_motion").setChecked(True)
        self._find_action("denoise").trigger()

    def _end_tour(self) -> None:
        if self.isHidden():
            return
        self.hide()
        workspace = self._window.workspace
        self._find_action("slow_motion").setChecked(False)
        if (document := workspace.image.document) is not None and len(document.edits) <= 2:
            document.mark_saved(document.state)  # Skip the save prompt for the tour's edits.
            workspace.image.history_changed.emit()
        if workspace.steps.edited_node is None:
            workspace.parameters.load_parameters("denoise", self._previous_settings)
        self._find_action("preview").setChecked(False)
        self._window.show_view(IMAGE_VIEW)

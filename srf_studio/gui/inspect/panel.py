"""The Measure panel: the subject selector, the probe and the region table."""

from PySide6.QtGui import QAction, QStandardItemModel
from PySide6.QtWidgets import QWidget

from srf_studio.gui.inspect.probe import ProbePanel
from srf_studio.gui.inspect.regions import RegionTable
from srf_studio.gui.inspect.state import SUBJECTS, InspectionState
from srf_studio.gui.panels.collapsible_section import CollapsibleSection, scroll_into_view
from srf_studio.gui.panels.widgets import (
    Slider,
    create_column,
    create_options_combo_box,
    create_row,
)
from srf_studio.gui.window import MainWindow


def _create_options_section(inspection: InspectionState) -> CollapsibleSection:
    gradient_combo = create_options_combo_box(
        "inspection_gradient",
        "The filters of the orientation maps, the probe and the measurements.",
        {"Smoothed gradient (SRF)": "smoothed", "Cubic spline (OrientationJ)": "spline"},
    )
    gradient_combo.currentIndexChanged.connect(
        lambda: inspection.change_options(gradient=gradient_combo.currentData())
    )
    coherence_slider = Slider(
        "Minimum coherence",
        0,
        1,
        "Measure only pixels with at least this coherence.",
        name="min_coherence",
        decimals=2,
    )
    coherence_slider.changed.connect(lambda value: inspection.change_options(min_coherence=value))
    energy_slider = Slider(
        "Minimum energy",
        0,
        100,
        "Measure only pixels with at least this percentage of the plane's maximum energy.",
        name="min_energy",
        suffix="%",
        decimals=1,
        curve=2.5,
    )
    energy_slider.changed.connect(lambda value: inspection.change_options(min_energy=value / 100))
    return CollapsibleSection(
        "Gradient and thresholds", gradient_combo, coherence_slider, energy_slider
    )


class InspectPanel(QWidget):
    def __init__(
        self, window: MainWindow, inspection: InspectionState, export_action: QAction
    ) -> None:
        super().__init__()
        self._inspection = inspection
        tooltip = "The image that the maps, the probe and the measurements describe."
        self.subject_combo = create_options_combo_box(
            "inspection_subject", tooltip, dict.fromkeys(SUBJECTS)
        )
        self.subject_combo.currentTextChanged.connect(inspection.set_subject)
        self.probe = ProbePanel(window, inspection)
        self.region_table = RegionTable(window, inspection, export_action)
        top = create_row(self.subject_combo, inspection.create_rho_slider(), spacing=12)
        top.setStretch(1, 1)
        layout = create_column(
            top, _create_options_section(inspection), self.probe, self.region_table, margin=12
        )
        layout.setContentsMargins(12, 0, 12, 6)
        layout.setStretch(3, 1)
        self.setLayout(layout)
        window.workspace.image.reference_changed.connect(self._on_reference_changed)
        self._on_reference_changed()
        inspection.regions_changed.connect(self._on_regions_changed)

    def _on_regions_changed(self) -> None:
        if self._inspection.regions:
            scroll_into_view(self.region_table)

    def _on_reference_changed(self) -> None:
        self.subject_combo.setCurrentText(self._inspection.subject)
        item_model = self.subject_combo.model()
        if isinstance(item_model, QStandardItemModel):
            has_reference = self._inspection.workspace.image.reference is not None
            item_model.item(SUBJECTS.index("Reference")).setEnabled(has_reference)

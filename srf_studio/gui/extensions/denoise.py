"""Denoise: the measured noise, the noise profile and the teaching experiment."""

from srf_studio.gui.controllers.experiment import ExperimentController
from srf_studio.gui.controllers.noise import NoiseProfileController
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.collapsible_section import CollapsibleSection
from srf_studio.gui.panels.widgets import LayoutItem


class DenoiseExtension(Extension):
    def create_controls(self) -> list[LayoutItem]:
        experiment = ExperimentController(self.window, self.controllers.document)
        profile = NoiseProfileController(self.window)
        return [
            profile.readout_label,
            CollapsibleSection("Noise profile", profile.controls),
            CollapsibleSection("Experiment", experiment.controls),
        ]

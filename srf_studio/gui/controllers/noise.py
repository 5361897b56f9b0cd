"""The noise profile: plotting, measuring on a region, loading and saving."""

from functools import partial

from PySide6.QtCore import QObject

from srf_studio.analysis.histograms import format_number
from srf_studio.analysis.noise import NoiseProfile, estimate_noise
from srf_studio.analysis.patches import sample_patches
from srf_studio.analysis.shot_noise import ShotNoise, fit_shot_noise
from srf_studio.core.picture import Picture
from srf_studio.files.composite import get_channel_name
from srf_studio.gui import dialogs
from srf_studio.gui.canvas.mask_overlay import MaskEdit
from srf_studio.gui.canvas.mask_tools import RectangleTool
from srf_studio.gui.panels.widgets import (
    create_action_button,
    create_column,
    create_note,
    create_row,
    format_tooltip,
    wrap_layout,
)
from srf_studio.gui.plots.noise import NoisePlot
from srf_studio.gui.window import MainWindow
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.measurements import StatisticsCache
from srf_studio.restore.settings import DenoiseSettings

_FILE_FILTER = "Noise profile (*.json)"


def measure_channel_noise(
    picture: Picture, settings: DenoiseSettings
) -> tuple[NoiseProfile, dict[int, ShotNoise | None]]:
    """Return the profile, and the shot noise of each gray channel with linear values.

    The fit uses the finest scale only, so it would underestimate the gain of correlated noise.
    """
    cache = StatisticsCache(picture)
    profile = Denoiser(picture, settings, statistics_cache=cache).noise
    return profile, {
        channel: fit_shot_noise(sample_patches(picture, planes))
        for channel, (planes, noise) in enumerate(zip(cache.series, profile.channels, strict=True))
        if noise.channels == 1 and noise.is_uncorrelated and cache.is_measurement(channel, settings)
    }


class NoiseProfileController(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._runner = window.jobs.create_runner()
        self._noise_runner = window.jobs.create_runner()
        self._input_key: object = None
        self._measured_profile: NoiseProfile | None = None
        self._shot_noise: dict[int, ShotNoise | None] = {}
        self._displayed_noise: object = None
        self.readout_label = create_note()
        self.readout_label.setObjectName("noise_level")
        self.readout_label.setToolTip(
            format_tooltip(
                "Shot noise has the variance gain × (mean − offset): gain is in levels per photon."
            )
        )
        self._plot = NoisePlot()
        window.areas.add_plot("Noise", self._plot)
        measure_region_action = window.add_tool(
            RectangleTool(window.canvas, self._measure_region),
            "Measure Noise",
            name="measure_noise",
            icon="grain",
            shortcut="N",
            tooltip="drag over an area with no detail",
        )
        window.add_menu("Restore", "&Noise Profile").addAction(measure_region_action)
        add_action = partial(
            window.add_action, "Noise Profile", enabled=self._workspace.image.has_picture
        )
        measure_image_action = add_action(
            "Measure on the &Whole Image", partial(self._set_profile, None), name="measure_whole"
        )
        load_action = add_action("&Load Profile…", self._load_profile, name="load_noise")
        save_action = add_action(
            "&Save Profile…",
            self._save_profile,
            name="save_noise",
            enabled=lambda: self._workspace.noise.value is not None,
        )
        self.controls = wrap_layout(
            create_column(
                create_row(
                    create_action_button(measure_region_action, "Measure an Area"),
                    create_action_button(measure_image_action, "Measure All"),
                ),
                create_row(
                    create_action_button(load_action, "Load…"),
                    create_action_button(save_action, "Save…"),
                ),
                spacing=6,
            )
        )
        self._workspace.noise.changed.connect(self._show_noise)
        self._workspace.parameters.changed.connect(self._show_noise)
        self._workspace.display.transform_changed.connect(self._show_noise)
        self._show_noise()
        self._workspace.image.document_changed.connect(self._on_document_changed)
        self._workspace.image.document_closing.connect(self._reset_state)
        for signal in (
            self._workspace.image.picture_changed,
            self._workspace.steps.selection_changed,
            self._workspace.parameters.changed,
        ):
            signal.connect(self._measure_input)

    def _show_noise(self) -> None:
        """Describe the selected channel in the readout and the plot."""
        workspace, channel = self._workspace, self._workspace.display.channel
        picture, profile = workspace.image.picture, workspace.noise.value
        settings = workspace.parameters.denoise
        noise = None if profile is None else profile.channels[channel]
        name = "" if picture is None else get_channel_name(picture, channel)
        shot_noise = self._shot_noise.get(channel) if settings.sigma is None else None
        scale = workspace.image.sigma_scale
        unit = "levels" if scale is None else "of 255"
        if noise is not None and scale is not None:
            noise, shot_noise = noise.rescale_intensity(scale), None
        if settings.sigma is not None:
            text = f"white, σ = {format_number(settings.sigma * (scale or 1))} {unit}, as given"
        elif noise is None:
            text = "measuring…"
        else:
            origin = "measured" if settings.noise is None else "from a profile"
            text = f"σ = {format_number(noise.sigma)} {unit}, {origin}"
        if shot_noise is not None:
            gain, offset = map(format_number, shot_noise)
            text += f"\nShot noise: gain {gain}, offset {offset}"
        self.readout_label.setText(f"Noise in {name}: {text}" if name else f"Noise: {text}")
        if (noise, name, shot_noise) != self._displayed_noise:
            self._displayed_noise = noise, name, shot_noise
            self._plot.show_noise(noise, name, shot_noise, unit)

    def _store_noise(self, result: tuple[NoiseProfile, dict[int, ShotNoise | None]]) -> None:
        profile, self._shot_noise = result
        self._workspace.noise.set_value(profile)

    def _measure_input(self) -> None:
        """Measure the input of the denoising step, never its result."""
        workspace, document = self._workspace, self._workspace.image.document
        if document is None or workspace.steps.operation != "denoise":
            return
        settings, index = workspace.parameters.denoise, workspace.steps.get_input_index("denoise")
        key = document.nodes[:index], settings.sigma, settings.noise, settings.method
        if key != self._input_key and (document.is_rendered or index < len(document.nodes)):
            self._input_key = key
            self._noise_runner.start_job(
                lambda: measure_channel_noise(document.get_input(index), settings),
                on_done=self._store_noise,
            )

    def _reset_state(self) -> None:
        """Keep a loaded profile for the next image; clear a measured profile or a manual sigma."""
        self._runner.cancel_job()
        self._noise_runner.cancel_job()
        self._input_key, self._shot_noise = None, {}
        self._workspace.noise.set_value(None)
        noise = self._workspace.parameters.denoise.noise
        self._set_profile(None if noise is self._measured_profile else noise, keep_plot_tab=True)

    def _on_document_changed(self) -> None:
        if (document := self._workspace.image.document) is not None and document.nodes:
            self._measured_profile = self._workspace.parameters.denoise.noise

    def _set_profile(self, profile: NoiseProfile | None, *, keep_plot_tab: bool = False) -> None:
        if not keep_plot_tab and self._workspace.steps.operation != "denoise":
            self._window.choose_operation("denoise")
        self._workspace.parameters.change_values("denoise", noise=profile, sigma=None)
        if not keep_plot_tab:
            self._window.areas.plots.setCurrentWidget(self._plot)

    def _measure_region(self, mark: MaskEdit) -> None:
        document, spec = self._workspace.image.document, self._workspace.display.spec
        assert document is not None
        assert spec is not None
        index = self._workspace.steps.get_input_index("denoise")
        region = spec.map_rect(mark.shape.region, document.get_input_spec(index))

        def on_measured(profile: NoiseProfile) -> None:
            self._measured_profile = profile
            self._window.select_pan_tool()
            self._set_profile(profile)

        self._runner.start_job(
            lambda: estimate_noise(document.get_input(index), area=region), on_done=on_measured
        )

    def _load_profile(self) -> None:
        if path := dialogs.prompt_open_path(self._window, "Load Noise Profile", _FILE_FILTER):
            self._runner.start_job(partial(NoiseProfile.load, path), on_done=self._set_profile)

    def _save_profile(self) -> None:
        profile = self._workspace.noise.value
        path = dialogs.prompt_save_path(
            self._window, "Save Noise Profile", "noise.json", _FILE_FILTER
        )
        if profile is not None and path is not None:
            message = f"Saved {path.name}."
            self._runner.start_job(
                partial(profile.save, path), on_done=lambda _: self._window.show_status(message)
            )
